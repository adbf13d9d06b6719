"""Events: the spans in which a face shows a label."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fera_pipeline.results.face_series import FaceSeries, extract_face_series
from fera_pipeline.results.schema import Column

SHORTEST_EVENT = 0.3
RELEASE_RATIO = 0.7
"""An event lasts while the probability stays at or above this share of the threshold."""
BLINK = "AU45"
EVENT_DTYPE = np.dtype(
    [("label_index", int)]
    + [(name, float) for name in ("onset", "apex", "offset")]
    + [(name, int) for name in ("onset_frame", "apex_frame", "offset_frame")]
    + [("peak", float), ("onset_cut", int), ("offset_cut", int)]
)


def get_score_name(label: str, names: Mapping[str, object]) -> str:
    """Return the label's probability column; for OpenFace, its intensity or else its decision."""
    return next(name for name in (label, f"{label}_r", f"{label}_c") if name in names)


def list_label_columns(labels: Sequence[str], names: Mapping[str, object]) -> list[str]:
    return [
        name for label in labels for name in (label, f"{label}_c", f"{label}_r") if name in names
    ]


def _apply_hysteresis(
    is_present: np.ndarray, is_held: np.ndarray, segment_ids: np.ndarray
) -> np.ndarray:
    """(frames,) true from each present frame for as long as `is_held` is, within one segment."""
    run_ids = segment_ids + (~(is_held | is_present)).cumsum()
    return np.maximum.accumulate(np.where(is_present, run_ids, -1)) == run_ids


def detect_events(
    series: FaceSeries, labels: Sequence[str], min_seconds: float, columns: Mapping[str, Column]
) -> np.ndarray:
    """Return the events in the valid frames of `series`, as records of `EVENT_DTYPE`.

    An event starts where the label is present, and ends where its probability falls below
    `RELEASE_RATIO` of its threshold in `columns`; without one, of the lowest probability at which
    it is present. Breaks under `min_seconds` are then bridged, and shorter events dropped. Blinks,
    and all labels if `min_seconds` is 0, give the plain runs of their decisions.

    `onset_cut` and `offset_cut` are 1 where the event meets a gap, an invalid frame or the end of
    the recording, so that the true time is unknown.
    """
    tables = [np.empty(0, EVENT_DTYPE)]
    for label_index, label in enumerate(labels):
        if (decisions := series.values.get(f"{label}_c")) is None:
            continue
        frames = series.frames.restrict_validity(~np.isnan(decisions))
        if not (is_active := (decisions > 0) & frames.is_valid).any():
            continue
        segment_ids = frames.compute_segment_ids()
        scores = np.nan_to_num(series.values[get_score_name(label, series.values)])
        min_duration = (label.partition(".")[0] != BLINK) * min_seconds - 1e-6
        if min_duration > 0 and label in series.values:
            threshold = columns[label].threshold if label in columns else None
            release_level = RELEASE_RATIO * (threshold or scores[is_active].min())
            is_active = _apply_hysteresis(is_active, scores >= release_level, segment_ids)
        runs = frames.find_runs(is_active, min_duration)
        first, last = runs[:, frames.ends[runs[1]] - frames.starts[runs[0]] >= min_duration]
        apex = [a + scores[a : b + 1].argmax() for a, b in zip(first, last, strict=True)]
        indices = np.array([first, apex, last], int)
        is_edge = np.diff(segment_ids, prepend=-1, append=-1) != 0
        times = *frames.starts[indices[:2]], frames.ends[last].round(6)
        fields = np.full(len(first), label_index), *times, *series.numbers[indices]
        cuts = is_edge[first], is_edge[last + 1]
        tables.append(np.rec.fromarrays([*fields, scores[indices[1]], *cuts], EVENT_DTYPE))
    return np.concatenate(tables)


def find_events(
    rows: pd.DataFrame,
    labels: Sequence[str],
    min_seconds: float,
    columns: Mapping[str, Column] | None = None,
) -> pd.DataFrame:
    """Return `detect_events` of every face, by onset. `offset` is when the last frame ends."""
    face_ids = np.unique(rows["face_id"].dropna().to_numpy(int))
    names = list_label_columns(labels, dict.fromkeys(rows))
    tables = [
        detect_events(extract_face_series(rows, face_id, names), labels, min_seconds, columns or {})
        for face_id in face_ids
    ]
    table = tabulate_events(np.concatenate([np.empty(0, EVENT_DTYPE), *tables]), labels)
    table.insert(0, "face_id", face_ids.repeat([len(events) for events in tables]))
    return table.sort_values(["onset", "face_id"], ignore_index=True)


def tabulate_events(events: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    columns = {name: events[name] for name in EVENT_DTYPE.names or ()}
    return pd.DataFrame({"label": np.array(labels, object)[columns.pop("label_index")], **columns})
