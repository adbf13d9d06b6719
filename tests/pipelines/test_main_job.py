"""`train_lstm_rgb` from end to end."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score, roc_auc_score
from sqlalchemy import make_url

from fera_pipeline.core.cache import Store
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import fetch_backbone_weights
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.temporal.experiment import ThesisExperiment
from fera_pipeline.models.frozen import FrozenRunner
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from fera_pipeline.vision.media import Video
from tests.corpora.layouts import TRAINABLE
from tests.inference.support import run_fera
from tests.pipelines.conftest import (
    PROJECT,
    QUICK,
    RunOutput,
    create_client,
    create_data_dir,
    get_runs,
    list_artifacts,
)
from tests.support import write_video

PIPELINE = "train_lstm_rgb"
SMALL_CROPS = "face.size=64"  # ResNet-50 takes a third of the time


@pytest.fixture(scope="module")
def resnet50():
    try:
        fetch_backbone_weights("resnet50.tv_in1k")
    except InputError as error:
        pytest.skip(str(error))


def train_without_export(store, *assignments):
    """Return the evaluation of the main job's tested folds, trained through the library."""
    parameters = Parameters(**parse_assignments(",".join(assignments), Parameters))
    experiment = ThesisExperiment(parameters, store, PIPELINE)
    data = experiment.prepare_data(Path())
    trainer = experiment.create_trainer(data)
    results = [trainer.train_fold(fold, 0, export=False) for fold in data.splits.folds]
    return evaluate_folds("", data.provenance, data.volumes, results, None)


