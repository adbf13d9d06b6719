"""The page that lists a directory's results."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from fera_pipeline.core.atomic import write_file
from fera_pipeline.reporting.report import Link, Report
from fera_pipeline.results.files import ELAN, EVENTS, OVERLAY, RECORD, ROW_SUFFIXES, THUMBNAILS
from fera_pipeline.results.reader import StoredResult
from fera_pipeline.results.video_page import EMOTION_CAVEAT

PAGE_NAME, BY_SCENE_NAME = "report.html", "by_scene.csv"
INDEX_TITLE = "Analysed files"
_FILE_HEADINGS = dict.fromkeys(ROW_SUFFIXES, "Rows") | {EVENTS: "Events", ELAN: "ELAN"}
_FILE_HEADINGS |= {THUMBNAILS: "People", OVERLAY: "Overlay", RECORD: "Record"}


def build_link(text: str, relative_path: str, fragment: str = "") -> Link:
    return Link(text, quote(relative_path, errors="surrogateescape") + fragment)


def _link_files(result: StoredResult) -> dict[str, Link]:
    suffixes = [suffix for suffix in result.record.files if suffix in _FILE_HEADINGS]
    return {
        _FILE_HEADINGS[suffix]: build_link(suffix.rpartition(".")[2], result.stem + suffix)
        for suffix in [*suffixes, RECORD]
    }


def _describe_frequent_labels(shares: Mapping[str, float]) -> str:
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    text = ", ".join(f"{name} {share:.0%}" for name, share in ranked[:4] if share >= 0.005)
    return text.replace(" ", "\N{NO-BREAK SPACE}")


def write_index_page(
    directory: Path,
    results: Sequence[StoredResult],
    notices: Sequence[str],
    source_notices: Sequence[str],
    failures: Mapping[str, str],
) -> Path | None:
    """Return the index's path, or None if a file that is no index has that name."""
    path = directory / PAGE_NAME
    if os.path.lexists(path) and not (
        path.is_file() and f"<title>{INDEX_TITLE}</title>".encode() in path.read_bytes()
    ):
        return None
    summaries = [table.parent.name for table in directory.glob(f"*/{BY_SCENE_NAME}")]
    model_notices = dict.fromkeys(notice for result in results for notice in result.record.notices)
    row_count = max(map(len, (results, source_notices, failures, summaries)))
    page = Report(INDEX_TITLE, [*model_notices, *notices], {}, max_row_count=row_count)
    page.embedded_html = "<style>body { max-width: 80rem; } a { white-space: nowrap; }</style>"
    page.add_paragraph(EMOTION_CAVEAT)
    if summaries:
        paths = [f"{name}/{PAGE_NAME}" for name in sorted(summaries, key=lambda n: (len(n), n))]
        page.add_table(
            "summaries", "", pd.DataFrame({"Summaries": [build_link(p, p) for p in paths]})
        )
    if failures:
        table = pd.DataFrame(failures.items(), columns=["File", "Why"])
        page.add_table("failures", "What the last run could not analyse.", table)
    if results:
        table = pd.DataFrame(
            {
                "File": build_link(record.source, result.link),
                "Most often present": _describe_frequent_labels(record.main_face_present),
                "Frames": record.frames,
                "Damaged": record.damaged_frames,
                "Faces": record.faces,
                "With a face": f"{record.coverage:.1%}",
                "Found by": record.face_method,
                "Main face_id": record.main_face_id,
            }
            | _link_files(result)
            for result in results
            for record in [result.record]
        ).astype({"Damaged": "Int64", "Main face_id": "Int64"})
        caption = (
            "A video's name opens its player. Labels are by their share of the main face's frames."
        )
        page.add_table("files", caption, table)
    if source_notices:
        page.add_table("notices", "", pd.DataFrame({"Notes on files": source_notices}))
    with write_file(path) as partial_path:
        page.write_page(partial_path)
    return path
