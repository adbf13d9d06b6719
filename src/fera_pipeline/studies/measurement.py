"""Measuring one video's trials. All that a summary needs of its rows is extracted here."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals, Totals
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.results.events import (
    detect_events,
    get_score_name,
    list_label_columns,
    tabulate_events,
)
from fera_pipeline.results.face_series import FaceSeries, extract_face_series
from fera_pipeline.results.player import PlayerFace, list_player_columns
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.studies.corrections import REVIEWED_SUFFIX, Review, apply_review, read_review
from fera_pipeline.studies.design import Study
from fera_pipeline.studies.manifest import Recording
from fera_pipeline.studies.marked_spans import MarkedSpan
from fera_pipeline.studies.synchrony import DyadSeries, sample_dyad_series
from fera_pipeline.studies.trials import (
    Trial,
    clip_times,
    list_trials,
    select_face,
    select_faces,
    tabulate_spans,
)
from fera_pipeline.studies.usable_frames import (
    ISSUE_CODE,
    MARKED,
    FrameStatus,
    classify_frames,
    encode_quality_issues,
)

MAX_BIN_COUNT = 100_000
MIN_BIN_SHARE = 0.1
NOT_RECORDED = "not recorded"


class TrialMeasures(NamedTuple):
    """
    Attributes:
        totals: by column, a number for the whole trial.
        by_label: by column, a value for each label.
        events: by column, a value for each event, which is clipped to the trial.
        exclusions: the cause, detail, seconds and frame count of what is left out.
        spans: `tabulate_spans` outside the excluded spans.
    """

    trial: Trial
    totals: dict[str, float]
    by_label: dict[str, np.ndarray]
    events: dict[str, np.ndarray]
    exclusions: list[tuple[str, str, float, float]]
    spans: list[dict[str, object]]


class Course(NamedTuple):
    """A recording's (bins, labels) totals. Bin `i` starts at `(first_bin + i) * bin_seconds`."""

    recording: Recording
    first_bin: int
    totals: Totals


@dataclass
class VideoMeasures:
    """
    Attributes:
        faces: by face_id, the corrected scores and the counted events, for the video's page.
        overrun: the seconds by which the trials outlast the video.
    """

    result: StoredResult
    review: Review
    recordings: Sequence[Recording]
    faces: dict[int | None, PlayerFace] = field(default_factory=dict)
    trials: list[TrialMeasures] = field(default_factory=list)
    courses: list[Course] = field(default_factory=list)
    dyad_series: list[DyadSeries] = field(default_factory=list)
    overrun: float = 0.0

    def release_frames(self) -> None:
        """Free what grows with the number of frames."""
        self.faces, self.review = {}, Review(notices=self.review.notices)


class _Person(NamedTuple):
    """
    Attributes:
        matrix: (frames, columns), of which the first are the labels' scores.
        indices: (5, labels) the columns of the score, its square, the decision, the intensity and
            the reviewed flag; -1 where there is none.
    """

    status: FrameStatus
    events: np.ndarray
    matrix: np.ndarray
    indices: np.ndarray


def measure_video(
    result: StoredResult,
    rows: pd.DataFrame,
    study: Study,
    recordings: Sequence[Recording],
    labels: Sequence[str],
    dyad_labels: Sequence[str],
) -> VideoMeasures:
    """`labels` include measures such as `yaw`, and `dyad_labels` are among them."""
    rows, issues = encode_quality_issues(rows)
    frames = extract_face_series(rows, None).frames
    video = VideoMeasures(result, read_review(result, rows, frames), recordings)
    names = {*list_label_columns(labels, result.record.columns), *list_player_columns(result)}
    groups = defaultdict(list)
    for recording, face_id in zip(recordings, select_faces(result, rows, recordings), strict=True):
        groups[face_id, recording.participant].append(recording)
    for (face_id, _), group in groups.items():
        series = extract_face_series(rows, face_id, [*names, ISSUE_CODE])
        series = apply_review(series, video.review) if face_id == video.review.face_id else series
        spans = _select_marked_spans(result, rows, study, group[0], face_id)
        status = classify_frames(series, issues, spans, study.options.exclude_speech)
        usable = series._replace(frames=status.frames)
        events = detect_events(usable, labels, study.options.shortest_event, result.record.columns)
        person = _Person(status, events, *_stack_columns(series, labels))
        name = group[0].participant if study.options.manifest else ""
        video.faces[face_id] = PlayerFace(series, tabulate_events(events, labels), name)
        for recording in group:
            if not (trials := list_trials(recording, face_id, frames)):
                continue
            video.trials += [_measure_trial(result, trial, person) for trial in trials]
            video.courses.append(_measure_course(trials, person, study.options.bin_seconds))
            video.overrun = max(
                video.overrun, *(t.spans.ends.max() - frames.ends[-1] for t in trials)
            )
            if recording.dyad:
                scores = person.matrix[:, [labels.index(name) for name in dyad_labels]]
                has_partner = any(r.participant != recording.participant for r in recordings)
                video.dyad_series += [
                    sample_dyad_series(trial, status.frames, scores, has_partner)
                    for trial in trials
                ]
    return video


def _select_marked_spans(
    result: StoredResult,
    rows: pd.DataFrame,
    study: Study,
    recording: Recording,
    face_id: int | None,
) -> list[MarkedSpan]:
    spans = study.marked_spans.get(recording.source, [])
    selections = {span.face for span in spans} - {""}
    faces = {
        "",
        *(key for key in selections if select_face(result, rows, key, recording) == face_id),
    }
    participants = ("", fold_name(recording.participant))
    return [span for span in spans if span.face in faces and span.participant in participants]


