"""The two FER-2013 studies, on drawn faces."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from fera_pipeline import analyze
from fera_pipeline.corpora.sample.expressions import generate_expressions
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.weights import load_weights
from tests.inference.support import run_fera
from tests.pipelines.conftest import get_child_runs

STN, SHALLOW_DEEP = "compare_guided_stn", "compare_shallow_deep"
EMOTIONS = {1: "neutral", 2: "angry", 6: "happy"}


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    root = generate_expressions(tmp_path_factory.mktemp("drawn") / "faces", 8)
    return root, ["corpus.format=ck_plus", f"corpus.root={root}", "face.method=foreground"]


def compute_accuracy_by_model(rows):
    return rows.query("truth == 1").groupby("model")["predicted"].mean()


def test_compare_shallow_deep(kedro_run, data_dir, faces, tmp_path):
    root, corpus = faces
    settings = ["training.epochs=2", "shallow_deep.gabor.rounds=40", "split.folds=2"]
    output = kedro_run(SHALLOW_DEEP, data_dir, *settings, "shallow_deep.components=20", base=corpus)
    metrics, rows = output.metrics, output.predictions
    scores = {name: model["accuracy"] for name, model in metrics["models"].items()}
    assert scores == pytest.approx(compute_accuracy_by_model(rows).to_dict())
    assert len(scores) == 6
    assert min(scores["eigenfaces_svm"], scores["gabor_svm"]) > 0.5
    runs = pd.DataFrame(metrics["runs"]).query("fold == 1").set_index("model")
    rows = rows.query("fold == 1")
    assert runs["test_accuracy"].to_dict() == pytest.approx(
        compute_accuracy_by_model(rows).to_dict()
    )
    assert metrics["best"] == runs["validation_accuracy"].idxmax()
    # The second fold tests the subjects who chose the best model, so it is not in its headline.
    assert metrics["test_subjects"] == rows["subject"].nunique() == 4
    grid = pd.read_csv(output.report_directory / "tables/grid.csv")
    searched = grid.query("Model == 'Gabor, SVM' and Fold == 1")["Validation"].max()
    assert runs.loc["gabor_svm", "validation_accuracy"] == pytest.approx(searched)

    for name in ("gabor_svm", "hierarchy"):
        model = output.model_directory / name
        run_fera("evaluate", model, root, "--out", tmp_path / name)
        rescored = pd.read_parquet(tmp_path / name / "predictions.parquet")
        np.testing.assert_allclose(
            rescored["score"], rows.query("model == @name")["score"], atol=1e-4
        )


def test_compare_guided_stn(kedro_run, data_dir, faces, tmp_path):
    root, corpus = faces
    models = "stn.models=baseline binary_v3 weighted"
    output = kedro_run(STN, data_dir, models, "training.epochs=2", "split.folds=2", base=corpus)
    metrics, rows = output.metrics, output.predictions
    first = {name: model["accuracy"] for name, model in metrics["first_fold"].items()}
    assert set(first) == {"zero_r", "baseline", "binary_v1", "binary_v3", "saliency", "weighted"}
    assert first == pytest.approx(compute_accuracy_by_model(rows.query("fold == 1")).to_dict())
    assert first["zero_r"] == pytest.approx(5 / 7)
    runs = pd.DataFrame(metrics["runs"]).query("fold == 1").set_index("model")
    best = runs["validation_accuracy"].drop(["zero_r", "baseline"]).idxmax()
    assert set(metrics["models"]) == {"zero_r", "baseline", best}
    assert rows["subject"].nunique() == 8 - 1  # less the subject on which the mask was selected
    assert metrics["share_without_landmarks"] == 0
    assert (output.report_directory / "figures/transformers.svg").is_file()
    assert len(get_child_runs(data_dir, output.mlflow_run)) == 6

    directory = output.model_directory
    assert ModelDirectory.read(directory).card.design["model"] == metrics["best"]
    run_fera("evaluate", directory / "weighted", root, "--out", tmp_path / "out")
    rescored = pd.read_parquet(tmp_path / "out/predictions.parquet")
    expected = rows.query("model == 'weighted' and fold == 1")["score"]
    np.testing.assert_allclose(rescored["score"], expected, atol=1e-5)
    run_fera("export", directory / "saliency", "--out", tmp_path / "onnx")
    assert "guide image" in json.loads((tmp_path / "onnx/export.json").read_text())["preprocessing"]
    output = kedro_run(STN, data_dir, f"stn.start_from={directory}", base=corpus, fails=True)
    assert "including faces that would be" in output


def test_transfer_to_stills_with_copies(kedro_run, data_dir, faces, tmp_path):
    root, corpus = faces
    saliency = [
        "stn.models=saliency",
        "split.folds=2",
        "stn.all_folds=none",
        "face.method=foreground",
    ]
    earlier = kedro_run(STN, data_dir, *saliency, "training.epochs=1", base=corpus).model_directory
    for code, name in EMOTIONS.items():
        (tmp_path / name).mkdir()
        for peak in root.glob(f"*images/*/{code:03d}/*3.png"):
            for copy in "ab"[: 1 + (name == "happy")]:
                shutil.copy(peak, tmp_path / name / f"{copy}{peak.name}")
    stills = ["corpus.format=image_folder", f"corpus.root={tmp_path}", "corpus.subject_from=name"]
    negligible = ["training.epochs=1", "training.learning_rate=0.0000001"]
    output = kedro_run(
        STN, data_dir, *saliency, *negligible, f"stn.start_from={earlier}", base=stills
    )
    assert "Without copies" in output
    scores = output.metrics["models"]["saliency"]
    rows = output.predictions.query("model == 'saliency' and label == 'positive'")
    copy_counts = rows.query("truth == 1")["clip"].str[-21:].value_counts()
    assert scores["frames"] - scores["without_copies"]["frames"] == (copy_counts == 1).sum() > 0

    later = output.model_directory
    files = [tmp_path / name for name in rows["clip"]]
    np.testing.assert_allclose(analyze(files, later)["positive"], rows["score"], atol=1e-4)
    before, after = (ModelDirectory.read(path) for path in (earlier, later))
    assert set(after.card.seen_people) == set(before.card.seen_people)
    old, new = (load_weights(model.files)["head.weight"] for model in (before, after))
    np.testing.assert_allclose(old, new, atol=1e-4)
