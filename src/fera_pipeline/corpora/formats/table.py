"""A lab's table or event log: `labels.csv` for all videos, or one label file a video."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.codings.frame_labels import build_coded_corpus
from fera_pipeline.corpora.codings.headings import LIST_ROLES, is_label, parse_role
from fera_pipeline.corpora.codings.recordings import (
    PARTITIONS,
    SUBJECT_HEADINGS,
    VIDEO_HEADINGS,
    Recordings,
    normalize_path,
)
from fera_pipeline.corpora.codings.statements import UNSTATED, Coding, Statements, translate_text
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.directory import NON_LABEL_FILES
from fera_pipeline.corpora.folds import number_folds, parse_fold
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.corpora.tables import event_logs
from fera_pipeline.corpora.tables import label_columns as table_labels
from fera_pipeline.corpora.tables.model_output import ANALYZE_TABLES, check_not_model_output
from fera_pipeline.corpora.tables.text_table import (
    TABLE_SUFFIX,
    TableLayout,
    TextTable,
    has_layout,
    normalize_heading,
    read_table,
)
from fera_pipeline.corpora.tables.timing import Spans, find_timing, parse_spans, parse_stated_times
from fera_pipeline.corpora.tiers import datavyu
from fera_pipeline.corpora.tiers.elan_files import is_export_header
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN


def _is_header(row: list[str]) -> bool:
    if datavyu.is_header(row):
        return True
    has_labels = any(is_label(role) or role in LIST_ROLES for role in map(parse_role, row))
    return has_labels and find_timing(row) is not None


_TABLE = TableLayout(
    "the headings frame (or time, or onset and offset) and AUs like AU12", _is_header
)
_CODER_TABLE = _TABLE._replace(
    is_first_row=lambda row: (
        _is_header(row)
        and "success" not in map(normalize_heading, row)
        and not is_export_header(row)
    )
)


def read_label_tables(builder: CorpusBuilder) -> Corpus:
    def rename_headings(row: list[str]) -> list[str]:
        return [translate_text(heading, builder.settings.rename) for heading in row]

    layout = _TABLE._replace(is_first_row=lambda row: _is_header(rename_headings(row)))
    recordings = Recordings(builder)
    codings: list[Coding] = []
    paths = _find_label_files(builder)
    for path in paths:
        with builder.skip_on_error(path):
            table = read_table(path, layout)
            table = replace(table, header=rename_headings(table.header))
            read_codings = (
                datavyu.read_codings if datavyu.is_header(table.header) else _parse_codings
            )
            codings += read_codings(builder, recordings, table)
    builder.report_unread_files(paths, lambda path: has_layout(path, _CODER_TABLE))
    if len({coding.clip for coding in codings}) < len(
        codings
    ):  # equal names in several directories
        codings = [
            replace(coding, clip=builder.get_relative_name(coding.media)) for coding in codings
        ]
    codings = _number_folds(builder, _shift_to_frame_zero(builder, codings))
    corpus = build_coded_corpus(builder, recordings, codings)
    fold_counts = corpus.clips.groupby("subject")["fold"].nunique()
    if fold_counts.max() > 1 and builder.purpose != "statistics":
        raise InputError(
            f"{builder.root}: subject {fold_counts.idxmax()} is in several folds, and would be "
            "both trained and tested on. Give all of a subject's videos one fold."
        )
    return corpus


def _number_folds(builder: CorpusBuilder, codings: list[Coding]) -> list[Coding]:
    names = [coding.columns.get("fold", "") for coding in codings]
    if not any(names):
        return codings
    if not all(names) or len(set(names)) < 2 or PARTITIONS.keys() & set(names):
        builder.report_ambiguity(
            builder.root,
            "the column fold must give every video one of at least two folds. For a single split, "
            "head the column partition and write train, validation or test.",
        )
    numbers = number_folds(filter(None, names))
    return [
        replace(coding, columns={**coding.columns, "fold": numbers.get(name, 0)})
        for coding, name in zip(codings, names, strict=True)
    ]


def _find_label_files(builder: CorpusBuilder) -> list[Path]:
    if builder.label_file:
        return [builder.label_file]
    if not (tables := builder.find_paths(f"labels{TABLE_SUFFIX}")):
        return builder.find_paths(f"(?!{NON_LABEL_FILES}|{ANALYZE_TABLES})[^/]+{TABLE_SUFFIX}")
    depth = min(len(path.parts) for path in tables)
    by_directory = {path.parent: path for path in reversed(tables) if len(path.parts) == depth}
    return sorted(by_directory.values())


def _parse_codings(
    builder: CorpusBuilder, recordings: Recordings, table: TextTable
) -> list[Coding]:
    check_not_model_output(table, builder.settings.codes)
    timing, list_column = find_timing(table.header), table_labels.find_list_column(table)
    assert timing  # guaranteed by the layout
    if list_column is None:
        spans = parse_spans(table, timing)
    else:
        if event_logs.is_event_log(table):
            table = table_labels.drop_other_behaviors(builder, table, list_column)
        table, spans = event_logs.parse_event_spans(table, timing)
    if spans.unit == "seconds" and event_logs.is_event_log(table):
        offsets = event_logs.parse_time_offsets(table)
        spans = spans._replace(start=spans.start - offsets, end=spans.end - offsets)
        if point_count := int((spans.start == spans.end).sum()):
            builder.add_notice(table.path, "point events label one frame each.", point_count)
    if table.find_column("timerelativesf", "timerelativehmsf") is not None:
        reason = "times count from the observation's start, which is taken to be the video's."
        builder.add_notice(table.path, reason, merge_files=True)
    levels = table_labels.parse_row_levels(builder, table, list_column)
    coders, durations = _parse_coders(table), event_logs.parse_media_durations(table)
    times = parse_stated_times(table) if spans.unit == "frames" and not spans.has_spans else None
    videos = list(_group_by_video(builder, recordings, table))
    codings = [
        Coding(
            clip,
            media,
            spans.unit,
            [
                _select_statements(spans, levels, rows[coders[rows] == coder], coder)
                for coder in dict.fromkeys(coders[rows])
            ],
            spans.has_spans,
            _parse_clip_columns(clip, table.select_rows(rows)),
            media_duration=durations[rows].max(),
            stated_times=None if times is None else times[rows],
        )
        for clip, media, rows in videos
    ]
    event_rows = [rows for *_, rows in videos if levels.lists_actions]
    table_labels.report_unused_parts(builder, table, event_rows, spans.has_spans)
    return codings


def _parse_coders(table: TextTable) -> np.ndarray:
    """(rows,) a key for each row's coder and coding session."""
    coders = np.full(len(table.lines), "", object)
    sessions = event_logs.SESSION_HEADINGS if event_logs.is_event_log(table) else ()
    for column, heading in enumerate(table.header):
        if normalize_heading(heading) in event_logs.CODER_HEADINGS + sessions:
            coders += table.parse_column(column, lambda text: f"{fold_name(text)}/", object)
    return coders


