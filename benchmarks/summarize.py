"""Time `fera summarize` on generated results: by default, 200 videos of 10 minutes.

    python -m benchmarks.summarize [--videos 200] [--minutes 10] [--dyads]

The rows have the columns of `fera analyze`'s defaults, at 30 frames a second. Generated scores
show speed and memory, and nothing about accuracy.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.results.record import Record
from fera_pipeline.results.schema import infer_columns

FRAME_RATE = 30
DISTINCT_FILE_COUNT = 5
AUS = [f"AU{n:02d}" for n in (1, 2, 4, 5, 6, 7, 9, 10, 12, 15, 17, 18, 20, 24, 25, 26, 43)]
MEASURES = ("valence", "yaw", "pitch", "roll", "gaze_yaw", "gaze_pitch")


def generate_rows(frame_count: int, seed: int) -> pd.DataFrame:
    generator, frames = np.random.default_rng(seed), np.arange(frame_count)

    def draw_signal() -> np.ndarray:
        signal = gaussian_filter1d(generator.normal(size=frame_count), 15)
        return signal / signal.std() + generator.normal(0, 0.1, frame_count)

    columns = {"confidence": 0.9, "x": 200.0, "y": 80.0, "width": 150.0, "height": 150.0}
    for label in [*AUS, "AU45", "AU12L", "AU12R", *EXPRESSIONS]:
        scores = expit(2 * draw_signal() - 2)
        columns |= {label: scores, f"{label}_c": pd.array(scores >= 0.5, "Int32")}
        columns |= {f"{label}_r": 5 * scores} if label in AUS else {}
    columns |= {name: (10 * draw_signal()).round(2) for name in MEASURES}
    is_poor, has_face = draw_signal() > 2, draw_signal() < 2
    columns |= {"quality_ok": 1 - is_poor, "quality_issue": np.where(is_poor, "blur", "")}
    keys = {
        "frame": frames,
        "timestamp": frames / FRAME_RATE,
        "face_id": 0,
        "success": 1 * has_face,
    }
    return pd.DataFrame(keys).join(pd.DataFrame(columns)[has_face]).round(6)


def write_study(directory: Path, video_count: int, minutes: float, has_dyads: bool) -> None:
    """Write two conditions with ten scenes. Most videos' rows are hard links, to save disk."""
    (results := directory / "results").mkdir()
    lines = ["video,participant,condition,dyad"]
    for index in range(video_count):
        path = results / f"v{index}.csv"
        if index < DISTINCT_FILE_COUNT:
            rows = generate_rows(round(minutes * 60 * FRAME_RATE), index)
            rows.to_csv(path, index=False)
        else:
            os.link(results / f"v{index % DISTINCT_FILE_COUNT}.csv", path)
        fields = {"files": [".csv", ".events.csv"], "columns": infer_columns(rows)}
        record = Record(written_by="benchmark", source=f"v{index}.mp4", main_face_id=0, **fields)
        path.with_suffix(".fera.json").write_text(record.model_dump_json())
        lines.append(f"v{index},p{index // 2},c{index % 2},{f'd{index // 4}' * has_dyads}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    scenes = (f"s{n},{6 * minutes * n},{6 * minutes * (n + 1)}" for n in range(10))
    (directory / "scenes.csv").write_text("\n".join(["name,start,end", *scenes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, default=200)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--dyads", action="store_true", help="also measure synchrony")
    arguments = parser.parse_args()
    command = "fera summarize results --manifest manifest.csv --scenes scenes.csv --baseline s0"
    with tempfile.TemporaryDirectory() as directory:
        write_study(Path(directory), arguments.videos, arguments.minutes, arguments.dyads)
        start = time.perf_counter()
        subprocess.run([*command.split(), "--out", "summary"], cwd=directory, check=True)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, "
        f"{usage.ru_maxrss / 1024:,.0f} MB at the peak"
    )


if __name__ == "__main__":
    main()
