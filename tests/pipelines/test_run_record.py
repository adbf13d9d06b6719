"""An MLflow run alone is enough to load, register, compare and replay it."""

import hashlib

import mlflow
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from fera_pipeline import analyze
from fera_pipeline.cli.main import main
from fera_pipeline.pipelines.configuration import Parameters
from fera_pipeline.pipelines.database import DATABASE, get_database_uri
from fera_pipeline.pipelines.parameter_parsing import parse_assignments
from fera_pipeline.pipelines.runs_view import save_runs_view
from tests.pipelines.conftest import create_client, run_kedro
from tests.support import TINY_BACKBONE


@pytest.fixture(scope="module")
def run(default_run):
    return default_run.mlflow_run


def test_every_logged_parameter_is_valid_input(run):
    text = ",".join(f"{key}={value}" for key, value in run.data.params.items())
    parameters = Parameters.model_validate(parse_assignments(text, Parameters))
    assert (parameters.pipeline, parameters.face.size) == ("train_lstm_rgb", 48)


def test_the_registered_model_gives_the_scores_of_analyze(
    default_run, run, data_dir, short_sample, monkeypatch
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")  # MLflow sets it, and this undoes that
    mlflow.set_tracking_uri(get_database_uri(data_dir / DATABASE))
    version = mlflow.register_model(f"runs:/{run.info.run_id}/model", "faces").version
    model = mlflow.pyfunc.load_model(f"models:/faces/{version}")
    video = min(short_sample.rglob("*.mp4"))
    actual = model.predict(pd.DataFrame({"path": [str(video)]}))
    assert list(actual) == model.metadata.signature.outputs.input_names()
    expected = analyze(video, default_run.model_directory)
    assert actual["AU12"].notna().any()
    pd.testing.assert_frame_equal(
        actual.iloc[:, 1:], expected[actual.columns[1:]], check_dtype=False
    )


def test_a_run_is_compared_by_its_id_and_shown_in_the_saved_view(run, data_dir, tmp_path):
    arguments = ["compare", run.info.run_id, f"--data-dir={data_dir}", f"--out={tmp_path}/out"]
    assert f"{run.data.metrics['test_f1']:.3f}" in CliRunner().invoke(main, arguments).output
    arguments = ["compare", "a" * 32, f"--data-dir={data_dir}", f"--out={tmp_path}/other"]
    assert "has no run" in CliRunner().invoke(main, arguments).output
    assert f"F1 of {run.data.metrics['test_f1']:.3f}" in run.data.tags["mlflow.note.content"]
    assert f"/experiments/{run.info.experiment_id}/runs?" in save_runs_view(data_dir)
    tags = create_client(data_dir).get_experiment(run.info.experiment_id).tags
    assert "metrics.`test_auc`" in tags["mlflow.sharedViewState.fera-scores"]


def test_a_run_replays_in_a_new_project(
    default_run, run, data_dir, new_data_dir, tmp_path, models_folder
):
    CliRunner().invoke(main, ["init", str(tmp_path)])
    (tmp_path / "conf/local/parameters.yml").write_text("training: {learning_rate: 0.5}")
    create_client(data_dir).download_artifacts(run.info.run_id, "run.yml", str(tmp_path))
    record = yaml.safe_load((tmp_path / "run.yml").read_text("utf-8"))
    weights = (models_folder / f"{TINY_BACKBONE}.safetensors").read_bytes()
    assert record["sha256"][TINY_BACKBONE] == hashlib.sha256(weights).hexdigest()
    record["versions"]["pandas"] = "0.1"
    (tmp_path / "run.yml").write_text(yaml.safe_dump(record))
    options = [f"--config={tmp_path}/run.yml", f"--conf-source={tmp_path}/conf"]
    replayed = run_kedro(None, new_data_dir, options=options)
    assert f"run's: pandas is {pd.__version__}, not 0.1." in " ".join(replayed.split())
    pd.testing.assert_frame_equal(replayed.predictions, default_run.predictions)
    assert replayed.mlflow_run.data.params == run.data.params
