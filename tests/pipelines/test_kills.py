"""`kedro run` itself, killed and run twice at once. tests/store/test_faults.py has more kills."""

import signal

import pandas as pd

from tests.faults import start_process, wait_for_exit_code
from tests.pipelines.conftest import QUICK, get_runs, run_kedro


def run_training(sample, data_dir):
    run_kedro("train_cnn_rgb", data_dir, *QUICK, f"corpus.root={sample}")


def test_killed_and_concurrent_runs_give_complete_and_equal_results(short_sample, tmp_path):
    killed, shared = tmp_path / "killed", tmp_path / "shared"
    concurrent = [start_process(run_training, short_sample, shared) for _ in range(2)]
    assert [wait_for_exit_code(process) for process in concurrent] == [0, 0]
    assert [run.info.status for run in get_runs(shared)] == ["FINISHED"] * 2

    for path, write_index in (
        ("mlflow.db", 1),
        ("checkpoints", 3),
        ("06_models", 3),
        ("08_rep", 4),
    ):
        process = start_process(run_training, short_sample, killed, write_index, path)
        assert wait_for_exit_code(process) == -signal.SIGKILL
    assert wait_for_exit_code(start_process(run_training, short_sample, killed)) == 0
    (resumed,) = killed.glob("08_reporting/*/[!.]*/predictions.parquet")
    for path in shared.glob("08_reporting/*/*/predictions.parquet"):
        assert pd.read_parquet(path).equals(pd.read_parquet(resumed))
    weights = list(tmp_path.glob("*/06_models/*/[!.]*/weights.safetensors"))
    assert len(weights) == 4
    assert len({path.read_bytes() for path in weights}) == 1
