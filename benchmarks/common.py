"""What the benchmarks share: a corpus of any size, and a timed run of the pipeline."""

import os
import resource
import sqlite3
import subprocess
import sys
import tarfile
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.workers import map_in_threads

PROJECT = Path(__file__).parents[1]


def get_speakers_directory():
    if "FERA_TEST_DATA" not in os.environ:
        sys.exit("Skipped: set FERA_TEST_DATA to the directory that holds `speakers`.")
    return Path(os.environ["FERA_TEST_DATA"]).resolve() / "speakers"


def load_fer2013(split, count):
    """(count, 48, 48) grey faces drawn at random from `train` or `test`, and their classes."""
    with tarfile.open(get_speakers_directory().with_name("fer2013.tar.gz")) as archive:
        files = {
            member.name: np.frombuffer(archive.extractfile(member).read(), np.uint8)
            for member in archive
            if member.isfile() and f"/{split}/" in member.name
        }
    names = np.random.default_rng(0).permutation(sorted(files))[:count]
    images = np.stack([cv2.imdecode(files[name], cv2.IMREAD_GRAYSCALE) for name in names])
    return images, np.unique([name.split("/")[-2] for name in names], return_inverse=True)[1]


def write_reencoded_speakers(root, copies):
    """`copies` of each clip, each with other pixels, so that none can be served from a store."""
    source = get_speakers_directory()
    labels = pd.read_csv(source / "labels.csv")
    root.mkdir(parents=True)

    def encode_copy(job):
        video, copy = job
        name = f"{Path(video).stem}_{copy}.mp4"
        with av.open(source / video) as reader, av.open(root / name, "w") as writer:
            original = reader.streams.video[0]
            options = {"preset": "veryfast", "crf": str(16 + copy / 5), "threads": "1"}
            stream = writer.add_stream("libx264", original.guessed_rate, options)
            stream.cctx.width, stream.cctx.height = original.cctx.width, original.cctx.height
            for frame in reader.decode(original):
                converted = av.VideoFrame.from_ndarray(
                    frame.to_ndarray(format="yuv420p"), "yuv420p"
                )
                writer.mux(stream.encode(converted))
            writer.mux(stream.encode())
        return labels[labels["video"] == video].assign(video=name)

    jobs = [(video, copy) for copy in range(copies) for video in labels["video"].unique()]
    pd.concat(map_in_threads(encode_copy, jobs)).to_csv(root / "labels.csv", index=False)
    return root


@dataclass
class TimedRun:
    seconds: float
    private_megabytes: float
    output: str
    cpu_seconds: float


def _get_child_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def run_timed(command):
    """Run a whole process. Private memory is peak anonymous memory, without mapped files."""
    started, peak, cpu_before = time.perf_counter(), 0, _get_child_cpu_seconds()
    process = subprocess.Popen(
        command, cwd=PROJECT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        if "RssAnon:" in status:
            peak = max(peak, int(status.split("RssAnon:")[1].split()[0]))
        time.sleep(0.01)
    seconds, cpu = time.perf_counter() - started, _get_child_cpu_seconds() - cpu_before
    run = TimedRun(seconds, peak / 1024, process.stdout.read(), cpu)
    if process.returncode:
        sys.exit(run.output)
    return run


def run_pipeline(pipeline, data_dir, *parameters):
    """The run, and the metrics that it logged, each node's seconds among them."""
    joined = ",".join([f"data_dir={data_dir}", *parameters])
    run = run_timed(
        [sys.executable, "-m", "kedro", "run", f"--pipeline={pipeline}", "--params", joined]
    )
    with closing(sqlite3.connect(data_dir / "mlflow.db")) as database:
        latest = "SELECT run_uuid FROM runs ORDER BY end_time DESC LIMIT 1"
        rows = database.execute(
            f"SELECT key, value FROM latest_metrics WHERE run_uuid = ({latest})"
        )
        return run, dict(rows)


def get_directory_megabytes(directory):
    return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file()) / 1e6