def _select_statements(
    spans: Spans, levels: table_labels.RowLevels, rows: np.ndarray, coder: str
) -> Statements:
    unstated, repeated = np.full(len(rows), UNSTATED, np.float32), np.tile(rows, len(levels.blocks))
    stacked = {
        name: np.concatenate(
            [block[name][rows] if name in block else unstated for block in levels.blocks]
        )
        for name in set().union(*levels.blocks)
    }
    start, end = spans.start[repeated], spans.end[repeated]
    return Statements(start, end, stacked, levels.lists_actions, coder=coder)


def _group_by_video(
    builder: CorpusBuilder, recordings: Recordings, table: TextTable
) -> Iterator[tuple[str, Path, np.ndarray]]:
    """Each video's name, file and row indices. Two spellings of one file are one video."""
    column = table.find_column(*VIDEO_HEADINGS, *event_logs.MEDIA_HEADINGS)
    is_named_after_video = table.path.stem.lower() != "labels"
    if (
        column is None
        and (column := table.find_column(*event_logs.OBSERVATION_HEADINGS)) is not None
    ):
        # The Observer names no video, so either the file or each observation is named after one.
        is_single = is_named_after_video and len(set(table.cells[:, column])) == 1
        column = (
            None if is_single and recordings.find_matching_video(table.path).is_file() else column
        )
    if column is None:
        if not is_named_after_video:
            raise InputError(f"{table.path}: no column is headed video. Add one.")
        media = recordings.find_matching_video(table.path)
        yield builder.get_relative_name(media), media, np.arange(len(table.lines))
        return
    names: dict[Path, str] = {}

    def locate_video(name: str) -> str:
        if not name:
            raise ValueError("the video is empty, but every row must name one")
        media = recordings.locate_video(name, table.path.parent)
        is_absolute = re.match(r"/|[A-Za-z]:/", normalize_path(name))
        names.setdefault(
            media,
            builder.get_relative_name(media)
            if is_absolute and media.is_file()
            else normalize_path(name),
        )
        return str(media)

    files = pd.Series(table.parse_column(column, locate_video, object))
    for file, rows in files.groupby(files).indices.items():
        yield names[Path(file)], Path(file), rows


