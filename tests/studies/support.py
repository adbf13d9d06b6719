"""Stored results with known values."""

import numpy as np
import pandas as pd

from fera_pipeline.results.record import Producer, Record
from fera_pipeline.results.schema import Column, infer_columns
from fera_pipeline.studies.summary import summarize_study

FRAME_RATE = 10


def make_rows(scores, times=None, face_id=0, x=0, **columns):
    """One face's rows. `scores` are AU12's, or by label; NaN is a frame without the face."""
    by_label = pd.DataFrame(scores if isinstance(scores, dict) else {"AU12": scores}, dtype=float)
    frames, has_face = np.arange(len(by_label)), by_label.iloc[:, 0].notna()
    rows = pd.DataFrame(
        {"frame": frames, "timestamp": frames / FRAME_RATE if times is None else times}
        | {"face_id": face_id, "success": has_face.astype(int), "confidence": 1}
        | {"x": x, "y": 0, "width": 10, "height": 10}
    )
    decisions = (by_label >= 0.5).astype("Int32").where(by_label.notna()).add_suffix("_c")
    return rows.join(by_label).join(decisions).assign(**columns)


def write_result(directory, stem, *faces, fingerprint="f1", main_face_id=0):
    """Write the rows of `faces`, from `make_rows`, as `fera analyze` does for `<stem>.mp4`."""
    rows = pd.concat(faces).sort_values("frame", kind="stable")
    path = directory / f"{stem}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows.to_csv(path, index=False)
    columns = {
        name: Column("probability", threshold=0.5, producer="aus")
        if f"{name}_c" in rows
        else column
        for name, column in infer_columns(rows).items()
    }
    record = Record(
        written_by="fera_pipeline 9.9",
        source=f"{stem}.mp4",
        face_method="yunet",
        main_face_id=main_face_id,
        files=[".csv", ".events.csv"],
        producers={"aus": Producer(fingerprint=fingerprint, is_model=True)},
        columns=columns,
    )
    path.with_suffix(".fera.json").write_text(record.model_dump_json())
    return path


def write_tables(directory, **texts):
    """Write each text as `<name>.csv`, and return the paths by name."""
    for name, text in texts.items():
        (directory / f"{name}.csv").write_text(text, encoding="utf-8")
    return {name: directory / f"{name}.csv" for name in texts}


def summarize_scores(directory, scores_by_stem, **options):
    """Summarise videos of one face each. An option with a newline is the text of its table."""
    for stem, scores in scores_by_stem.items():
        rows = scores if isinstance(scores, pd.DataFrame) else make_rows(scores)
        write_result(directory / "results", stem, rows)
    texts = {name: text for name, text in options.items() if "\n" in str(text)}
    return summarize_study(directory / "results", **options | write_tables(directory, **texts))
