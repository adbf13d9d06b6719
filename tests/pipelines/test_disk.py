"""A run's estimate of disk space, and its behaviour when a real disk fills."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest

from fera_pipeline.core import disk_space
from fera_pipeline.store import pruning
from tests.pipelines.conftest import QUICK, get_runs, run_kedro
from tests.pipelines.isolation import run_isolated

UNITS = {"kB": 1e3, "MB": 1e6}
ONE_TRAINING = ["compare.replicas=1", "training.epochs=1", "compare.grid.model.dropout=0.1"]
ONE_TRAINING += ["compare.grid.training.learning_rate=0.001"]


@pytest.mark.parametrize(
    ("pipeline", "parameters", "last_output"),
    [
        ("optical_flow", [], "flow"),
        ("train_i3d_flow", [], "i3d_flow_features"),
        ("compare_temporal", ["compare.experiments=E1", *ONE_TRAINING], "E1_cnn_rgb_trials"),
    ],
)
def test_the_estimate_comes_first_and_equals_the_size_of_the_store(
    kedro_run, new_data_dir, pipeline, parameters, last_output
):
    output = kedro_run(pipeline, new_data_dir, *parameters, options=["--to-outputs", last_output])
    estimate = re.search(r"Disk: 768 frames take ([\d.]+) (\w+)", output)
    assert estimate.start() < output.index("Cropping faces")
    entries = pruning.list_entries(new_data_dir / "store")
    size = sum(entry.size for entry in entries if entry.kind in ("frames", "flow", "features"))
    assert float(estimate[1]) * UNITS[estimate[2]] == pytest.approx(size, rel=0.03)


def test_only_what_the_store_lacks_must_fit(kedro_run, data_dir, monkeypatch):
    kedro_run("prepare", data_dir)
    monkeypatch.setattr(disk_space, "get_free_bytes", lambda directory: 10**6)
    kedro_run("prepare", data_dir)
    for pipeline, size, image_count in (("prepare", 50, 1), ("optical_flow", 52, 2)):
        output = kedro_run(pipeline, data_dir, f"face.size={size}", fails=True)
        megabytes = 768 * image_count * size * size * 3 / 1e6
        assert f"needs {megabytes:.1f} MB more, but only 1.0 MB is free" in output
        assert "frames in" not in output


def fill_small_disk(sample, disk, empty_database, expected_scores):
    def mount_disk(options):
        subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk], check=True)

    def fill_disk_at_write(event, arguments):
        """Simulate another job that fills the disk just before a write under `triggers[0]`."""
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write and triggers and triggers[0] in str(arguments[0]):
            triggers.clear()
            with suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(2**20))

    arguments = "train_lstm_rgb", disk, *QUICK, f"corpus.root={sample}"
    mount_disk("size=4m")
    shutil.copy(empty_database, disk)
    assert "more, but only" in run_kedro(*arguments, fails=True)
    mount_disk("remount,size=60m")
    triggers = []
    sys.addaudithook(fill_disk_at_write)
    for directory in ("store/frames", "store/features", "store/checkpoints", "06_models"):
        triggers.append(directory)
        output = run_kedro(*arguments, fails=True)
        assert output.count("The disk is full") == 1, output
        assert "Warning" not in output, output
        (disk / "filler").unlink()
        assert not list(disk.rglob("*.partial"))
        assert {run.info.status for run in get_runs(disk)} == {"FAILED"}
    output = run_kedro(*arguments)
    assert "Checkpoints take up to" in output
    assert output.metrics["test"] == expected_scores


def test_a_full_disk_gives_a_message_and_loses_nothing(
    short_sample, tmp_path, empty_database, default_run
):
    scores = default_run.metrics["test"]
    run_isolated(fill_small_disk, short_sample, tmp_path, empty_database, scores)
