import contextlib
import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from kedro.framework.startup import bootstrap_project
from mlflow import MlflowClient

from fera_pipeline.corpora.sample.generate import generate_sample
from fera_pipeline.pipelines.database import DATABASE, get_database_uri, prepare_database
from tests.support import TINY_BACKBONE, TINY_WINDOW

PROJECT = Path(__file__).parents[2]
QUICK = [
    f"model.backbone={TINY_BACKBONE}",
    "model.hidden_units=32",
    f"window.length={TINY_WINDOW}",
    "face.size=48",
    "training.epochs=2",
    "training.learning_rate=0.002",
]


class RunOutput(str):
    """The text that a run printed, with the results at the paths that it names."""

    @property
    def model_directory(self):
        return Path(re.findall(r"(?m)^Model: +(.*)", self)[-1])

    @property
    def report_directory(self):
        return Path(re.findall(r"(?m)^Report: +(.*)", self)[-1]).parent

    @property
    def metrics(self):
        return json.loads((self.report_directory / "metrics.json").read_bytes())

    @property
    def predictions(self):
        return pd.read_parquet(self.report_directory / "predictions.parquet")

    @property
    def mlflow_run(self):
        directory = self.report_directory
        (run,) = get_runs(directory.parents[2], f"attributes.run_name LIKE '%{directory.name}'")
        return run


def run_kedro(pipeline, data_dir, *parameters, options=(), fails=False):
    """Call `kedro run` in this process. With `fails=None`, any exit code is accepted."""
    bootstrap_project(PROJECT)
    from fera_pipeline.cli import cli

    joined = ",".join([f"data_dir={data_dir}", *parameters])
    arguments = ["run", *([f"--pipeline={pipeline}"] if pipeline else []), "--params", joined]
    with contextlib.chdir(PROJECT):
        result = CliRunner().invoke(cli, [*arguments, *options], catch_exceptions=False)
    assert fails is None or result.exit_code == int(fails), result.output
    return RunOutput(result.output)


@pytest.fixture(scope="session")
def short_sample(tmp_path_factory):
    """The sample's 16 subjects, with two clips of 24 frames each."""
    return generate_sample(tmp_path_factory.mktemp("short") / "sample", 24, [6])


@pytest.fixture(scope="session")
def kedro_run(short_sample):
    """`run_kedro`, by default on the short sample with a tiny network."""
    defaults = (*QUICK, f"corpus.root={short_sample}")

    def run_pipeline(pipeline, data_dir, *parameters, base=defaults, **options):
        return run_kedro(pipeline, data_dir, *base, *parameters, **options)

    return run_pipeline


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """A template, since creating MLflow's schema takes longer than most of these runs."""
    directory = tmp_path_factory.mktemp("database #1 %20")
    prepare_database(directory)
    return directory / DATABASE


def create_data_dir(path, empty_database):
    path.mkdir(parents=True)
    shutil.copy(empty_database, path)
    return path


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory, empty_database):
    """Shared, so that runs reuse its store."""
    return create_data_dir(tmp_path_factory.mktemp("shared") / "données du labo", empty_database)


@pytest.fixture
def new_data_dir(tmp_path, empty_database):
    return create_data_dir(tmp_path / "data %20", empty_database)


def create_client(data_dir):
    return MlflowClient(get_database_uri(data_dir / DATABASE))


def get_runs(data_dir, query=""):
    """Return the runs that match MLflow's `query`, the latest first."""
    client = create_client(data_dir)
    return client.search_runs([item.experiment_id for item in client.search_experiments()], query)


def list_artifacts(data_dir, run):
    return {artifact.path for artifact in create_client(data_dir).list_artifacts(run.info.run_id)}


def get_child_runs(data_dir, parent):
    return get_runs(data_dir, f"tags.mlflow.parentRunId = '{parent.info.run_id}'")


@pytest.fixture(scope="session")
def default_run(kedro_run, data_dir):
    """The output of `kedro run` with no pipeline named."""
    return kedro_run(None, data_dir)
