"""No tracking error costs a training, and MLflow's record is accurate."""

import os
import signal
import socket
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.request import url2pathname

import mlflow
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import f1_score
from sqlalchemy import Engine, event

from fera_pipeline.evaluation.external import evaluate_predictions
from fera_pipeline.pipelines import artifacts, recorder, tracking
from fera_pipeline.pipelines.database import get_database_uri
from fera_pipeline.reporting.report import Report
from tests.evaluation.support import build_predictions
from tests.inference.support import run_fera
from tests.pipelines.conftest import create_client, get_runs, run_kedro
from tests.servers import serve, write_certificate

PIPELINE = "train_lstm_rgb"


@pytest.fixture
def run(new_data_dir, monkeypatch):
    """A run that is being recorded, as on a server that may not get images of faces."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # MLflow sets it, and this undoes that
    mlflow.set_tracking_uri(get_database_uri(new_data_dir / "mlflow.db"))
    experiment_id = mlflow.create_experiment("fera_pipeline", (new_data_dir / "artifacts").as_uri())
    active_run = mlflow.start_run(experiment_id=experiment_id)
    tracking.start_run(recorder.Recorder(active_run, None, True, allows_face_images=False))
    yield active_run
    tracking.end_run("FINISHED")


@contextmanager
def lock_database(data_dir):
    def shorten_timeout(connection, cursor, statement, parameters, context, many):
        return statement.replace("busy_timeout = 20000", "busy_timeout = 1"), parameters

    event.listen(Engine, "before_cursor_execute", shorten_timeout, retval=True)
    try:
        with closing(sqlite3.connect(data_dir / "mlflow.db")) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
    finally:
        event.remove(Engine, "before_cursor_execute", shorten_timeout)


def test_any_label_gets_a_distinct_metric_name(run, new_data_dir):
    labels = ["happy (posed)", "happy [posed]", "happy _posed_", "a:b", "..", "/", "x. ", "é😀"]
    labels += ["x" * 300 + "1" + "x" * 300, "x" * 300 + "2" + "x" * 300, "AU12"]
    tracking.log_test_scores({label: {"f1": index} for index, label in enumerate(labels)})
    metrics = get_runs(new_data_dir)[0].data.metrics
    assert sorted(metrics.values()) == list(range(len(labels)))
    assert metrics["AU12/test_f1"] == len(labels) - 1


@pytest.mark.parametrize("retry_interval", [0, 300], ids=["next write", "end of run"])
def test_what_is_logged_during_an_outage_arrives_later(
    run, new_data_dir, monkeypatch, capsys, retry_interval
):
    monkeypatch.setattr(recorder, "RETRY_INTERVAL_SECONDS", retry_interval)
    with lock_database(new_data_dir), tracking.nested_run("trial", {"rate": 0.1}):
        tracking.log_metrics({"loss": 2.0}, step=1)
    tracking.log_metrics({"test_f1": 0.5})
    assert len(get_runs(new_data_dir)) == (1 if retry_interval else 2)
    tracking.end_run("FINISHED")
    child, parent = get_runs(new_data_dir)
    assert (child.data.params, child.data.metrics) == ({"rate": "0.1"}, {"loss": 2.0})
    assert child.data.tags["mlflow.parentRunId"] == run.info.run_id
    assert parent.data.metrics == {"test_f1": 0.5}
    assert child.info.status == parent.info.status == "FINISHED"
    assert "incomplete_record" not in parent.data.tags
    assert capsys.readouterr().err.count("Warning: MLflow cannot record") == 1


def test_scores_are_logged_by_fold_and_curves_as_the_folds_mean(run, new_data_dir):
    rows = build_predictions(labels=("AU01", "AU12"))
    evaluation = evaluate_predictions(rows.assign(fold=1 + rows["subject"] % 2))
    curves = pd.DataFrame({"fold": [1, 2], "epoch": 1, "validation_f1": [0.25, 0.75]})
    tracking.log_evaluation(replace(evaluation, curves=curves))
    metrics = get_runs(new_data_dir)[0].data.metrics
    fold = rows.query("label == 'AU12' and subject % 2 == 1")
    assert metrics["fold_2/AU12/test_f1"] == pytest.approx(f1_score(fold.truth, fold.predicted))
    assert metrics["test_auc_low"] < metrics["test_auc"] < metrics["test_auc_high"]
    assert metrics["validation_f1"] == 0.5


def test_a_rejected_write_loses_no_other_and_marks_the_record(run, new_data_dir):
    tracking.log_parameters({"seed": 0})
    tracking.log_parameters({"seed": 1})
    tracking.log_metrics({"test_f1": 0.5})
    tracking.end_run("FINISHED")
    data = get_runs(new_data_dir)[0].data
    assert (data.metrics, data.tags["incomplete_record"]) == ({"test_f1": 0.5}, "true")


def test_a_cache_hit_tags_the_run_and_its_parent(run, new_data_dir):
    with tracking.nested_run("trial", {}):
        tracking.log_cache_hit("Training fold 1")
    tracking.log_cache_hit("Training")
    child, parent = (stored_run.data.tags for stored_run in get_runs(new_data_dir))
    assert child["cache_hit"] == parent["cache_hit"] == "true"
    assert parent["cached_trainings"] == "Training fold 1, Training"


def test_an_uploaded_report_has_no_image_of_a_face(run, tmp_path):
    report, faces, curve = Report("Study", [], {}), Figure(), Figure()
    faces.add_axes((0, 0, 1, 1)).imshow(np.eye(8))
    curve.add_axes((0, 0, 1, 1))
    report.add_figure("faces", "Test faces", faces)
    report.add_figure("curve", "Loss", curve)
    report.add_images("Peaks", {"peak": b"JPEG"})
    (tmp_path / "run").mkdir()
    report.write(tmp_path / "run")
    artifacts.log_report(report, tmp_path / "run")
    uploaded = Path(url2pathname(run.info.artifact_uri, require_scheme=True)) / "report"
    for directory, names, image_count in (
        (tmp_path / "run", ["curve", "faces"], 3),
        (uploaded, ["curve"], 1),
    ):
        assert sorted(path.stem for path in directory.glob("figures/*")) == names
        assert (directory / "report.html").read_text("utf-8").count("<img") == image_count


def call_at_first_epoch(monkeypatch, action):
    log_epoch = tracking.log_epoch

    def log_after_action(scores, prefix=""):
        if scores["epoch"] == 1:
            action()
        log_epoch(scores, prefix)

    monkeypatch.setattr(tracking, "log_epoch", log_after_action)


def test_a_run_that_is_deleted_during_training_saves_its_model(kedro_run, data_dir, monkeypatch):
    def delete_run():
        create_client(data_dir).delete_run(get_runs(data_dir)[0].info.run_id)

    call_at_first_epoch(monkeypatch, delete_run)
    output = kedro_run(PIPELINE, data_dir)
    assert output.count("Warning: MLflow cannot record") == 1
    assert "Traceback" not in output
    assert (output.model_directory / "model.json").is_file()
    assert (output.report_directory / "report.html").is_file()


@pytest.mark.skipif(os.name == "nt", reason="Windows delivers no SIGTERM")
def test_sigterm_ends_the_run_and_its_nested_run_as_killed(kedro_run, data_dir, monkeypatch):
    def terminate(*arguments):
        assert callable(signal.getsignal(signal.SIGTERM))
        with tracking.nested_run("trial", {}):
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr("fera_pipeline.experiments.preparation.warn_of_exclusions", terminate)
    assert "Interrupted" in kedro_run("prepare", data_dir, fails=None)
    assert [stored_run.info.status for stored_run in get_runs(data_dir)[:2]] == ["KILLED", "KILLED"]


def test_a_database_that_is_locked_at_the_start_is_named(kedro_run, data_dir):
    get_runs(data_dir)
    with lock_database(data_dir):
        assert "database is locked" in kedro_run("prepare", data_dir, fails=True)


def test_an_ignored_tracking_variable_gives_a_warning(kedro_run, data_dir, monkeypatch):
    options = ["--to-nodes=read_corpus"]
    assert "MLFLOW_TRACKING_URI" not in kedro_run("prepare", data_dir, options=options)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    assert "MLFLOW_TRACKING_URI is ignored" in kedro_run("prepare", data_dir, options=options)


def test_the_cause_of_a_server_s_refusal_is_named(tmp_path, monkeypatch):
    run_fera("init", tmp_path)
    (tmp_path / "conf/local/mlflow.yml").write_text("server: {mlflow_tracking_uri: null}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def connect(url):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url.replace("//", "//user:secret@"))
        options = [f"--conf-source={tmp_path}/conf"]
        output = run_kedro("prepare", tmp_path / "data", options=options, fails=True)
        assert url in output
        assert "secret" not in output
        return output

    certificate = write_certificate(tmp_path / "server.pem")
    with serve(lambda request: (401, {}, b"No token"), certificate) as url:
        assert "not trusted: self-signed certificate" in connect(url)
        monkeypatch.setenv("MLFLOW_TRACKING_SERVER_CERT_PATH", str(certificate))
        assert "(HTTP 401). Set MLFLOW_TRACKING_TOKEN" in connect(url)
    with serve(lambda request: (200, {}, b"<html>Log in</html>")) as url:
        assert "does not answer as MLflow does" in connect(url)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "No MLflow server answers" in connect(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert not (tmp_path / "data/mlflow.db").exists()
