"""ELAN's `.eaf` files and its two text exports, as annotations with times in seconds."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora import review
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import (
    TableLayout,
    TextTable,
    normalize_heading,
    read_table,
    translate_read_errors,
)
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

MAX_EAF_MEGABYTES = 64

_TIME = re.compile(r"\d[\d:.,]*")
_ROUNDING_TOLERANCE = 0.0015
_NO_TIMES_MESSAGE = (
    "cannot tell the begin and end times. Export it with begin time, end time and duration, or "
    "use the .eaf file."
)


class Annotation(NamedTuple):
    """Where not `timed`, it lies somewhere between `start` and `end`."""

    tier: str
    start: float
    end: float
    text: str
    timed: bool = True


class Tier(NamedTuple):
    participant: str = ""
    annotator: str = ""
    parent: str = ""


class LinkedVideo(NamedTuple):
    """The relative and the absolute URL, and the video's time in seconds at ELAN's time 0."""

    urls: list[str]
    time_origin: float


@dataclass(frozen=True)
class Document:
    """`notices` say what had to be assumed in reading it."""

    annotations: list[Annotation]
    tiers: dict[str, Tier]
    videos: Sequence[LinkedVideo] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    notices: Sequence[str] = ()


def _group_time_columns(header: list[str]) -> dict[str, list[int]]:
    """The leading columns such as `Begin Time - msec`, in any language, by their first part."""
    groups = defaultdict(list)
    for column, heading in enumerate(header):
        if " - " not in heading or headings.resembles_label(heading):
            break
        groups[normalize_heading(heading.partition(" - ")[0])].append(column)
    return groups


def is_export_header(row: list[str]) -> bool:
    return len(_group_time_columns(row)) > 1


def _is_annotation(row: list[str]) -> bool:
    times = [cell for cell in row[1:-1] if _TIME.fullmatch(cell)]
    return len(times) > 1 and bool(row[0]) and not row[0].startswith("#")


EXPORT = TableLayout(
    "a tier with begin and end times, as ELAN exports them",
    lambda row: is_export_header(row) or _is_annotation(row),
    _is_annotation,
)


def read_eaf(path: Path) -> Document:
    with translate_read_errors(path, MAX_EAF_MEGABYTES):
        try:
            return _parse_document(ElementTree.parse(path).getroot())
        except (KeyError, ValueError, LookupError) as error:
            raise InputError(f"{path}: not a whole ELAN file ({error}). Save it again.") from None


def _parse_document(root: ElementTree.Element) -> Document:
    if root.find("HEADER[@TIME_UNITS][@TIME_UNITS!='milliseconds']") is not None:
        raise ValueError("its times are not in milliseconds")
    slot_times = {
        slot.attrib["TIME_SLOT_ID"]: cells.parse_optional_number(slot.get("TIME_VALUE", "")) / 1000
        for slot in root.iter("TIME_SLOT")
    }
    # Slots are listed in order, so one without a time lies between its neighbours.
    times = pd.Series(slot_times, dtype=float)
    earliest = times.ffill().fillna(0).to_dict()
    latest = times.bfill().ffill().fillna(0).to_dict()
    spans = {}
    for mark in root.iter("ALIGNABLE_ANNOTATION"):
        begin, end = mark.attrib["TIME_SLOT_REF1"], mark.attrib["TIME_SLOT_REF2"]
        timed = not np.isnan(slot_times[begin] + slot_times[end])
        spans[mark.attrib["ANNOTATION_ID"]] = (earliest[begin], latest[end], timed)
    tiers = {tier.attrib["TIER_ID"]: tier for tier in root.iter("TIER")}
    links = {
        mark.attrib["ANNOTATION_ID"]: mark.attrib["ANNOTATION_REF"]
        for mark in root.iter("REF_ANNOTATION")
    }
    annotations = []
    for name, tier in tiers.items():
        for mark in tier.iterfind("ANNOTATION/*"):
            target = mark.attrib["ANNOTATION_ID"]
            for _ in range(min(len(tiers), 20)):  # a reference may point to another reference
                target = links.get(target, target)
            start, stop, timed = spans[target]
            text = mark.findtext("ANNOTATION_VALUE", "").strip()
            annotations.append(Annotation(name, start, stop, text, timed))
    videos = []
    for media in root.iter("MEDIA_DESCRIPTOR"):
        urls = [url for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := media.get(key))]
        if any(re.search(f"(?i){VIDEO_SUFFIX_PATTERN}$", url) for url in urls):
            videos.append(
                LinkedVideo(urls, cells.parse_number(media.get("TIME_ORIGIN", "0")) / 1000)
            )
    return Document(
        annotations,
        {
            name: Tier(
                tier.get("PARTICIPANT", "").strip(),
                tier.get("ANNOTATOR", "").strip(),
                tier.get("PARENT_REF", ""),
            )
            for name, tier in tiers.items()
        },
        videos,
        {item.get("NAME", ""): item.text or "" for item in root.iterfind("HEADER/PROPERTY")},
    )


def read_export(path: Path) -> Document:
    table = read_table(path, EXPORT)
    if any(cell.lower().endswith(".eaf") for cell in table.cells[0]):
        raise InputError(f"{path}: exports several files at once. Use the .eaf files themselves.")
    return (
        _parse_wide_export(table) if is_export_header(table.header) else _parse_long_export(table)
    )


def _parse_wide_export(table: TextTable) -> Document:
    """The export with a header and a column for each tier."""
    groups = _group_time_columns(table.header)
    times = {name: _parse_time_columns(table, columns) for name, columns in groups.items()}
    notices = []
    if {"begintime", "endtime"} <= times.keys():
        start, end = times["begintime"], times["endtime"]
    else:
        start, end, *durations = times.values()
        is_translated = not times.keys() & {"begintime", "endtime", "duration"}
        durations_match = all(
            np.allclose(end - start, expected, atol=_ROUNDING_TOLERANCE) for expected in durations
        )
        if not is_translated or not durations_match or (end <= start).any():
            raise InputError(f"{table.path}: {_NO_TIMES_MESSAGE}")
        first, second = (table.header[columns[0]] for columns in list(groups.values())[:2])
        notices.append(f"'{first}' and '{second}' are read as the begin and end times.")
    columns = range(sum(map(len, groups.values())), len(table.header))
    annotations = [
        Annotation(table.header[column], begin, stop, text.strip())
        for column in columns
        for begin, stop, text in zip(start, end, table.cells[:, column], strict=True)
        if text.strip()
    ]
    has_value = np.array([bool("".join(row).strip()) for row in table.cells[:, columns]])
    if not has_value.all():
        raise InputError(
            f"{table.path}, line {table.lines[~has_value][0]}: an annotation has no value, so "
            "this export does not show its tier. Use the .eaf file."
        )
    tiers = {table.header[column]: Tier() for column in columns if table.header[column]}
    return Document(annotations, tiers, notices=notices)


def _parse_time_columns(table: TextTable, columns: list[int]) -> np.ndarray:
    """(rows,) seconds, from the first of `columns` that holds a time."""
    for column in columns:
        unit = normalize_heading(table.header[column].partition(" - ")[2])
        if re.search("pal|ntsc|sample|frame", unit):
            continue
        if unit in ("ssmsec", "hhmmssms"):
            return table.parse_column(column, cells.parse_seconds)
        # A translated unit is told from the values: ELAN writes seconds with decimals.
        is_whole = all(text.strip().isdecimal() for text in table.cells[:, column])
        is_milliseconds = unit == "msec" or (is_whole and "." not in table.header[column])
        return table.parse_column(
            column, cells.parse_milliseconds if is_milliseconds else cells.parse_seconds
        )
    raise InputError(f"{table.path}: has no times in seconds or milliseconds. Export it with them.")


def _parse_long_export(table: TextTable) -> Document:
    """The export without a header: tier, perhaps participant, the chosen times, then the value."""
    times = {}
    for column in range(1, min(len(table.header) - 1, 16)):
        with suppress(InputError):
            times[column] = table.parse_column(column, cells.parse_seconds)
    begin, end = _find_time_columns(table, times)
    start, stop = times[begin], times[end]
    if not re.search("[:.,]", "".join(table.cells[:, [begin, end]].flat)) and stop.max() >= 100:
        start, stop = start / 1000, stop / 1000  # ELAN writes seconds with decimals
    spans = [times[begin], times[end], times[end] - times[begin]]
    time_columns = [column for column, values in times.items() if _is_any_of(values, spans)]
    value_column = max(time_columns) + 1
    tiers, texts = (table.parse_column(column, str, object) for column in (0, value_column))
    notices = [
        f"column {column + 1}, after the annotation's value, is not read."
        for column in range(value_column + 1, len(table.header))
        if any(table.cells[:, column])
    ]
    if any(not row[0].startswith("#") for row in table.title_rows):
        notices.append(f"the lines before line {table.lines[0]} are not read.")
    # The participant and the annotator are optional columns between the tier and the times.
    details = [list(map(str.strip, row)) for row in table.cells[:, 1 : min(*time_columns, 3)]]
    return Document(
        list(map(Annotation, tiers, start, stop, texts, strict=True)),
        {
            tier: Tier(annotator=review.MODEL_ANNOTATOR)
            if review.MODEL_ANNOTATOR in row
            else Tier(*row)
            for tier, row in zip(tiers, details, strict=True)
        },
        notices=notices,
    )


def _is_any_of(values: np.ndarray, times: list[np.ndarray]) -> bool:
    """Whether `values` are one of `times`, in the same unit or 1000 times larger or smaller."""
    return any(
        np.allclose(values * scale, expected, atol=_ROUNDING_TOLERANCE * max(scale, 1))
        for expected in times
        for scale in (1, 1000, 0.001)
    )


def _find_time_columns(table: TextTable, times: dict[int, np.ndarray]) -> tuple[int, int]:
    """The exporter chooses the columns: the duration, where there is one, tells which is which."""
    for begin, end, duration in combinations(times, 3):
        lengths = times[end] - times[begin]
        if lengths.any() and np.allclose(lengths, times[duration], atol=_ROUNDING_TOLERANCE):
            return begin, end
    pair = [column for column in times if ":" in table.cells[0, column]] or list(times)
    if len(pair) != 2 or (times[pair[1]] < times[pair[0]]).any():
        raise InputError(f"{table.path}: {_NO_TIMES_MESSAGE}")
    return pair[0], pair[1]
