"""A real Ray cluster and MLflow server on loopback, and that other runs stay off the network."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

from tests.inference.support import run_fera
from tests.pipelines.conftest import PROJECT, QUICK, create_client, get_runs, run_kedro
from tests.pipelines.isolation import count_network_attempts, run_isolated

COMPARISON = ["compare.experiments=E1 E4", "compare.replicas=2", "compare.grid.model.dropout=0.1"]
COMPARISON += ["compare.grid.training.learning_rate=0.002 0.001"]


def train_and_analyze_offline(sample, data_dir):
    output = run_kedro("train_lstm_rgb", data_dir, *QUICK, f"corpus.root={sample}")
    options = ["--model", output.model_directory, "--model", "expression", "--face", "foreground"]
    run_fera("analyze", min(sample.rglob("*.mp4")), *options, "--out", data_dir / "out")
    assert count_network_attempts() == 0
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
    assert count_network_attempts() == 1


def test_a_run_with_local_weights_opens_no_connection(short_sample, new_data_dir):
    run_isolated(train_and_analyze_offline, short_sample, new_data_dir)


def log_to_server(sample, directory):
    address, data_dir = "http://127.0.0.1:5000", directory / "data"
    run_fera("init", directory / "study")
    settings = f"server:\n  mlflow_tracking_uri: {address}\n"
    (directory / "study/conf/local/mlflow.yml").write_text(settings)
    options = [f"--conf-source={directory}/study/conf"]
    arguments = "train_cnn_rgb", data_dir, *QUICK, f"corpus.root={sample}"
    command = [sys.executable, "-m", "mlflow", "server", "--workers=1"]
    command.append("--backend-store-uri=sqlite:///mlflow.db")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    server = subprocess.Popen(command, cwd=directory, env=environment)
    while socket.socket().connect_ex(("127.0.0.1", 5000)):
        assert server.poll() is None
        time.sleep(0.2)
    output = run_kedro(*arguments, options=options)
    assert f"MLflow: {address}" in output
    client = MlflowClient(address)
    (run,) = client.search_runs([client.get_experiment_by_name("fera_pipeline").experiment_id])
    assert run.data.metrics["test_auc"] == output.metrics["test"]["mean"]["auc"]
    (uploaded,) = (directory / "mlartifacts").rglob("model.json")
    assert uploaded.read_bytes() == (output.model_directory / "model.json").read_bytes()
    assert not list(data_dir.glob("mlflow*"))


def test_a_server_gets_the_run_and_its_files(short_sample, new_data_dir):
    run_isolated(log_to_server, short_sample, new_data_dir)


def kill_training_worker(store, was_killed):
    """The namespace has no other processes than this test's."""
    while not was_killed.wait(0.01):
        is_training = any(store.glob("checkpoints/*.pt"))
        for process in Path("/proc").glob("[0-9]*") if is_training else ():
            with suppress(OSError):
                if b"ray::run_task" in (process / "cmdline").read_bytes():
                    os.kill(int(process.name), signal.SIGKILL)
                    was_killed.set()
                    return


def count_logged_epochs(data_dir):
    client = create_client(data_dir)
    return sorted(
        (run.info.run_name, len(client.get_metric_history(run.info.run_id, "train_loss")))
        for run in get_runs(data_dir, "params.replica LIKE '%'")
    )


def compare_on_two_nodes(sample, directory):
    os.environ["HOME"] = str(directory)  # Ray stores a token there
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    parameters, was_killed = [*QUICK, *COMPARISON, f"corpus.root={sample}"], threading.Event()
    arguments = directory / "ray/store", was_killed
    threading.Thread(target=kill_training_worker, args=arguments, daemon=True).start()
    address = f"cluster.address={cluster.address}"
    distributed = run_kedro("compare_temporal", directory / "ray", *parameters, address)
    assert was_killed.is_set()
    for step in ("Cropping faces", "Optical flow", "Features of flow", "Training"):
        assert f"{step}, on Ray" in distributed
    assert "frames in" not in distributed
    assert "windows in" not in distributed
    local = run_kedro("compare_temporal", directory / "local", *parameters)
    assert count_logged_epochs(directory / "ray") == count_logged_epochs(directory / "local") != []
    pd.testing.assert_frame_equal(distributed.predictions, local.predictions, check_exact=True)

    videos = sorted(sample.rglob("*.mp4"))[:3]
    os.chdir(directory)  # the nodes were started elsewhere, and --model is relative
    shutil.copytree(PROJECT / "tests/models/format_2", "relative")
    command = ["analyze", *videos, "--model", "relative", "--face", "foreground", "--out"]
    assert "on Ray" in run_fera(*command, "a", "--cluster", cluster.address)
    assert "on Ray" not in run_fera(*command, "b")
    for video in videos:
        assert len({Path(name, f"{video.stem}.csv").read_text() for name in "ab"}) == 1
    assert "No Ray cluster answers" in run_fera(
        *command, "c", "--cluster", "127.0.0.1:9", fails=True
    )


def test_two_nodes_give_the_local_result_though_a_worker_is_killed(
    short_sample, tmp_path, empty_database
):
    pytest.importorskip("ray")
    for name in ("ray", "local"):
        (tmp_path / name).mkdir()
        shutil.copy(empty_database, tmp_path / name)
    run_isolated(compare_on_two_nodes, short_sample, tmp_path)
