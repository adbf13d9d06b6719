"""The columns of a study's tables: which heading has which role, and in which unit."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.text import join_names
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, normalize_heading, read_table
from fera_pipeline.vision.main_face import parse_main_face

MAX_SECONDS = 24 * 3600
TIME_ROLES = ("start", "end", "duration", "offset")
# Seconds per unit, in order of preference. Frames cannot be converted: videos' rates differ.
_UNITS = {
    "|s|secs?|seconds?|(?:hh?)?mm?ss?(?:ms|m+|f+|s+)?|min(?:ute)?s?sec(?:ond)?s?": 1.0,
    "msecs?|millis|milliseconds?": 0.001,
    "mins?|minutes?": 60.0,
    "frames?|framenumber|frameno": None,
}
_GROUPED = re.compile(r"[^\d.,]?[1-9]\d{0,2}[.,]\d{3}")
_MISSING_NAMES = ("", "n/a", "#n/a", "nan", "null", "?", "-")
# A role's regular expressions for `normalize_heading` headings, in order of preference.
Roles = Mapping[str, Sequence[str]]
RECORDING_ROLES = {
    "video": (
        "video(?:file)?(?:name|path|id)?",
        "(?:media)?file(?:name|path)?",
        "recording",
        "clip|path",
    ),
    "participant": ("(?:subject|participant)(?:id|code|name|number|no)?", "person|subj|pid"),
    "condition": ("condition(?:name)?|cond", "group", "treatment(?:group)?", "arm"),
}
SPAN_ROLES = {
    "start": ("(?:scene|trial)?start", "begin", "onset"),
    "end": ("(?:scene|trial)?end", "stop", "offset"),
    "duration": ("duration",),
}
FACE_ROLES = {"face_id": ("faceid|mainface(?:id)?",)}


def find_similar_names(names: Sequence[str]) -> list[str]:
    """Return the groups of names that differ only in punctuation or zeros, as P1 and P_01 do."""
    groups = defaultdict(list)
    for name in filter(None, dict.fromkeys(names)):
        groups[
            re.sub(r"(?<!\d)0+(?=\d)", "", normalize_heading(re.sub(r"[.,]0+$", "", name)))
        ].append(name)
    return [" and ".join(group) for group in groups.values() if len(group) > 1]


def describe_findings(path: Path, findings: Mapping[str, Sequence[object]]) -> list[str]:
    return [
        f"{path.name}: {text}: {join_names(names)}." for text, names in findings.items() if names
    ]


def _match_heading(heading: str, role: str, roles: Roles) -> tuple[int, int, float | None] | None:
    """Return the ranks of the matching pattern and unit, and the unit in seconds."""
    # Without its colon, the format m:s would be read as milliseconds.
    text = re.sub("ms$", "msec" if ":" not in heading else "ms", normalize_heading(heading))
    for pattern_rank, pattern in enumerate(roles[role]):
        if role not in TIME_ROLES:
            if re.fullmatch(pattern, normalize_heading(heading)):
                return pattern_rank, 0, None
            continue
        for unit_rank, (unit, seconds) in enumerate(_UNITS.items()):
            if re.fullmatch(f"(?:time)?(?:{pattern})(?:time)?(?:in)?(?:{unit})", text):
                return pattern_rank, unit_rank, seconds
    return None


class StudyTable:
    """A table whose columns are looked up by role. It tracks the columns that were read.

    Args:
        required: groups of roles, of each of which the header must have one.
    """

    def __init__(self, path: Path, roles: Roles, required: Sequence[Sequence[str]]) -> None:
        def is_header(row: list[str]) -> bool:
            return all(
                any(_match_heading(cell, role, roles) for role in group for cell in row)
                for group in required
            )

        *first_roles, last_role = (group[0] for group in required)
        expected = f"the headings {', '.join(first_roles)} and {last_role}"
        self.sheet = read_table(path, TableLayout(expected, is_header, max_megabytes=16))
        self.path, self.lines, self._roles = path, self.sheet.lines.tolist(), roles
        self._used_columns: set[int] = set()
        self.columns = {
            role: column for role in roles if (column := self._find_column(role)) is not None
        }

    def _find_column(self, role: str) -> int | None:
        header = self.sheet.header
        ranked = sorted(
            (match[:2], column)
            for column, heading in enumerate(header)
            if (match := _match_heading(heading, role, self._roles))
        )
        if len(ranked) > 1 and ranked[0][0] == ranked[1][0]:
            raise InputError(
                f"{self.path}: both '{header[ranked[0][1]]}' and '{header[ranked[1][1]]}' could be "
                f"the column {role}. Keep one, or rename the other."
            )
        return ranked[0][1] if ranked else None

    def get_heading(self, role: str) -> str:
        return self.sheet.header[self.columns[role]]

    def read_column[Value](self, role: str, parse: Callable[[str], Value]) -> list[Value]:
        """Parse each cell of the role's column, which counts as empty if it is missing."""
        if role not in self.columns:
            return [parse("")] * len(self.lines)
        self._used_columns.add(self.columns[role])
        return self.sheet.parse_column(self.columns[role], parse, object).tolist()

    def read_names(self, role: str, is_required: bool = True) -> list[str]:
        """Read names. Those that differ only in letter case or spacing get their first spelling."""
        spellings: dict[str, str] = {}

        def parse_name(text: str) -> str:
            name = " ".join(text.split())
            name = name.removesuffix(".") if role in ("name", "scene", "condition") else name
            if name.lower() not in _MISSING_NAMES and (is_required or name != "NA"):
                return spellings.setdefault(fold_name(name), name)
            if is_required:
                raise ValueError(f"the cell under '{self.get_heading(role)}' has no name")
            return ""

        return self.read_column(role, parse_name)

    def read_seconds(self, role: str, is_required: bool = True) -> list[float]:
        """Convert times from the heading's unit to seconds. Only offsets may be negative.

        Unless `is_required`, an empty cell is NaN. So is each cell of a missing column.
        """
        if role not in self.columns:
            return [np.nan] * len(self.lines)
        heading = self.get_heading(role)
        match = _match_heading(heading, role, self._roles)
        if not match or match[2] is None:
            raise InputError(f"{self.path}: '{heading}' is in frames. Give the times in seconds.")
        self._used_columns.add(self.columns[role])
        self._check_separators(role)
        parse = partial(_parse_time, heading, match[2], role == "offset")
        return self.read_column(role, lambda text: parse(text) if text or is_required else np.nan)

    def read_spans(self, noun: str, is_required: bool = True) -> tuple[list[float], list[float]]:
        """Return the starts and the ends, which may be given as durations."""
        starts, ends = (self.read_seconds(role, is_required) for role in ("start", "end"))
        if "start" in self.columns and "end" not in self.columns:
            ends = np.add(starts, self.read_seconds("duration", is_required)).tolist()
        for column in self.find_unused_columns():
            units = set(map(normalize_heading, self.get_cells(column))) - {
                "",
                "s",
                "sec",
                "second",
                "seconds",
            }
            is_unit = re.fullmatch("(?:time)?units?", normalize_heading(self.sheet.header[column]))
            if units and is_unit and "start" in self.columns:
                raise InputError(
                    f"{self.path}: a column of units is not read. Give the times in seconds, or "
                    "put the unit in their headings, as in 'start (ms)'."
                )
        for line, start, end in zip(self.lines, starts, ends, strict=True):
            if end <= np.nan_to_num(start):
                raise InputError(
                    f"{self.path}, line {line}: the {noun} does not end after its start. Fix it."
                )
        return starts, ends

    @property
    def may_be_hours(self) -> bool:
        """Whether every time is h:mm:00, which is how a spreadsheet saves a typed mm:ss."""
        columns = [self.columns[role] for role in self.columns.keys() & SPAN_ROLES.keys()]
        texts = [text for column in columns for text in self.get_cells(column) if text]
        return bool(texts) and all(re.fullmatch(r"0|\d+:\d\d:00", text) for text in texts)

    def read_faces(self) -> list[str]:
        """Return each row's selection for `parse_main_face`, or an empty string."""
        return self.read_column(
            "face_id", lambda text: text and parse_main_face(re.sub(r"[.,]0$", "", text))
        )

    def _check_separators(self, role: str) -> None:
        """Refuse 1,250 unless other times have a decimal comma, and 1.250 if they have."""
        columns = (self.columns[name] for name in TIME_ROLES if name in self.columns)
        texts = (text for column in columns for text in self.get_cells(column))
        has_decimal_comma = any("," in text and not _GROUPED.fullmatch(text) for text in texts)
        for line, text in zip(self.lines, self.get_cells(self.columns[role]), strict=True):
            if _GROUPED.fullmatch(text) and ("," in text) != has_decimal_comma:
                raise InputError(
                    f"{self.path}, line {line}: '{text}' may have a thousands separator. Remove "
                    "it, or if it is a decimal mark, add a 0 at the end."
                )

    def get_cells(self, column: int) -> list[str]:
        return [text.strip() for text in self.sheet.cells[:, column]]

    def find_unused_columns(self) -> list[int]:
        """Return the columns that hold any text and have not been read."""
        columns = np.setdiff1d(range(len(self.sheet.header)), list(self._used_columns)).tolist()
        return [column for column in columns if any(self.get_cells(column))]

    def describe_unused(self, outcome: str = "not used") -> list[str]:
        """Return notices on the rows that were not read, and on such columns' `outcome`."""
        header, notices = self.sheet.header, []
        if columns := self.find_unused_columns():
            names = [f"'{header[i]}'" if header[i] else f"column {i + 1}" for i in columns]
            notices.append(
                f"{self.path.name}: these columns are {outcome}: {join_names(names)}. The headings "
                f"that are read are {', '.join(self._roles)}."
            )
        texts = (" ".join(filter(None, row)).strip() for row in self.sheet.title_rows)
        if titles := [text for text in texts if not text.startswith("sep=")]:
            notices.append(
                f"{self.path.name}: the text above the header is not used: {join_names(titles)}."
            )
        if lines := [f"line {line}" for line in self.sheet.skipped_lines]:
            notices.append(
                f"{self.path.name}: these rows are skipped as comments or totals: "
                f"{join_names(lines)}."
            )
        if worksheets := list(self.sheet.skipped_worksheets):
            notices.append(
                f"{self.path.name}: these worksheets are not used: {join_names(worksheets)}."
            )
        return notices


def _parse_time(heading: str, unit_seconds: float, is_signed: bool, text: str) -> float:
    if not text:
        raise ValueError(f"the cell under '{heading}' has no time")
    if is_signed and text.startswith(("-", "\N{MINUS SIGN}", "\N{EN DASH}")):
        return -_parse_time(heading, unit_seconds, False, text[1:].strip())
    if ":" in heading and re.fullmatch(r"\d+[.,]\d\d", text):
        raise ValueError(f"'{text}' under '{heading}' may be minutes and seconds; write a colon")
    if unit_seconds < 1:
        seconds = cells.parse_milliseconds(text)
    else:
        seconds = cells.parse_seconds(text) * (1 if ":" in text else unit_seconds)
    if seconds > MAX_SECONDS:
        raise ValueError(f"{text} is past the limit of 24 hours; times are read as seconds")
    return round(seconds, 9)