def _parse_partition(text: str) -> str:
    if text.lower() not in PARTITIONS:
        raise ValueError(f"partition '{text}' is not train, validation or test")
    return PARTITIONS[text.lower()]


def _parse_subject(text: str) -> str:
    return "" if text.lower() == event_logs.NO_SUBJECT else text


def _parse_clip_columns(clip: str, table: TextTable) -> dict[str, Any]:
    """The subject, partition, fold and view of one video's rows."""
    parsers: dict[str, tuple[tuple[str, ...], Callable[[str], str]]] = {
        "subject": (SUBJECT_HEADINGS, _parse_subject),
        "partition": (("partition", "split"), _parse_partition),
        "fold": (("fold",), parse_fold),
        "view": (("view",), str),
    }
    columns: dict[str, Any] = {"subject_is_role": event_logs.is_event_log(table)}
    for name, (headings, parse) in parsers.items():
        column = table.find_column(*headings)
        texts = [] if column is None else pd.unique(table.parse_column(column, parse, object))
        values = list({fold_name(text): text for text in reversed(texts) if text}.values())[::-1]
        if len(values) > 1:
            raise InputError(f"{clip} has {name} '{values[0]}' and '{values[1]}'. Keep one.")
        if values:
            columns[name] = values[0]
    return columns


def _shift_to_frame_zero(builder: CorpusBuilder, codings: list[Coding]) -> list[Coding]:
    numbered = [coder for coding in codings if coding.unit == "frames" for coder in coding.coders]
    min_frame = min((statements.start.min() for statements in numbered), default=None)
    first_frame = builder.settings.first_frame
    if first_frame is None and min_frame == 1:
        builder.report_ambiguity(
            builder.root,
            "the lowest frame number is 1, so frames may be counted from 0 or from 1. "
            "Set corpus.first_frame to the number of a video's first frame.",
        )
    if first_frame and min_frame == 0:
        raise InputError(f"{builder.root}: there is a frame 0. Set corpus.first_frame=0.")
    return [
        replace(
            coding,
            coders=[
                replace(coder, start=coder.start - 1, end=coder.end - 1) for coder in coding.coders
            ],
        )
        if first_frame and coding.unit == "frames"
        else coding
        for coding in codings
    ]


FORMAT = Format(
    read_label_tables,
    {"labels.csv": f"[^/]+{TABLE_SUFFIX}", "videos/first.mp4": f"[^/]+{VIDEO_SUFFIX_PATTERN}"},
    _CODER_TABLE,
)
