"""Running `job(inputs, output_directory)` in a process that a write kills, or that fails."""

import multiprocessing
import os
import resource
import signal
import sys
from itertools import count

import torch

PROCESSES = multiprocessing.get_context("forkserver")
# Imported once, and not by each process.
PROCESSES.set_forkserver_preload(
    [
        "fera_pipeline.settings",
        "fera_pipeline.cli.kedro_run",
        "fera_pipeline.pipeline_registry",
        "fera_pipeline.evaluation.model_report",
        "fera_pipeline.experiments.temporal.training",
        "mlflow.store.tracking.sqlalchemy_store",
        "tests.inference.support",
        "tests.pipelines.conftest",
        "torch.onnx",
        "torch._dynamo",
    ]
)


def run_job(job, inputs, output_directory, models_directory, fatal_write, within, largest_file):
    write_counter = count(1)

    def kill_at_write(event, arguments):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write or event in ("os.rename", "os.remove"):
            path = str(arguments[0])
            is_counted = path.startswith(str(output_directory)) and within in path
            if is_counted and next(write_counter) == fatal_write:
                os.kill(os.getpid(), signal.SIGKILL)

    os.environ["FERA_MODELS"] = models_directory
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    sys.addaudithook(kill_at_write)
    job(inputs, output_directory)


def start_process(
    job,
    inputs,
    output_directory,
    fatal_write_index=0,
    path_filter="",
    max_file_bytes=resource.RLIM_INFINITY,
):
    """Only writes to paths under `output_directory` that contain `within` are counted."""
    options = os.environ["FERA_MODELS"], fatal_write_index, path_filter, max_file_bytes
    process = PROCESSES.Process(target=run_job, args=(job, inputs, output_directory, *options))
    process.start()
    return process


def wait_for_exit_code(process):
    process.join()
    return process.exitcode
