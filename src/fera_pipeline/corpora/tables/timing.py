"""The columns of a table that give each row's frame, time or span."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.statements import Unit
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TextTable, normalize_heading

type _Role = Literal["point", "start", "end", "duration"]

_ROLE_WORDS: dict[_Role, str] = {
    "point": "time timestamp timerelative relativetime",
    "start": "onset start begin",
    "end": "offset end stop",
    "duration": "duration dur",
}
# `sf` and `hmsf` are The Observer's. A stated unit comes first, so it is preferred: BORIS has
# `Start (s)` beside any variable that the user named `Start time`.
_UNIT_WORDS = {
    "seconds": "s sec secs seconds inseconds sf hmsf",
    "milliseconds": "ms msec millis milliseconds inms",
    "frames": "frame frames frameno framenumber",
    "": "",
}
_PARSERS: dict[str, Callable[[str], float]] = {
    "": cells.parse_seconds,
    "seconds": cells.parse_seconds,
    "milliseconds": cells.parse_milliseconds,
    "frames": cells.parse_frame_number,
}


def _list_headings() -> dict[str, tuple[_Role, str]]:
    """Each heading's role and unit, in order of preference."""
    headings: dict[str, tuple[_Role, str]] = {"seconds": ("point", "seconds")}
    for suffix in ("", "number", "num", "no", "nr", "index", "idx", "id"):
        headings[f"frame{suffix}"] = ("point", "frames")
    for unit, suffixes in _UNIT_WORDS.items():
        for role, words in _ROLE_WORDS.items():
            for word in words.split():
                # `Time offset` is a shift of all times.
                stems = [word, f"{word}time", *[f"time{word}"] * (word != "offset")]
                for suffix in suffixes.split() or [""]:
                    headings |= {stem + suffix: (role, unit) for stem in stems}
                if unit == "frames" and role != "point":
                    headings[f"frame{word}"] = (role, unit)
    return headings


_HEADINGS = _list_headings()
_RANKS = {heading: rank for rank, heading in enumerate(_HEADINGS)}


class Timing(NamedTuple):
    """The normalised headings of a row's start and of its end or duration."""

    start: str
    end: str | None = None
    duration: str | None = None


class Spans(NamedTuple):
    """(rows,) `start` and `end` in `unit`. They are equal unless `has_spans`."""

    unit: Unit
    start: np.ndarray
    end: np.ndarray
    has_spans: bool


def is_span_heading(heading: str) -> bool:
    return _HEADINGS.get(normalize_heading(heading), ("point",))[0] != "point"


def is_timing_heading(heading: str) -> bool:
    return normalize_heading(heading) in _HEADINGS


def find_timing(header: Sequence[str]) -> Timing | None:
    """The columns that time a row, or None if `header` has none. Frames come before times."""
    in_frames: dict[_Role, str] = {}
    in_time: dict[_Role, str] = {}
    for heading in sorted(
        _HEADINGS.keys() & set(map(normalize_heading, header)), key=_RANKS.__getitem__
    ):
        role, unit = _HEADINGS[heading]
        (in_frames if unit == "frames" else in_time).setdefault(role, heading)
    if "point" in in_frames and "start" in in_frames:
        return Timing(in_frames["point"])
    for headings in (in_frames, in_time):
        start = headings.get("start") or headings.get("point")
        if start and "end" in headings and ("start" in headings or headings["end"] != "offset"):
            return Timing(start, end=headings["end"])
        if start and "duration" in headings:
            return Timing(start, duration=headings["duration"])
        if "point" in headings and (headings is in_time or "duration" not in in_time):
            return Timing(headings["point"])
    start = in_frames.get("start") or in_frames.get("point")
    duration = in_time.get("duration") or in_frames.get("duration")
    start = start or in_time.get("start") or in_time.get("point")
    return Timing(start, duration=duration) if start and duration else None


def parse_stated_times(table: TextTable) -> np.ndarray | None:
    """(rows,) seconds from a column of times beside the frames, or None if there is none."""
    for column, heading in enumerate(table.header):
        role, unit = _HEADINGS.get(normalize_heading(heading), (None, ""))
        if role == "point" and unit != "frames":
            with suppress(InputError):  # such as the time of day
                return replace(table, used_columns=set()).parse_column(column, _PARSERS[unit])
    return None


def parse_spans(table: TextTable, timing: Timing) -> Spans:
    def parse_column(heading: str, parse: Callable[[str], float]) -> np.ndarray:
        column = table.find_column(heading)
        assert column is not None
        return table.parse_column(column, parse)

    start_unit = _HEADINGS[timing.start][1]
    unit: Unit = "frames" if start_unit == "frames" else "seconds"
    start = parse_column(timing.start, _PARSERS[start_unit])
    if timing.end:
        end = parse_column(timing.end, _PARSERS[_HEADINGS[timing.end][1] or start_unit])
        return Spans(unit, start, end, True)
    if not timing.duration:
        return Spans(unit, start, start, False)
    duration_unit = _HEADINGS[timing.duration][1]
    if (duration_unit == "frames") != (unit == "frames"):
        raise InputError(
            f"{table.path}: the columns {timing.start} and {timing.duration} may differ in unit. "
            "Head them frame and duration_frames, or time and duration. If the duration is not "
            "the row's, head it comment."
        )
    parse = _PARSERS[duration_unit or start_unit]
    duration = parse_column(
        timing.duration, lambda text: 0 if cells.is_missing(text) else parse(text)
    )
    return Spans(unit, start, start + np.maximum(duration - (unit == "frames"), 0), True)