def test_the_readme_command_runs_from_a_subdirectory(resnet50, short_sample, data_dir):
    project_files = set(PROJECT.glob("[!.]*"))
    shutil.copytree(short_sample, data_dir / "01_raw/sample")
    parameters = f"data_dir={data_dir},training.epochs=5,{SMALL_CROPS}"
    process = subprocess.run(
        [sys.executable, "-m", "kedro", "run", f"--pipeline={PIPELINE}", "--params", parameters],
        cwd=PROJECT / "notebooks",
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    output = RunOutput(process.stdout)
    assert "Synthetic data" in output
    assert f"make ui DATA_DIR='{data_dir}'" in output
    assert "Warning" not in process.stderr
    assert len((output + process.stderr).splitlines()) < 30
    scores = output.metrics["test"]["AU12"]
    assert scores["f1"] > (scores["baseline_f1"] + 1) / 2
    assert set(PROJECT.glob("[!.]*")) == project_files


def test_real_video_in_five_folds(resnet50, real_data, data_dir):
    corpus = "corpus.format=table", f"corpus.root={real_data}/speakers", "corpus.aus=AU25"
    settings = "split.folds=5", "training.epochs=3", "model.hidden_units=64", SMALL_CROPS
    rows = train_without_export(Store(data_dir / "store"), *corpus, *settings).test_rows
    assert (len(rows), rows["subject"].nunique()) == (758 + 364, 11)
    assert roc_auc_score(rows["truth"], rows["score"]) > 0.7


def test_outputs_agree_with_each_other_and_with_mlflow(kedro_run, data_dir):
    output = kedro_run(None, data_dir, "corpus.aus=AU07 AU12")
    rows, metrics, run = output.predictions, output.metrics, output.mlflow_run
    assert " ".join(rows.columns[:9]) == "clip subject frame fold split label truth score predicted"
    assert rows.groupby("subject")["split"].nunique().max() == 1
    card = json.loads((output.model_directory / "model.json").read_text())
    for label, test in rows.query("split == 'test'").groupby("label"):
        assert len(test) == 6 * (2 * 24 - 3)  # three frames a subject are coded 9
        assert np.array_equal(test["predicted"], test["score"] >= card["thresholds"][label])
        assert metrics["test"][label]["f1"] == pytest.approx(f1_score(test.truth, test.predicted))
    assert metrics["synthetic"]
    assert card["label_source"] == "synthetic"

    assert run.info.run_name.startswith("train_lstm_rgb sample 20")
    assert run.data.params["pipeline"] == PIPELINE
    assert run.data.params["training.learning_rate"] == "0.002"
    assert run.data.tags["corpus_fingerprint"] == metrics["corpus_fingerprint"]
    assert run.data.metrics["test_auc"] == metrics["test"]["mean"]["auc"]
    client = create_client(data_dir)
    for split in ("train", "validation"):
        for name in ("loss", "f1", "precision", "recall", "tp", "tn", "fp", "fn"):
            history = client.get_metric_history(run.info.run_id, f"{split}_{name}")
            assert [metric.step for metric in history] == [1, 2]
    assert list_artifacts(data_dir, run) >= {"model", "report", "split.json"}


def test_another_learning_rate_decodes_nothing_and_runs_no_frozen_layer(
    store, tmp_path, monkeypatch
):
    root = tmp_path / "corpus"  # its labels are in seconds, which needs the frames' times
    settings = [*QUICK, "corpus.format=elan", f"corpus.root={root}", *TRAINABLE["elan"](root)]
    first = train_without_export(store, *settings, "face.method=none")
    monkeypatch.delattr(Video, "read_frames")
    monkeypatch.delattr(Video, "read_times")
    monkeypatch.setattr(FrozenRunner, "load_extractor", None)  # a call would raise
    second = train_without_export(
        store, *settings, "face.method=none", "training.learning_rate=0.01"
    )
    assert not first.predictions["score"].equals(second.predictions["score"])


@pytest.mark.parametrize("name", TRAINABLE)
def test_every_format_with_video_trains(data_dir, tmp_path, name):
    root = tmp_path / "corpus"
    corpus = [f"corpus.format={name}", f"corpus.root={root}", *TRAINABLE[name](root)]
    settings = ["face.method=none", "training.batch_size=16", "training.epochs=6"]
    settings += ["split.folds=2"] * (name == "ck_plus")
    evaluation = train_without_export(Store(data_dir / "store"), *QUICK, *settings, *corpus)
    # AM-FED's frames are unevenly spaced, so some share the score of one timestep.
    assert evaluation.test["mean"]["auc"] > (0.8 if name == "amfed" else 0.95)


def test_each_fold_has_a_model_and_training_subjects_are_never_scored(
    kedro_run, data_dir, short_sample, tmp_path
):
    output = kedro_run("train_cnn_rgb", data_dir, "split.folds=2")
    model, test = output.model_directory, output.predictions.query("split == 'test'")
    assert test["subject"].nunique() == 16
    assert not test.duplicated(["clip", "frame"]).any()
    assert "model.recurrence" not in output.mlflow_run.data.params
    assert {"fold_1/train_loss", "final/train_loss"} < set(output.mlflow_run.data.metrics)
    message = run_fera("evaluate", model, short_sample, "--out", tmp_path / "a", fails=True)
    assert "trained or tuned on every subject" in message
    run_fera("evaluate", model / "fold_1", short_sample, "--out", tmp_path / "b")
    scored = set(pd.read_parquet(tmp_path / "b/predictions.parquet")["subject"])
    assert set() < scored <= set(test.query("fold == 1")["subject"])


def test_bad_clips_are_reported_and_frames_without_a_face_still_count(
    data_dir, short_sample, tmp_path, capsys
):
    root = shutil.copytree(short_sample, tmp_path / "sample")
    truncated, short, occluded = sorted(root.glob("FERA17_Valid_MV/*_T1_6.mp4"))[:3]
    truncated.write_bytes(truncated.read_bytes()[:2000])
    write_video(short, [frame.image for frame in Video(short).read_frames()][:-1])
    frames = enumerate(Video(occluded).read_frames())
    write_video(occluded, [frame.image * (index >= 10) for index, frame in frames])
    evaluation = train_without_export(Store(data_dir / "store"), *QUICK, f"corpus.root={root}")
    metrics, rows, warnings = (
        evaluation.build_metrics(),
        evaluation.predictions,
        capsys.readouterr().err,
    )
    for path in (truncated, short):
        assert path.name in warnings
        assert any(path.name in exclusion["reason"] for exclusion in metrics["left_out"])
        assert not rows["clip"].str.contains(path.stem).any()
    assert metrics["test_frames_without_face"] == 10
    unscored = rows[rows["score"].isna()]
    assert unscored[["frame", "predicted"]].to_numpy().tolist() == [
        [frame, 0] for frame in range(10)
    ]


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("corpus.root=nowhere", "nowhere: there is no such"),
        (f"corpus.root={Path(__file__).parent}", "holds no labels in the fera17 format"),
        ("corpus.aus=AU99", "has no labels for AU99"),
        ("split.folds=40", "16 usable subjects, too few for 40 folds"),
        ("training.epoch=3", "no setting 'epoch'. Did you mean 'epochs'?"),
        ("model.backbone=resnet34.absent", "set FERA_MODELS"),
    ],
)
def test_bad_input_is_refused_before_any_long_work(
    kedro_run, data_dir, monkeypatch, parameter, message
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.delattr(Video, "compute_fingerprint")
    assert message in kedro_run(PIPELINE, data_dir, parameter, fails=True)


def test_an_au_that_never_occurs_is_refused(kedro_run, new_data_dir, tmp_path):
    write_video(tmp_path / "a.mp4", [np.zeros((64, 64, 3), np.uint8)] * 2)
    (tmp_path / "labels.csv").write_text("video,subject,frame,AU12\na.mp4,1,0,0\na.mp4,1,1,0\n")
    corpus = "corpus.format=table", f"corpus.root={tmp_path}"
    assert "AU12 never occurs" in kedro_run(PIPELINE, new_data_dir, *corpus, fails=True)
    assert [run.info.status for run in get_runs(new_data_dir)] == ["FAILED"]


def test_a_moved_data_dir_keeps_its_runs_and_writes_nothing_to_the_old_path(
    kedro_run, tmp_path, empty_database, monkeypatch
):
    def find_report(data_dir):
        (run,) = get_runs(data_dir, "params.pipeline = 'label_stats'")
        return Path.from_uri(run.info.artifact_uri) / "report"

    old = create_data_dir(tmp_path / "run #1 %20", empty_database)
    kedro_run("label_stats", old)
    new = old.rename(tmp_path / "run #2?a=%41")
    kedro_run(None, new, options=["--pipelines=prepare", "--to-nodes=split_by_subject"])
    assert list(tmp_path.iterdir()) == [new]
    assert find_report(new).is_dir()
    assert "split.json" in list_artifacts(new, *get_runs(new, "params.pipeline = 'prepare'"))

    renamed, commands = new.rename(tmp_path / "run #3?%20"), []
    monkeypatch.setattr(subprocess, "call", lambda command, env: commands.append(command))
    run_fera("ui", renamed)
    options = dict(argument.split("=", 1) for argument in commands[0] if "=" in argument)
    assert make_url(options["--backend-store-uri"]).database == str(renamed / "mlflow.db")
    assert find_report(renamed).is_dir()


def test_a_full_gpu_names_the_setting_to_change(kedro_run, data_dir, monkeypatch):
    def raise_out_of_memory(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(ThesisExperiment, "read_corpus", raise_out_of_memory)
    assert "training.batch_size" in kedro_run(PIPELINE, data_dir, fails=True)


def test_a_project_from_release_0_2_runs(kedro_run, data_dir, default_run):
    conf = Path(__file__).with_name("conf_0.2")
    upgrade = "model.recurrence=motion"  # its conf names the earlier default
    output = kedro_run(PIPELINE, data_dir, upgrade, options=[f"--conf-source={conf}"])
    assert output.model_directory.parent == data_dir / "06_models" / PIPELINE
    assert output.metrics["test"] == default_run.metrics["test"]
