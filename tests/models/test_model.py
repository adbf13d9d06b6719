"""`load_model`, `to_torch`, custom heads and the worst errors."""

import doctest
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from fera_pipeline.evaluation.worst_errors import compute_saliency, select_worst_errors
from fera_pipeline.experiments.loading import load_model
from fera_pipeline.models.runtime import Runtime
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.media import Video
from tests.models.support import write_thesis_model
from tests.support import make_corpus, make_tiny_config

FIXTURES = Path(__file__).parent
CLIP = FIXTURES / "format_2/clip.mp4"
HEAD_MODULE = "tests.models.custom_head"


def assert_same_outputs(model, network, tolerance):
    crops = FaceCropper("foreground").crop_person(
        Video(CLIP).read_frames(), 0, model.signature.face
    )
    images = np.stack([model.preprocess_inputs(crop)[0] for crop in crops])
    expected = model.run_head(model.extract_features([images]))
    assert len(expected) == len(images) - sum(model.temporal_context)
    assert expected.std(axis=0).max() > 3 * tolerance
    actual = network(torch.from_numpy(images)).detach().numpy()
    assert np.abs(actual - expected).mean() < tolerance


def test_the_example_of_load_model_runs():
    results = doctest.testfile(str(FIXTURES.parents[1] / "docs/models.md"), module_relative=False)
    assert (results.failed, results.attempted) == (0, 7)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("format_2", 0.05), ("format_2_lstm", 0.1), ("format_2_stn", 1e-4)]
)
def test_to_torch_gives_the_outputs_of_the_graphs(name, tolerance):
    """The first two graphs are int8."""
    model = load_model(FIXTURES / name)
    assert_same_outputs(model, model.to_torch(), tolerance)


def test_an_svm_has_no_pytorch_form():
    with pytest.raises(InputError, match="only as ONNX"):
        load_model(FIXTURES / "format_2_svm").to_torch()


def test_a_custom_head_runs_without_its_code_unless_it_is_trusted(tmp_path, monkeypatch):
    head = {"path": f"{HEAD_MODULE}.AttentionHead", "arguments": {"width": 5}}
    directory = write_thesis_model(tmp_path / "model", make_tiny_config(size=48, head=head))
    monkeypatch.delitem(sys.modules, HEAD_MODULE)
    model = load_model(directory, device="cuda")
    with pytest.raises(InputError, match="trust_code=True"):
        model.to_torch()
    assert HEAD_MODULE not in sys.modules
    network = model.to_torch(trust_code=True)
    assert network.head.network.logits.in_features == 5
    assert_same_outputs(model, network, 2e-3)


def test_a_head_with_another_interface_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"maps \(2, 11, \d+\) to \(2, width\), but it returned"):
        write_thesis_model(tmp_path / "model", make_tiny_config(head="torch.nn.Identity"))


@pytest.mark.parametrize(("on_gpu", "expected"), [(False, [8, 8, 4]), (True, [20])])
def test_a_batch_is_split_among_cores_but_not_on_a_gpu(on_gpu, expected):
    batch_sizes = []

    def record_batch(images):
        batch_sizes.append(len(images))
        return images

    model = load_model(FIXTURES / "format_2_stn")
    model.runtime = Runtime(model.signature, [record_batch], np.asarray, 1, on_gpu)
    model.extract_features([np.full((20, 1), on_gpu)])
    assert sorted(batch_sizes, reverse=True) == expected


def test_saliency_marks_the_cell_that_a_model_reads():
    def read_cell(images):
        return np.tile(images[:, 32:40, 8:16].mean(axis=(1, 2, 3))[:, None], 3) * (0.02, 0, 0)

    model = load_model(FIXTURES / "format_2_svm")
    model.card.outputs.calibration.clear()
    model.runtime = Runtime(model.signature, [read_cell], np.array, 3)
    image = np.zeros((1, 48, 48, 3), np.uint8)
    image[:, 32:40, 8:16] = 200
    assert np.argwhere(compute_saliency(model, [image])[..., 0] > 0.01).tolist() == [[4, 1]]


def test_the_worst_errors_are_the_most_confident_of_each_clip():
    rows = pd.DataFrame(
        {
            "clip": list("aabcdef"),
            "truth": [0, 0, 0, 0, 0, 1, 1],
            "score": [0.8, 0.9, 0.7, 0.6, 0.1, 0.2, np.nan],
        }
    )
    rows = rows.assign(label="AU12", predicted=rows["score"] > 0.5)
    assert select_worst_errors(rows, 2).index.tolist() == [1, 5, 2]


def test_a_report_shows_faces_only_on_request(tmp_path):
    corpus = make_corpus([CLIP], 64, face="foreground")
    for count, picture_count in (0, 0), (3, 2):
        evaluate_saved_model(FIXTURES / "format_2", corpus, tmp_path / f"{count}", count)
        page = (tmp_path / f"{count}/report.html").read_text()
        assert page.count("data:image/jpeg") == picture_count
