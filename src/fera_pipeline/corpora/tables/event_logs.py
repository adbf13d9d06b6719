"""What event logs add to a table, as BORIS and The Observer export them."""

import re
from collections import defaultdict

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.headings import BEHAVIOR_HEADINGS, LIST_ROLES, parse_role
from fera_pipeline.corpora.codings.recordings import SUBJECT_HEADINGS, VIDEO_HEADINGS
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TextTable, normalize_heading
from fera_pipeline.corpora.tables.timing import Spans, Timing, parse_spans

MEDIA_HEADINGS = ("mediafilename", "mediafilepath", "mediafile")
OBSERVATION_HEADINGS = ("observationid", "observation", "observationname")
CODER_HEADINGS = (
    *(word + suffix for word in ("coder", "rater", "annotator") for suffix in ("", "id", "name")),
    *("observer", "codedby"),
)
SESSION_HEADINGS = (*OBSERVATION_HEADINGS, "eventlog", "eventlogfilename")
"""Two observations or event logs of one video are two codings of it."""
NO_SUBJECT = "no focal subject"

_STATUSES = {
    **dict.fromkeys(["start", "statestart", "onset", "begin", "on"], "start"),
    **dict.fromkeys(["stop", "statestop", "offset", "end", "off"], "stop"),
    **dict.fromkeys(["point", "statepoint", "pointevent", "apex", "peak"], "point"),
}
_STATUS_HEADINGS = ("status", "behaviortype", "eventtype")


def is_event_log(table: TextTable) -> bool:
    return table.find_column(*BEHAVIOR_HEADINGS) is not None


def is_modifier_heading(heading: str) -> bool:
    return bool(re.fullmatch(r"modifiers?\d*|side|laterality", normalize_heading(heading)))


def parse_event_spans(table: TextTable, timing: Timing) -> tuple[TextTable, Spans]:
    """The rows of a list of events and their spans. A STOP row is merged into its START row."""
    column = None if timing.end else _find_status_column(table)
    if column is None:
        return table, parse_spans(table, timing)
    statuses = table.parse_column(column, _parse_status, object)
    if timing.duration and "stop" not in statuses:  # The Observer's log, filtered to its starts
        return table, parse_spans(table, timing)
    spans = parse_spans(table, Timing(timing.start))
    end = spans.start.copy()
    for rows in _group_events(table, statuses):
        rows = rows[np.argsort(spans.start[rows], kind="stable")]
        starts, stops = (rows[statuses[rows] == status] for status in ("start", "stop"))
        _check_pairs(table, spans.start, starts, stops)
        end[starts] = spans.start[stops]
    is_kept = statuses != "stop"
    return table.select_rows(is_kept), Spans(spans.unit, spans.start[is_kept], end[is_kept], True)


def _parse_status(text: str) -> str:
    if normalize_heading(text) not in _STATUSES:
        raise ValueError(f"the status '{text}' is not START, STOP or POINT")
    return _STATUSES[normalize_heading(text)]


def _find_status_column(table: TextTable) -> int | None:
    """Detected from its values, since manually written logs use many headings."""
    for column, heading in enumerate(table.header):
        statuses = {_STATUSES.get(normalize_heading(text)) for text in set(table.cells[:, column])}
        is_status = normalize_heading(heading) in _STATUS_HEADINGS
        if statuses - {None} if is_status else "start" in statuses and None not in statuses:
            return column
    return None


def _group_events(table: TextTable, statuses: np.ndarray) -> list[np.ndarray]:
    """The row indices of each behavior of each video, subject and coder."""
    identifying = {*VIDEO_HEADINGS, *SUBJECT_HEADINGS, *CODER_HEADINGS, *SESSION_HEADINGS}
    identifying.update(MEDIA_HEADINGS)
    columns = [
        column
        for column, heading in enumerate(table.header)
        if normalize_heading(heading) in identifying
        or parse_role(heading) in LIST_ROLES
        or (is_modifier_heading(heading) and any(table.cells[statuses == "stop", column]))
    ]
    groups = defaultdict(list)
    for row, key in enumerate(table.cells[:, columns]):
        groups[tuple(text.strip().lower() for text in key)].append(row)
    return list(map(np.array, groups.values()))


def _check_pairs(
    table: TextTable, times: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> None:
    """Raise `InputError` unless `starts` and `stops`, row indices sorted by time, alternate."""
    for index in range(max(len(starts), len(stops))):
        start, next_start, stop = (
            times[rows[position]] if position < len(rows) else np.inf
            for rows, position in ((starts, index), (starts, index + 1), (stops, index))
        )
        if stop < start:
            row, reason = stops[index], "a STOP has no START"
        elif stop > next_start or stop == np.inf:
            row, reason = starts[index], "a START has no STOP"
        else:
            continue
        raise InputError(f"{table.path}, line {table.lines[row]}: {reason}. Add the missing row.")


def parse_time_offsets(table: TextTable) -> np.ndarray:
    """(rows,) the seconds that BORIS added to the player's times."""

    def parse_offset(text: str) -> float:
        return cells.parse_number(text or "0")

    if (column := table.find_column("timeoffsets")) is not None:
        return table.parse_column(
            column, cells.parse_number if any(table.cells[:, column]) else parse_offset
        )
    # Before version 8, the tabular export stated it above the header.
    texts = [
        row[1] for row in table.title_rows if row[1:] and normalize_heading(row[0]) == "timeoffsets"
    ]
    try:
        return np.full(len(table.lines), parse_offset(texts[0].strip() if texts else ""))
    except ValueError as error:
        raise InputError(f"{table.path}: the time offset {error}. Correct it.") from None


def parse_media_durations(table: TextTable) -> np.ndarray:
    """(rows,) the duration in seconds of the media that BORIS played, or 0.

    BORIS counts time on through an observation's videos, so a longer duration is an error.
    """

    def parse_duration(text: str) -> float:
        if not cells.is_missing(text) and not cells.is_number(text):
            raise ValueError(f"the observation has several videos, of durations {text}, not one")
        return float(np.nan_to_num(cells.parse_optional_number(text)))

    column = table.find_column("mediadurations", "totallength") if is_event_log(table) else None
    return (
        np.zeros(len(table.lines)) if column is None else table.parse_column(column, parse_duration)
    )
