"""The Python interface: arrays, streams and a user's estimator."""

import doctest

import numpy as np
import pandas as pd
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.inference import analysis, clip_analysis
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.inference.estimators.base import FaceEstimator
from fera_pipeline.results.schema import Column
from fera_pipeline.vision.media import Video


class Brightness(FaceEstimator):
    columns = {"brightness": Column("number", "of 255", digits=1)}  # noqa: RUF012

    def estimate_outputs(self, batch):
        return np.array([[face.thumbnail.mean()] for face in batch.faces])


@pytest.fixture(scope="module")
def analyzer(model):
    return Analyzer(model, measures=False, estimators=[Brightness()])


@pytest.fixture(scope="module")
def images(clip):
    return np.array([frame.image for frame in Video(clip).read_frames()])


def test_the_examples_in_the_docstrings_run():
    failure_count, example_count = doctest.testmod(analysis)
    assert (failure_count, example_count > 5) == (0, True)


def test_files_arrays_and_streams_give_the_same_rows(analyzer, clip, images, monkeypatch):
    expected = analyzer.analyze(clip)
    assert list(expected) == list(analyzer.columns)
    monkeypatch.setattr(clip_analysis, "CHUNK_FRAME_COUNT", 8)
    monkeypatch.setattr(clip_analysis, "MAX_SPOOL_MEMORY_BYTES", 1)
    stream = analyzer.analyze_stream(iter(images), colour_order="bgr", frame_rate=25)
    # A stream cannot know that a hidden person will return.
    for actual in (
        analyzer.analyze(images[..., ::-1], colour_order="RGB", frame_rate=25, batch_size=4),
        pd.concat(stream, ignore_index=True).fillna({"face_id": 0}),
    ):
        pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


def test_arrays_without_a_frame_rate_are_separate_images(model):
    analyzer = Analyzer(model, face="none", measures=False, estimators=[Brightness()])
    rows = analyzer.analyze([np.full((size, size), size, np.uint8) for size in (40, 70)])
    assert rows[["image", "frame", "brightness"]].to_numpy().tolist() == [[0, 0, 40], [1, 0, 70]]
    assert analyzer.columns["brightness"].producer == "measure:Brightness"


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        (np.zeros((8, 8, 3), np.uint8), {}, "colour_order is None"),
        (np.zeros((8, 8, 3)), {"colour_order": "rgb"}, "float64"),
        (np.zeros((3, 8, 8), np.uint8), {"colour_order": "rgb"}, r"shape \(3, 8, 8\)"),
        ([np.zeros((size, 8), np.uint8) for size in (8, 9)], {"frame_rate": 1}, "same shape"),
        ([np.zeros((8, 8), np.uint8)], {"frame_rate": 0}, "positive"),
        ([], {}, "empty"),
    ],
)
def test_an_unusable_array_is_refused(analyzer, inputs, options, message):
    with pytest.raises(InputError, match=message):
        analyzer.analyze(inputs, **options)
