"""Spans of a video that are excluded, or marked as speech."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.corpora.tables.text_table import normalize_heading
from fera_pipeline.results.player import SPANS_SUFFIX
from fera_pipeline.results.record import Source
from fera_pipeline.studies.design_tables import (
    FACE_ROLES,
    RECORDING_ROLES,
    SPAN_ROLES,
    StudyTable,
    describe_findings,
)
from fera_pipeline.studies.manifest import Recording
from fera_pipeline.studies.options import StudyOptions
from fera_pipeline.studies.video_index import VideoIndex

EXCLUDE, SPEECH = "exclude", "speech"
_ROLES = {role: RECORDING_ROLES[role] for role in ("video", "participant")} | SPAN_ROLES
_ROLES |= FACE_ROLES | {"kind": ("kind",), "reason": ("reason", "cause|comments?|notes?")}
_KINDS = dict.fromkeys(("exclude", "excluded", "exclusion"), EXCLUDE)
_KINDS |= dict.fromkeys(("speech", "speaking", "talking"), SPEECH)


class MarkedSpan(NamedTuple):
    """In seconds of the video. Without `face` and `participant`, it applies to everyone."""

    start: float
    end: float
    kind: str
    reason: str
    face: str
    participant: str


def read_marked_spans(
    options: StudyOptions,
    videos: Sequence[Source],
    recordings: Sequence[Recording],
    notices: list[str],
) -> dict[Source, list[MarkedSpan]]:
    """Read the files of `options.exclusions` and `options.speech`, or of such directories."""
    spans = defaultdict(list)
    for kind, roots in ((EXCLUDE, options.exclusions), (SPEECH, options.speech)):
        for root in roots:
            paths = sorted(root.rglob(f"*{SPANS_SUFFIX}")) if root.is_dir() else [root]
            if not paths:
                raise InputError(f"{root} holds no file named *{SPANS_SUFFIX}. Name the files.")
            for path in paths:
                for source, span in _read_file(path, kind, videos, recordings, notices):
                    spans[source].append(span)
    return dict(spans)


def _read_file(
    path: Path,
    default_kind: str,
    videos: Sequence[Source],
    recordings: Sequence[Recording],
    notices: list[str],
) -> list[tuple[Source, MarkedSpan]]:
    def parse_kind(text: str) -> str:
        if text and normalize_heading(text) not in _KINDS:
            raise ValueError(f"the kind '{text}' is neither {EXCLUDE} nor {SPEECH}")
        return _KINDS.get(normalize_heading(text), default_kind)

    table = StudyTable(path, _ROLES, [["video"], ["start"], ["end", "duration"]])
    index, names = VideoIndex(videos, path), table.read_names("video")
    texts = table.read_column("kind", parse_kind), table.read_column("reason", str)
    people = table.read_faces(), table.read_column("participant", fold_name)
    spans = map(MarkedSpan, *table.read_spans("span"), *texts, *people, strict=True)
    listed = {(recording.source, fold_name(recording.participant)) for recording in recordings}
    matches, unknown_rows = [], []
    for line, name, span in zip(table.lines, names, spans, strict=True):
        video = index.find_video(name, line)
        if video and (not span.participant or (video, span.participant) in listed):
            matches.append((video, span))
        else:
            unknown_rows.append(f"{name} (line {line})")
    findings = {"these rows name no video or participant, and are left out": unknown_rows}
    notices += table.describe_unused() + describe_findings(path, findings)
    return matches
