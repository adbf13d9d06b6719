"""A scenes file: named spans of the stimulus, and the recordings that each applies to."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.results.record import Source
from fera_pipeline.studies.design_tables import (
    RECORDING_ROLES,
    SPAN_ROLES,
    StudyTable,
    describe_findings,
    find_similar_names,
)
from fera_pipeline.studies.manifest import Recording, Scene
from fera_pipeline.studies.video_index import VideoIndex

MAX_SCENE_COUNT = 10_000
ALL_RECORDINGS = ("all", "*")
_NAME_ROLES = {"name": ("scene(?:name)?", "name", "label", "event|segment|phase|stimulus")}


def open_scenes(path: Path) -> StudyTable:
    roles = _NAME_ROLES | SPAN_ROLES | RECORDING_ROLES
    return StudyTable(path, roles, [["name"], ["start"], ["end", "duration"]])


def _select_recordings(
    table: StudyTable, videos: Sequence[Source], recordings: Sequence[Recording]
) -> list[set[int]]:
    """Return, for each row, the indices of the recordings that it applies to."""
    index = VideoIndex(videos, table.path)
    for column in table.find_unused_columns():  # file names under any heading
        if column not in table.columns.values() and any(
            video.path.suffix.lower() == PurePosixPath(text).suffix.lower()
            for text in set(table.get_cells(column))
            for video in index.find_videos(text)
        ):
            table.columns.setdefault("video", column)
    selections = [set(range(len(recordings)))] * len(table.lines)
    for role in ("video", "participant", "condition"):
        if role not in table.columns:
            continue
        names, has_match = table.read_names(role, is_required=False), False
        if not any(names):
            continue
        by_key: dict[object, set[int]] = defaultdict(set)
        for position, recording in enumerate(recordings):
            key = recording.source if role == "video" else fold_name(getattr(recording, role))
            by_key[key].add(position)
        for row, (line, name) in enumerate(zip(table.lines, names, strict=True)):
            if not name:  # it may stand for every recording, or for the cell above
                raise InputError(
                    f"{table.path}, line {line}: the cell under '{table.get_heading(role)}' is "
                    f"empty. Name a {role}, or write all."
                )
            matches = by_key[index.find_video(name, line) if role == "video" else fold_name(name)]
            if matches or name.lower() not in ALL_RECORDINGS:
                selections[row] = selections[row] & matches
            has_match |= bool(matches) or name.lower() in ALL_RECORDINGS
        if not has_match:
            raise InputError(
                f"{table.path}: '{table.get_heading(role)}' names no {role} of this run, as with "
                f"{names[0]}. Correct it{' or --manifest' * (role != 'video')}; if the column "
                "describes the stimulus, give it another heading, such as notes."
            )
    return selections


def assign_scenes(
    table: StudyTable, videos: Sequence[Source], recordings: Sequence[Recording], notices: list[str]
) -> list[Recording]:
    """Return `recordings`, each with the scenes of `table` that apply to it."""
    if len(table.lines) > MAX_SCENE_COUNT:
        raise InputError(f"{table.path}: more than {MAX_SCENE_COUNT:,} scenes. Split the file.")
    scenes = list(map(Scene, table.read_names("name"), *table.read_spans("scene"), strict=True))
    selections = _select_recordings(table, videos, recordings)
    row_lists = [
        tuple(row for row, selection in enumerate(selections) if index in selection)
        for index in range(len(recordings))
    ]
    for rows in set(row_lists):
        last_rows: dict[str, int] = {}
        for row in sorted(rows, key=lambda row: scenes[row].start):
            name, start, _ = scenes[row]
            if name in last_rows and start < scenes[last_rows[name]].end - 1e-6:
                raise InputError(
                    f"{table.path}, lines {table.lines[last_rows[name]]} and {table.lines[row]}: "
                    f"two spans of '{name}' overlap. Remove one; if they are for different "
                    "recordings, say which in a column headed video, participant or condition."
                )
            last_rows[name] = row
    if not any(selections):
        raise InputError(f"{table.path}: no row applies to any of the videos. Correct the names.")
    findings: Mapping[str, Sequence[object]] = {
        "these rows apply to none of the videos": [
            f"line {line}"
            for line, selection in zip(table.lines, selections, strict=True)
            if not selection
        ],
        "these videos have no scene, and are in no summary": [
            r.source.title for r, rows in zip(recordings, row_lists, strict=True) if not rows
        ],
        "these similar names count as different scenes": find_similar_names(
            [s.name for s in scenes]
        ),
    }
    notices += table.describe_unused() + describe_findings(table.path, findings)
    return [
        recording._replace(scenes=tuple(scenes[row] for row in rows))
        for recording, rows in zip(recordings, row_lists, strict=True)
    ]
