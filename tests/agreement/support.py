"""Generated results, and a program that stands in for a coder."""

import numpy as np
import pandas as pd

from benchmarks.stand_in_coder import write_marks
from fera_pipeline.studies.agreement.sample_record import read_sample_record

FRAME_RATE = 25


def generate_truth(rng, frame_count, share=0.3, run_length=10):
    """(frames,) 0 or 1, constant within runs."""
    return (rng.random(frame_count // run_length + 1) < share).repeat(run_length)[:frame_count] * 1


def write_result(path, columns, frame_rate=FRAME_RATE, face_count=1):
    """Rows as `fera analyze` writes them. A label's column holds scores; NaN is no face."""
    table = pd.DataFrame(columns)
    for label in [name for name in table if not name.endswith("_r")]:
        table[f"{label}_c"] = (table[label] >= 0.5).astype("Int64").where(table[label].notna())
    face = {"frame": table.index, "timestamp": table.index / frame_rate, "face_id": 0}
    face |= {"success": table.iloc[:, 0].notna() * 1, "confidence": 1.0, "x": 0, "y": 0}
    rows = pd.DataFrame(face | {"width": 9, "height": 9}).join(table)
    faces = [rows.assign(face_id=index, x=100 - 20 * index) for index in range(face_count)]
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(faces).sort_values("frame", kind="stable").to_csv(path, index=False)


def write_labels(path, columns_by_video):
    """A `labels.csv`. The subject is the part of a video's name before `_`."""
    tables = [
        pd.DataFrame(columns)
        .rename_axis("frame")
        .reset_index()
        .assign(video=f"{name}.mp4", subject=name.partition("_")[0])
        for name, columns in columns_by_video.items()
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.concat(tables).to_csv(path, index=False)


def code_sample(directory, label, truth_by_stem, subdirectory=""):
    """Replace `label`'s marks in each file with its truth, and mark the spans as done."""
    for file, stem in {(span.file, span.stem) for span in read_sample_record(directory).spans}:
        if (path := directory / subdirectory / file).exists():
            changes = np.flatnonzero(np.diff(truth_by_stem[stem], prepend=0, append=0)) / FRAME_RATE
            write_marks(path, label, [(start, end, "") for start, end in changes.reshape(-1, 2)])
