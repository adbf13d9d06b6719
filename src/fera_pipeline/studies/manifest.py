"""A study's manifest: who is in which span of which video, and under which condition."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import check_subject_names
from fera_pipeline.corpora.tables.text_table import normalize_heading
from fera_pipeline.results.record import Source
from fera_pipeline.studies.design_tables import (
    FACE_ROLES,
    RECORDING_ROLES,
    SPAN_ROLES,
    StudyTable,
    describe_findings,
    find_similar_names,
)
from fera_pipeline.studies.video_index import VideoIndex

MAX_ROW_COUNT = 100_000
DEFAULT_SCENE = "all"
_ROLES = RECORDING_ROLES | SPAN_ROLES | FACE_ROLES
_ROLES |= {
    "end": SPAN_ROLES["end"][:-1],
    "offset": ("offset", "(?:stimulus|stim|sync|start)offset|stim(?:ulus)?(?:onset|start)"),
    "dyad": ("dyad(?:id|code|name|number|no)?", "(?:pair|couple)(?:id)?"),
    "role": ("role",),
}


class Scene(NamedTuple):
    """In seconds of the stimulus, without its end."""

    name: str
    start: float
    end: float


class Recording(NamedTuple):
    """A row of the manifest. Times are seconds of the video, and NaN where none is given.

    Attributes:
        main_face: a selection for `parse_main_face`, or empty for the video's main face.
        offset: when the stimulus, or a dyad's shared clock, starts.
        scene: this row's name as a scene, which applies if there is no scenes file.
        scenes: those of the scenes file that apply to it.
        carried: by heading, the cells of the manifest's other columns.
        listed_path: where the manifest puts the video, for results that do not record it.
    """

    source: Source
    participant: str
    condition: str = ""
    main_face: str = ""
    offset: float = math.nan
    start: float = math.nan
    end: float = math.nan
    dyad: str = ""
    role: str = ""
    scene: str = DEFAULT_SCENE
    scenes: tuple[Scene, ...] = ()
    carried: Mapping[str, str] = {}
    listed_path: Path | None = None

    @property
    def origin(self) -> float:
        """The video's time at second 0 of the scenes and the time course."""
        times = (self.offset, self.start) if self.scenes else (self.start, self.offset)
        return next((time for time in times if not math.isnan(time)), 0.0)


def open_manifest(path: Path, has_scenes: bool) -> StudyTable:
    roles = _ROLES if has_scenes else _ROLES | {"scene": ("scene(?:name)?",)}
    table = StudyTable(path, roles, [["video"], ["participant"]])
    if len(table.lines) > MAX_ROW_COUNT:
        raise InputError(f"{path}: more than {MAX_ROW_COUNT:,} rows. Split the study.")
    headings = [normalize_heading(heading) for heading in table.sheet.header]
    has_onset = any(heading.startswith("onset") for heading in headings)
    if has_onset and "offset" in table.columns and not table.columns.keys() & {"end", "duration"}:
        raise InputError(
            f"{path}: in a manifest, offset is the time at which the stimulus starts. Head a "
            "trial's onset and offset as start and end."
        )
    for column, heading in enumerate(table.sheet.header):
        is_unread = "offset" in headings[column] and "offset" not in table.columns
        if is_unread and any(table.get_cells(column)):
            raise InputError(
                f"{path}: '{heading}' is not read. Give the offsets in seconds under the heading "
                "offset, or rename the column."
            )
    return table


def read_recordings(
    table: StudyTable, videos: Sequence[Source], notices: list[str]
) -> list[Recording]:
    names, participants = table.read_names("video"), table.read_names("participant")
    conditions, dyads, roles, scenes = (
        table.read_names(role, is_required=False) for role in ("condition", "dyad", "role", "scene")
    )
    check_subject_names(participants, table.path)
    scenes = [
        scene or name or DEFAULT_SCENE for scene, name in zip(scenes, conditions, strict=True)
    ]
    times = table.read_seconds("offset"), *table.read_spans("row", is_required=False)
    rows = zip(
        participants, conditions, table.read_faces(), *times, dyads, roles, scenes, strict=True
    )
    carried = _read_carried_columns(table)
    index, by_line, unknown_rows = VideoIndex(videos, table.path), {}, []
    for position, (line, name, row) in enumerate(zip(table.lines, names, rows, strict=True)):
        if video := index.find_video(name, line):
            cells = {heading: column[position] for heading, column in carried.items()}
            path = index.resolve_path(name)
            by_line[line] = Recording(video, *row)._replace(carried=cells, listed_path=path)
        else:
            unknown_rows.append(f"{name} (line {line}, {row[0]})")
    if not by_line:
        raise InputError(
            f"{table.path} names none of the videos. List them as the directory has them."
        )
    _check_overlaps(table.path, by_line)
    _check_dyads(table.path, list(by_line.values()))
    listed = {recording.source for recording in by_line.values()}
    findings = {
        "these rows name none of the videos, and are left out": unknown_rows,
        "these videos have no row, and are in no summary": [
            video.title for video in videos if video not in listed
        ],
        "these rows have no condition, and form a group of their own": [
            f"line {line}" for line, row in by_line.items() if not row.condition
        ]
        * any(conditions),
        "these similar names count as different conditions": find_similar_names(conditions),
    }
    notices += table.describe_unused("only copied to the tables")
    notices += describe_findings(table.path, findings)
    return list(by_line.values())


def _read_carried_columns(table: StudyTable) -> dict[str, list[str]]:
    """Return the unread columns by a unique heading, with decimal commas as points."""
    columns: dict[str, list[str]] = {}
    for column in table.find_unused_columns():
        heading, cells = table.sheet.header[column].strip(), table.get_cells(column)
        if all(re.fullmatch(r"(-?\d+(,(\d{1,2}|\d{4,}))?)?", text) for text in cells):
            cells = [text.replace(",", ".") for text in cells]
        columns[heading if heading and heading not in columns else f"column_{column + 1}"] = cells
    return columns


def _check_overlaps(path: Path, by_line: Mapping[int, Recording]) -> None:
    """Refuse a repeated row, and rows that make one face two participants at the same time."""
    lines_by_face = defaultdict(list)
    for line, row in by_line.items():
        lines_by_face[row.source, row.main_face].append(line)
    for lines in lines_by_face.values():
        for pair in combinations(lines, 2):
            first, second = (by_line[line] for line in pair)
            if first.end <= second.start or second.end <= first.start:
                continue
            times = [(row.start, row.end, row.offset) for row in (first, second)]
            has_same_times = np.array_equal(times[0], times[1], equal_nan=True)
            if first.participant != second.participant or has_same_times:
                raise InputError(
                    f"{path}, line {pair[1]}: {first.source.title} is listed twice, as on line "
                    f"{pair[0]}. Keep one row, or give each its own start and end, or face_id."
                )


def _check_dyads(path: Path, recordings: Sequence[Recording]) -> None:
    members = defaultdict(set)
    for recording in recordings:
        members[recording.dyad].add(recording.participant)
    for dyad, names in members.items():
        if dyad and len(names) > 2:
            raise InputError(
                f"{path}: the dyad {dyad} has {len(names)} participants: "
                f"{', '.join(sorted(names))}. Give each pair its own name."
            )