def _stack_columns(series: FaceSeries, labels: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return `_Person.matrix` and `_Person.indices`."""
    values = series.values
    scores = [values[get_score_name(label, values)] for label in labels]
    names = [label + suffix for suffix in ("_c", "_r", REVIEWED_SUFFIX) for label in labels]
    columns = [*scores, *map(np.square, scores), *map(values.get, names)]
    exists = np.array([column is not None for column in columns])
    matrix = np.array([column for column in columns if column is not None]).T
    return matrix, np.where(exists, exists.cumsum() - 1, -1).reshape(5, -1)


def _find_frame_slice(frames: Intervals, spans: Intervals) -> slice:
    """Slicing first keeps the work for a video with many trials linear."""
    return slice(
        frames.ends.searchsorted(spans.starts.min()), frames.starts.searchsorted(spans.ends.max())
    )


def _measure_trial(result: StoredResult, trial: Trial, person: _Person) -> TrialMeasures:
    status, label_count = person.status, person.indices.shape[1]
    selected = _find_frame_slice(status.frames, trial.spans)
    frames = status.frames[selected]

    def sum_values(frames: Intervals, values: np.ndarray) -> Totals:
        return Totals(*np.sum(frames.resample_values(values, trial.spans), axis=1))

    totals = sum_values(frames, person.matrix[selected])
    mean, square, present, intensity, reviewed = np.append(totals.means, np.nan)[person.indices]
    usable_seconds, seconds = totals.seconds[:label_count], trial.spans.durations.sum()
    events, event_measures = _clip_events(person.events, trial.spans, label_count)
    by_label = {"mean": mean, "present": present, "intensity": intensity}
    by_label |= {"usable_seconds": usable_seconds, "sd": np.sqrt((square - mean**2).clip(0))}
    by_label |= {name: np.where(np.isnan(present), np.nan, v) for name, v in event_measures.items()}
    by_label["reviewed_share"] = np.nan_to_num(reviewed)

    all_frames = Intervals.from_bounds(frames.starts, frames.ends)
    masks = np.column_stack(
        [*(m[selected] for m in status.exclusions.values()), all_frames.is_valid]
    )
    *lost_seconds, recorded_seconds = sum_values(all_frames, masks).integrals
    frame_counts = sum_values(all_frames, masks / frames.durations.clip(1e-9)[:, None]).integrals
    exclusions: list[tuple] = [
        (*key, *amounts)
        for key, *amounts in zip(
            status.exclusions, lost_seconds, frame_counts.round(), strict=False
        )
    ]
    exclusions.append((NOT_RECORDED, "", seconds - recorded_seconds, math.nan))
    is_marked = masks[:, [key[0] == MARKED for key in status.exclusions] + [False]].any(axis=1)
    return TrialMeasures(
        trial,
        {"start": trial.spans.starts.min(), "end": trial.spans.ends.max(), "seconds": seconds}
        | {"speech_share": sum_values(all_frames, status.speech[selected, None]).means[0]},
        by_label,
        events,
        [exclusion for exclusion in exclusions if exclusion[2] > TIME_TOLERANCE],
        tabulate_spans(result, trial, all_frames.restrict_validity(~is_marked)),
    )


def _clip_events(
    events: np.ndarray, spans: Intervals, label_count: int
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the events within `spans`, and their counts and mean duration by label."""
    overlaps = np.less.outer(spans.starts + TIME_TOLERANCE, events["offset"])
    overlaps &= np.greater.outer(spans.ends - TIME_TOLERANCE, events["onset"])
    span_indices, event_indices = overlaps.nonzero()
    events, spans = events[event_indices], spans[span_indices]
    onsets, offsets = events["onset"].clip(spans.starts), events["offset"].clip(None, spans.ends)
    onset_cut = events["onset_cut"] | (onsets > events["onset"] + TIME_TOLERANCE)
    offset_cut = events["offset_cut"] | (offsets < events["offset"] - TIME_TOLERANCE)
    is_whole = (onset_cut | offset_cut) == 0

    def sum_by_label(weights: np.ndarray | None) -> np.ndarray:
        return np.bincount(events["label_index"], weights, label_count)

    durations = Totals(sum_by_label(is_whole), sum_by_label(is_whole * (offsets - onsets)))
    clipped = {"label_index": events["label_index"], "onset": onsets, "offset": offsets}
    return clipped | {"onset_cut": onset_cut, "offset_cut": offset_cut}, {
        "event_count": sum_by_label(None),
        "onset_count": sum_by_label(1 - onset_cut),
        "mean_duration": durations.means,
    }


def _measure_course(trials: Sequence[Trial], person: _Person, bin_seconds: float) -> Course:
    recording = trials[0].recording
    start = min(trial.spans.starts.min() for trial in trials) - recording.origin
    end = max(trial.spans.ends.max() for trial in trials) - recording.origin
    if not recording.scenes:  # a video's last few frames make no bin of their own
        end -= MIN_BIN_SHARE * bin_seconds
    first, stop = math.floor(round(start / bin_seconds, 6)), math.ceil(round(end / bin_seconds, 6))
    if stop - first > MAX_BIN_COUNT:
        raise InputError(
            f"{recording.source.title}: the time course would have {stop - first:,} bins, over the "
            f"limit of {MAX_BIN_COUNT:,}. Raise --bin-seconds."
        )
    edges = clip_times(
        np.arange(first, max(stop, first + 1) + 1) * bin_seconds + recording.origin, recording
    )
    selected = _find_frame_slice(person.status.frames, Intervals.from_bounds(edges, edges))
    bins = Intervals.from_bounds(edges[:-1], edges[1:])
    scores = person.matrix[selected, : person.indices.shape[1]]
    totals = person.status.frames[selected].resample_values(scores, bins)
    return Course(recording, first, totals)
