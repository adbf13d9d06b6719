"""Stored results' events as files that BORIS, The Observer and Datavyu import."""

import csv
import io
import json
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.atomic import check_new_directory, write_directory
from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.review import MODEL_MARK
from fera_pipeline.reporting.report import escape_formula
from fera_pipeline.results.events import find_events, list_label_columns
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.studies.agreement.sources import ResultSource, select_shared_labels

BORIS_PLAYERS = [str(number) for number in range(1, 9)]


class VideoEvents(NamedTuple):
    """`events` has `subject`, `label`, `onset` and `offset` in seconds, sorted by onset."""

    stem: str
    path: Path
    subjects: list[str]
    events: pd.DataFrame
    duration: float
    frame_rate: float


def export_events(
    results_path: Path,
    output_directory: Path,
    program: str,
    aus: Sequence[str] = (),
    video_directory: Path | None = None,
) -> list[str]:
    """Write the events for `program`: `boris`, `observer` or `datavyu`. Returns the notices."""
    check_new_directory(output_directory)
    source = ResultSource(results_path)
    labels = select_shared_labels(aus, [source])
    paths = source.locate_videos(video_directory)
    videos = [
        _read_events(result, paths[result.stem], labels)
        for result in source.results
        if not result.is_still
    ]
    if not videos:
        raise InputError(f"{results_path} holds only results of images, which have no events.")
    if program == "boris":
        files = {"events.boris": format_boris_project(videos, labels)}
    elif program == "observer":
        files = {f"{video.stem}.txt": format_observer_log(video) for video in videos}
    else:
        files = {f"{v.stem}.csv": format_datavyu_sheet(v, labels) for v in videos}
    with write_directory(output_directory) as directory:
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text, "utf-8", newline="")
    return source.notices


def _read_events(result: StoredResult, path: Path, labels: Sequence[str]) -> VideoEvents:
    record = result.record
    rows = result.read_rows(list_label_columns(labels, record.columns))
    subjects = {face_id: f"face {face_id}" for face_id in np.unique(rows["face_id"].dropna())}
    if record.participant and (face_id := result.get_main_face_id(rows)) is not None:
        subjects[face_id] = record.participant
    events = find_events(rows, labels, record.made_from.shortest_event, record.columns)
    table = events[["label", "onset", "offset"]].round(3)
    table.insert(0, "subject", events["face_id"].map(subjects))
    numbers, frames, _ = extract_face_series(rows, None)
    frame_rate = np.ptp(numbers) / np.ptp(frames.starts) if len(numbers) > 1 else 25
    return VideoEvents(
        result.stem, path, list(subjects.values()), table, frames.ends[-1], frame_rate
    )


def _list_transitions(video: VideoEvents) -> list[tuple[float, str, str, str]]:
    """The time, subject, label and `start` or `stop` of each transition, sorted by time."""
    return sorted(
        (time, subject, label, kind)
        for subject, label, onset, offset in video.events.itertuples(index=False)
        for time, kind in ((onset, "start"), (offset, "stop"))
    )


def format_boris_project(videos: Sequence[VideoEvents], labels: Sequence[str]) -> str:
    """A project in format 7.0, with an observation for each video and a state for each label."""
    date = datetime.now().replace(microsecond=0).isoformat()
    subjects = sorted({subject for video in videos for subject in video.subjects})
    behavior = dict.fromkeys(("key", "description", "category", "excluded", "coding map"), "")
    behavior |= {"type": "State event"}
    project = {
        "project_format_version": "7.0",
        "project_name": "events",
        "project_date": date,
        "project_description": "Model-labelled events.",
        "time_format": "hh:mm:ss",
        "subjects_conf": {
            index: {"key": "", "name": name, "description": ""}
            for index, name in enumerate(subjects)
        },
        "behaviors_conf": {
            index: behavior | {"code": label, "modifiers": {}} for index, label in enumerate(labels)
        },
        "observations": {v.stem: _build_boris_observation(v, date) for v in videos},
        "behavioral_categories": [],
        "behaviors_coding_map": [],
        "independent_variables": {},
        "coding_map": {},
        "converters": {},
    }
    return json.dumps(project, indent=1)  # ASCII, since BORIS reads with the system's encoding


def _build_boris_observation(video: VideoEvents, date: str) -> dict[str, Any]:
    path = video.path.as_posix()
    media = {"length": video.duration, "fps": video.frame_rate, "hasVideo": True, "hasAudio": False}
    return {
        "type": "MEDIA",
        "date": date,
        "description": "",
        "file": {player: [path] * (player == "1") for player in BORIS_PLAYERS},
        "media_info": {key: {path: value} for key, value in media.items()} | {"offset": {"1": 0.0}},
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": {},
        "visualize_spectrogram": False,
        "visualize_waveform": False,
        "close_behaviors_between_videos": False,
        # A state's rows alternate between start and stop.
        "events": [[*transition[:3], "", MODEL_MARK] for transition in _list_transitions(video)],
    }


def format_observer_log(video: VideoEvents) -> str:
    """A log with the columns and event types of Noldus's manual scoring logs."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=";")
    writer.writerow(["Time", "Subject", "Behavior", "Event type"])
    for time, subject, label, kind in _list_transitions(video):
        writer.writerow(
            [f"{time:.3f}", escape_formula(subject), escape_formula(label), f"State {kind}"]
        )
    return text.getvalue()


def format_datavyu_sheet(video: VideoEvents, labels: Sequence[str]) -> str:
    """Datavyu's own CSV format, version 4, with a column for each label and face."""
    lines = ["#4"]
    for subject in video.subjects:
        for label in labels:
            name = label if len(video.subjects) == 1 else f"{label}_{subject}"
            # A column's name is a letter, then letters, digits and underscores.
            name = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W", "_", name, flags=re.ASCII))
            lines.append(f"{name} (MATRIX,true,)-code01|NOMINAL")
            events = video.events
            events = events[(events["subject"] == subject) & (events["label"] == label)]
            lines += [
                f"{_format_datavyu_time(onset)},{_format_datavyu_time(offset)},({MODEL_MARK})"
                for onset, offset in events[["onset", "offset"]].to_numpy()
            ]
    return "\n".join(lines) + "\n"


def _format_datavyu_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return "{:02d}:{:02d}:{:02d}:{:03d}".format(*divmod(minutes, 60), *divmod(milliseconds, 1000))
