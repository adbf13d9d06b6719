"""The tiers, columns and behaviors of a coding that are no AUs, but may be labels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.headings import BEHAVIOR_HEADINGS, parse_role
from fera_pipeline.corpora.codings.recordings import SUBJECT_HEADINGS, VIDEO_HEADINGS
from fera_pipeline.corpora.codings.statements import parse_level
from fera_pipeline.corpora.directory import NON_LABEL_FILES, CorpusDirectory
from fera_pipeline.corpora.tables.event_logs import CODER_HEADINGS
from fera_pipeline.corpora.tables.text_table import (
    TABLE_SUFFIX,
    TableLayout,
    normalize_heading,
    read_table,
)
from fera_pipeline.corpora.tables.timing import find_timing, is_timing_heading
from fera_pipeline.corpora.tiers.elan_files import read_eaf

_TIMED_TABLE = TableLayout("a column of frames or times", lambda row: find_timing(row) is not None)
_KEY_HEADINGS = {*VIDEO_HEADINGS, *SUBJECT_HEADINGS, *CODER_HEADINGS, "fold", "view", "faceid"}
_DESCRIPTIVE = re.compile(r"comment|note|remark|trial|condition|session|review|^(default|)$")


def list_candidate_labels(directory: CorpusDirectory) -> set[str]:
    """The names as they are typed. Files that cannot be read are left for the reader to report."""
    names: set[str] = set()
    for path in directory.find_label_files(rf"(?!{NON_LABEL_FILES})[^/]+(?:\.eaf|{TABLE_SUFFIX})"):
        with suppress(InputError):
            names.update(_list_names(path))
    return {
        name
        for name in names
        if not parse_role(name) and not _DESCRIPTIVE.search(normalize_heading(name))
    }


def _list_names(path: Path) -> Iterator[str]:
    if path.suffix.lower() == ".eaf":
        yield from (tier_id.partition("@")[0].strip() for tier_id in read_eaf(path).tiers)
        return
    table = read_table(path, _TIMED_TABLE)
    if (column := table.find_column(*BEHAVIOR_HEADINGS)) is not None:
        yield from set(table.parse_column(column, str, object))
        return
    for column, heading in enumerate(table.header):
        if normalize_heading(heading) not in _KEY_HEADINGS and not is_timing_heading(heading):
            with suppress(InputError):
                table.parse_column(column, parse_level)
                yield heading
