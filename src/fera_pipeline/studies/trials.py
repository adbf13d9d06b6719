"""Trials: the face and the spans of a video that a manifest's row and a scene select."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import StoredResult, scan_results
from fera_pipeline.results.schema import FACE_COLUMNS
from fera_pipeline.studies.design import Study
from fera_pipeline.studies.manifest import Recording

POSITION_COLUMNS = ("x", "pose_Tx", "x_30")
"""Columns that rise from the picture's left to its right: ours, then OpenFace's."""
SPAN_COLUMNS = ["stem", "video", "face_id", "participant", "condition", "scene", "start", "end"]


class Trial(NamedTuple):
    """`spans` are in seconds of the video, and may extend past it."""

    recording: Recording
    face_id: int | None
    scene: str
    spans: Intervals

    @property
    def keys(self) -> dict[str, object]:
        """The cells that identify this trial in a table."""
        row = self.recording
        return {
            "participant": row.participant,
            "condition": row.condition,
            "video": row.source.title,
            "scene": self.scene,
            "face_id": self.face_id,
        }


def list_trials(recording: Recording, face_id: int | None, frames: Intervals) -> list[Trial]:
    """Return a trial for each scene within the row's start and end; without scenes, the row."""
    if not recording.scenes:
        is_unbounded = math.isnan(recording.start) and math.isnan(recording.offset)
        start = frames.starts[0] if is_unbounded else recording.origin
        end = max(frames.ends[-1], start) if math.isnan(recording.end) else recording.end
        return [Trial(recording, face_id, recording.scene, Intervals.from_pairs([(start, end)]))]
    pairs = defaultdict(list)
    for name, *bounds in recording.scenes:
        start, end = clip_times(np.add(bounds, recording.origin), recording)
        if start < end:
            pairs[name].append((start, end))
    return [Trial(recording, face_id, name, Intervals.from_pairs(pairs[name])) for name in pairs]


def clip_times(times: np.ndarray, recording: Recording) -> np.ndarray:
    return np.fmin(np.fmax(times, recording.start), recording.end)


def select_face(
    result: StoredResult, rows: pd.DataFrame, selection: str, recording: Recording
) -> int | None:
    """Resolve `selection` among the faces between the `recording`'s start and end."""
    if selection in ("", "auto"):
        return result.get_main_face_id(rows)
    faces = rows.filter([*FACE_COLUMNS, *POSITION_COLUMNS[1:]])[rows["success"] > 0]
    if selection.isdecimal():
        if len(faces) and not (faces["face_id"] == int(selection)).any():
            raise InputError(
                f"{recording.source.title} has no face_id {selection}. Choose another."
            )
        return int(selection)
    faces = faces[~((faces["timestamp"] < recording.start) | (faces["timestamp"] >= recording.end))]
    counts = faces["face_id"].value_counts()
    if len(counts) < 2:
        return int(counts.index[0]) if len(counts) else None
    if selection == "largest" and "width" in faces:
        return int((faces["width"] * faces["height"]).groupby(faces["face_id"]).sum().idxmax())
    position = next((name for name in POSITION_COLUMNS if name in faces), None)
    if not position or selection == "largest":
        raise InputError(
            f"{result.path} has no boxes, so '{selection}' is unknown. Give a face_id."
        )
    # A passer-by is in view for under half as long as either of the two most often seen faces.
    candidates = counts.index[2 * counts >= counts.iloc[1]]
    positions = faces.groupby("face_id")[position].mean()[candidates]
    return int(positions.idxmin() if selection == "left" else positions.idxmax())


def select_faces(
    result: StoredResult, rows: pd.DataFrame, recordings: Sequence[Recording]
) -> list[int | None]:
    """Return each recording's face_id. Raise `InputError` if one face is two people at once."""
    face_ids = [select_face(result, rows, row.main_face, row) for row in recordings]
    for (first, face_id), (second, other_id) in combinations(
        zip(recordings, face_ids, strict=True), 2
    ):
        is_disjoint = first.end <= second.start or second.end <= first.start
        is_shared = face_id is not None and face_id == other_id and not is_disjoint
        if is_shared and first.participant != second.participant:
            raise InputError(
                f"{first.source.title}: {first.participant} and {second.participant} would both be "
                f"face_id {face_id}. Look at the video's page, and give each an id in the manifest."
            )
    return face_ids


def tabulate_spans(
    result: StoredResult, trial: Trial, frames: Intervals
) -> list[dict[str, object]]:
    """Return a row of `SPAN_COLUMNS` for each part of `trial` within a run of valid `frames`."""
    first, last = frames.find_runs(frames.is_valid)
    starts = np.maximum.outer(trial.spans.starts, frames.starts[first])
    ends = np.minimum.outer(trial.spans.ends, frames.ends[last])
    pairs = zip(starts[starts < ends].round(6), ends[starts < ends].round(6), strict=True)
    return [trial.keys | {"stem": result.stem, "start": a, "end": b} for a, b in pairs]


def list_study_spans(
    results_path: Path, manifest: Path | None = None, scenes: Path | None = None
) -> pd.DataFrame:
    """Return `SPAN_COLUMNS` for each recorded part of each trial. `attrs` holds the `notices`."""
    results = {r.source: r for r in scan_results(results_path).results if not r.is_still}
    study, spans = Study.read(scenes, manifest, list(results)), []
    for source, recordings in study.recordings_by_source.items():
        result, recordings = results[source], [r for r in recordings if r.scenes or not scenes]
        rows = result.read_rows(POSITION_COLUMNS)
        frames = extract_face_series(rows, None).frames
        frames = Intervals.from_bounds(frames.starts, frames.ends)
        for row, face_id in zip(recordings, select_faces(result, rows, recordings), strict=True):
            for trial in list_trials(row, face_id, frames):
                spans += tabulate_spans(result, trial, frames)
    table = pd.DataFrame(spans, columns=SPAN_COLUMNS).astype({"face_id": "Int64"})
    table.attrs["notices"] = study.notices
    return table
