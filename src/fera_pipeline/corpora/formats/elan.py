"""ELAN codings: a tier for each AU, or one of FACS strings, as `.eaf` or a text export."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora import review
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.codings.frame_labels import build_coded_corpus
from fera_pipeline.corpora.codings.headings import parse_role
from fera_pipeline.corpora.codings.recordings import Recordings
from fera_pipeline.corpora.codings.statements import Coding
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.directory import NON_LABEL_FILES
from fera_pipeline.corpora.tables.model_output import ANALYZE_TABLES
from fera_pipeline.corpora.tables.text_table import has_layout
from fera_pipeline.corpora.tiers.elan_files import EXPORT, Document, read_eaf, read_export
from fera_pipeline.corpora.tiers.parsing import build_coding
from fera_pipeline.corpora.tiers.sampled_spans import (
    list_checking_spans,
    mark_finished_spans,
    read_checking_record,
)
from fera_pipeline.vision.main_face import AUTO

_LABELS = (
    rf"(?!{NON_LABEL_FILES}|(?:labels|segments)\.csv|{ANALYZE_TABLES})[^/]+\.(?:eaf|txt|tsv|csv)"
)
_NAMED_EXPORT = EXPORT._replace(
    is_first_row=lambda row: EXPORT.is_first_row(row) and not row[0].isdecimal()
)
"""Rows of results start with a frame number, and are no export."""
_CHECKING_NOTICE = (
    "drawn for checking, so never trained on. For spans to train on, run `fera sample-segments` "
    "with --purpose training."
)


def read_elan(builder: CorpusBuilder) -> Corpus:
    recordings = Recordings(builder)
    paths = builder.find_label_files(_LABELS)
    originals = [path for path in paths if path.suffix.lower() == ".eaf"]
    codings = []
    checking_spans: dict[Path, list] = defaultdict(list)
    for path in originals:
        with builder.skip_on_error(path):
            document = read_eaf(path)
            if builder.purpose == "training":
                video = _find_video(recordings, path, document)
                checking_spans[video] += list_checking_spans(path, document)
                if review.CHECKING_TIER in document.tiers:
                    builder.add_notice(path, _CHECKING_NOTICE, merge_files=True)
                    continue
            codings.append(_read_coding(builder, recordings, path, document))
    # An export holds less than its .eaf, which may lie in another directory.
    original_stems = {path.with_suffix("") for path in originals}
    names, coded_videos = {path.stem for path in originals}, {coding.media for coding in codings}
    exports = [path for path in paths if path.with_suffix("") not in original_stems]
    if originals:  # then other tables, such as a manifest, are no damaged exports
        exports = [path for path in exports if has_layout(path, _NAMED_EXPORT)]
    for path in list(exports):
        with builder.skip_on_error(path):
            video = recordings.find_matching_video(path)
            if path.stem in names and (video in coded_videos or not video.is_file()):
                exports.remove(path)
            else:
                codings.append(_read_coding(builder, recordings, path, read_export(path)))
                if builder.purpose == "training":
                    record_path = path.with_suffix(review.CHECKING_SUFFIX)
                    checking_spans[codings[-1].media] += read_checking_record(record_path)
    codings = [replace(coding, checking_spans=checking_spans[coding.media]) for coding in codings]
    builder.report_unread_files([*originals, *exports, *builder.find_paths(r"segments\.csv")])
    return build_coded_corpus(builder, recordings, codings)


def _read_coding(
    builder: CorpusBuilder, recordings: Recordings, path: Path, document: Document
) -> Coding:
    video = _find_video(recordings, path, document)
    document = mark_finished_spans(builder, path, document)
    if len(document.videos) > 1:
        reason = f"links {len(document.videos)} videos. The labels are taken to be of the first."
        builder.add_notice(path, reason, merge_files=True)
    for reason in document.notices:
        builder.add_notice(path, reason, merge_files=True)
    record = _read_record(path)
    columns = {"subject": _get_corrected_participant(record, document)}
    if (face_id := document.properties.get(review.FACE_ID_PROPERTY, "")).isdecimal():
        columns["main_face"] = face_id
    elif record.get("faces") not in (None, 0, 1):
        _check_face_is_selected(builder, path, builder.get_relative_name(video))
    time_origin = document.videos[0].time_origin if document.videos else 0
    return build_coding(builder, path, document, video, time_origin, **columns)


def _find_video(recordings: Recordings, path: Path, document: Document) -> Path:
    """The first linked video, or else the one of the file's name. Another may show another face."""
    linked = []
    for url in document.videos[0].urls if document.videos else ():
        link = re.sub(r"^file:(//(?=/))?", "", url)
        # ELAN writes no percent escapes, but release 0.2.0 and other programs do.
        for name in (link, unquote(link)):
            linked.append(recordings.locate_video(name, path.parent))
            if linked[-1].is_file():
                return linked[-1]
    video = recordings.find_matching_video(path)
    return video if video.is_file() or not linked else linked[0]


def _read_record(path: Path) -> dict[str, Any]:
    """The record that `fera analyze` wrote beside `path`, or an empty one."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.with_suffix(review.RECORD_SUFFIX).read_bytes()))
    return {}


def _get_corrected_participant(record: dict[str, Any], document: Document) -> str:
    """The manifest's participant in `record`, unless a coder entered another."""
    written = document.properties.get(review.PARTICIPANT_PROPERTY)
    participants = {tier.participant for tier in document.tiers.values()}
    is_unchanged = written is None or participants <= {written, ""}
    return str(record.get("participant") or "") if is_unchanged else ""


def _check_face_is_selected(builder: CorpusBuilder, path: Path, clip: str) -> None:
    """Release 0.2.0 wrote the marks of the first frame's largest face, and did not name it."""
    selection = builder.settings.main_face
    if isinstance(selection, dict):
        selection = selection.get(clip) or selection.get(clip.rpartition(".")[0], AUTO)
    if selection == AUTO:
        raise InputError(
            f"{path}: its video has several faces, and the file does not say whose marks it "
            "holds. Set corpus.main_face to the one that was reviewed: left, right, largest or a "
            "face_id."
        )


# A table's rows differ from an export's only by the tier name in the first cell.
_RECOGNISED = EXPORT._replace(
    is_first_row=lambda row: (
        EXPORT.is_first_row(row)
        and (
            not EXPORT.is_data(row)
            or (row[0][0].isalpha() and bool(parse_role(row[0].split("@")[0])))
        )
    )
)
FORMAT = Format(read_elan, {"NAME.eaf": _LABELS}, _RECOGNISED, distinctive_suffixes=(".eaf",))
