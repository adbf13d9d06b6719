"""`analyze`, `live` and `export` against the stores and volumes that training scores from."""

import json
import shutil
from functools import partial

import cv2
import numpy as np
import pandas as pd
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.saved_model import evaluate_saved_model
from fera_pipeline.inference.analysis import Analyzer
from fera_pipeline.inference.analysis import analyze as analyze_with_measures
from tests.inference.support import draw_faces, run_fera
from tests.models.support import write_au_model, write_thesis_model
from tests.support import make_corpus, make_tiny_config, write_video

analyze = partial(analyze_with_measures, measures=False)


def write_small_model(directory, family, input="rgb", window=(), **model):
    config = make_tiny_config(family, input, {"length": 7, **dict(window)}, size=48, **model)
    return write_thesis_model(directory, config)


MODEL_WRITERS = {
    "cnn_flow": partial(write_small_model, family="cnn", input="flow"),
    "lstm_black": partial(
        write_small_model, family="lstm", window={"padding": "black"}, fusion="stacked"
    ),
    "i3d": partial(write_small_model, family="i3d", fusion="two_stream"),
    "i3d_causal": partial(
        write_small_model, family="i3d", window={"label_at": "end", "padding": "black"}
    ),
    # The head stays in float32, so it must be small beside the backbone, as in a real model.
    "au_int8": partial(write_au_model, precision="int8", units=16, calibration=[(1, 0), (0.5, 1)]),
    "au_baseline": partial(write_au_model, per_person_baseline=True),
}
FRAME_COUNT = 22


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """At the model's rate, faster, slower, and irregular with a gap. Each loses its face once."""
    directory = tmp_path_factory.mktemp("videos")
    images = [
        image[::2, ::2] * (i != 17) for i, image in enumerate(draw_faces(2 * FRAME_COUNT)[::2])
    ]
    times = [[round(i * 1000 / rate) for i in range(FRAME_COUNT)] for rate in (25, 60, 9)]
    times.append(np.cumsum([0, *[33] * 6, *[100] * 4, 900, *[20] * 10]).tolist())
    return [write_video(directory / f"{i}.mp4", images, times[i]) for i in range(len(times))]


@pytest.mark.parametrize("kind", MODEL_WRITERS)
def test_analyze_and_export_give_evaluation_s_scores(kind, videos, tmp_path):
    directory = MODEL_WRITERS[kind](tmp_path / "model")
    corpus = make_corpus(videos, FRAME_COUNT, face="foreground")
    expected = evaluate_saved_model(directory, corpus, tmp_path / "scores").predictions
    assert expected["score"].std() > 0.002
    analyzer = Analyzer(directory, measures=False)
    for video in videos:
        scores = expected.loc[expected["clip"] == video.stem, "score"].to_numpy()
        for batch_size in (1, 7) if video != videos[0] else (64,):
            rows = analyzer.analyze(video, batch_size=batch_size)
            np.testing.assert_allclose(rows["AU12"], scores, atol=2e-4)

    run_fera("export", directory, "--out", tmp_path / "onnx")
    files = json.loads((tmp_path / "onnx/export.json").read_text())["files"]
    exact = "model.int8.onnx" if kind == "au_int8" else "model.onnx"
    assert files[exact]["largest_difference"] < 2e-3
    assert files["model.int8.onnx"]["bytes"] < 0.7 * files["model.onnx"]["bytes"]


def test_a_temporal_model_agrees_with_itself_at_60_frames_a_second(model, tmp_path):
    images = draw_faces(30)
    slow = analyze(write_video(tmp_path / "25.mp4", images), model)
    indices = [round(i * 25 / 60) for i in range(70)]
    times = [round(i * 1000 / 60) for i in range(70)]
    fast = analyze(write_video(tmp_path / "60.mp4", [images[i] for i in indices], times), model)
    difference = np.abs(fast["AU12"].to_numpy() - slow["AU12"].to_numpy()[indices])
    assert difference.mean() < 0.2 * slow["AU12"].std()


def test_live_records_what_analyze_gives(clip, tmp_path):
    model = write_au_model(tmp_path / "causal", label_at="end")
    options = ["--model", model, "--source", clip, "--no-window", "--all-frames", "--no-measures"]
    assert "Scored 40 of 40" in run_fera("live", *options, "--record", tmp_path / "live.csv")
    run_fera("analyze", clip, "--model", model, "--no-measures", "--out", tmp_path)
    live, analysed = (
        pd.read_csv(tmp_path / name).query("success == 1") for name in ("live.csv", "clip.csv")
    )
    pd.testing.assert_frame_equal(live, analysed, atol=1e-5, check_dtype=False)
    assert "File exists" in run_fera(
        "live", *options, "--record", tmp_path / "clip.csv", fails=True
    )


def test_every_keeps_true_numbers_and_a_temporal_model_s_scores(model, clip):
    all_rows = analyze(clip, model)
    sampled = analyze(clip, model, every=3)
    pd.testing.assert_frame_equal(sampled, all_rows[::3].reset_index(drop=True))


def test_several_models_keep_their_own_scores(model, clip, tmp_path):
    other = write_au_model(tmp_path / "other", labels=("AU12", "x"), label_at="end")
    both = analyze(clip, [model, other])
    assert both["AU12"].equals(analyze(clip, model)["AU12"])
    alone = analyze(clip, other)
    assert both["AU12.2"].equals(alone["AU12"])
    assert both["x.2_r"].equals(alone["x.1_r"])
    assert both["x"].equals(alone["x"])


def test_a_per_person_baseline_refuses_a_single_image(model, tmp_path):
    directory = shutil.copytree(model, tmp_path / "baseline")
    card = json.loads((directory / "model.json").read_text())
    card["outputs"]["per_person_baseline"] = True
    (directory / "model.json").write_text(json.dumps(card))
    cv2.imwrite(tmp_path / "a.png", draw_faces(1)[0])
    for path in tmp_path / "a.png", write_video(tmp_path / "a.mp4", draw_faces(1)):
        with pytest.raises(InputError, match="per_person_baseline"):
            analyze(path, directory)


def test_an_unusable_file_costs_only_its_own_rows(model, clip, tmp_path):
    (tmp_path / "empty.mp4").touch()
    assert set(analyze([tmp_path / "empty.mp4", clip], model)["file"]) == {"clip.mp4"}
