"""Datavyu's CSV exports. Each of its columns, or each code of a column, is read as a tier."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.codings.headings import parse_role
from fera_pipeline.corpora.codings.recordings import SUBJECT_HEADINGS, Recordings
from fera_pipeline.corpora.codings.statements import Coding, translate_text
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TextTable, normalize_heading
from fera_pipeline.corpora.tiers.elan_files import Annotation, Document, Tier
from fera_pipeline.corpora.tiers.parsing import build_coding

_CELL_FIELDS = ("ordinal", "onset", "offset")
_DEFAULT_CODE = re.compile(r"(code|arg)\d*|value")


def is_header(row: Sequence[str]) -> bool:
    """For `face.onset,face.offset,face.au`, or datavyur's `column,ordinal,onset,offset,au`."""
    names = {heading.lower() for heading in row}
    return {"column", *_CELL_FIELDS} <= names or any(
        name.endswith(".onset") and name.removesuffix("onset") + "offset" in names for name in names
    )


def read_codings(builder: CorpusBuilder, recordings: Recordings, table: TextTable) -> list[Coding]:
    document = Document([], {})
    subjects: set[str] = set()
    for name, column_table in _split_columns(builder, table):
        if (column := column_table.find_column(*SUBJECT_HEADINGS)) is not None:
            subjects |= set(column_table.parse_column(column, _parse_code, object)) - {""}
        _add_tiers(builder, document, name, column_table)
    if len(subjects) > 1:
        raise InputError(
            f"{table.path}: codes {' and '.join(sorted(subjects))}. Keep one in a file."
        )
    media = recordings.find_matching_video(table.path)
    if (column := table.find_column("file", "video")) is not None:
        if len(names := set(table.parse_column(column, str, object))) > 1:
            raise InputError(f"{table.path}: exports several files at once. Export each alone.")
        media = recordings.locate_video(names.pop().removesuffix(".opf"), table.path.parent)
    return [build_coding(builder, table.path, document, media, subject=min(subjects, default=""))]


def _split_columns(builder: CorpusBuilder, table: TextTable) -> Iterator[tuple[str, TextTable]]:
    """Each Datavyu column's name, and a table of its cells, headed by field and code."""

    def select_columns(indices: list[int], header: list[str]) -> TextTable:
        return replace(table, header=header, cells=table.cells[:, indices], used_columns=set())

    if (name_column := table.find_column("column")) is not None:
        kept = [i for i, h in enumerate(table.header) if h.lower() not in ("file", "column", "")]
        names = table.parse_column(name_column, str, object)
        for name in dict.fromkeys(names):
            yield (
                name,
                select_columns(kept, [table.header[index] for index in kept]).select_rows(
                    names == name
                ),
            )
        return
    indices_by_name = defaultdict(list)
    for index, heading in enumerate(table.header):
        if "." in heading:
            indices_by_name[heading.rpartition(".")[0]].append(index)
        elif normalize_heading(heading) not in ("", "nframe", "time", "file", "video"):
            builder.report_unused(
                table.path, f"column '{heading}'", headings.resembles_label(heading)
            )
    for name, indices in indices_by_name.items():
        column_table = select_columns(
            indices, [table.header[i].rpartition(".")[2] for i in indices]
        )
        # The export by frame repeats a cell for each of its frames.
        rows = {tuple(row): index for index, row in enumerate(column_table.cells) if any(row)}
        yield name, column_table.select_rows(np.array(list(rows.values()), int))


def _parse_code(text: str) -> str:
    return "" if re.fullmatch(r"<\w+>", text) else text  # the placeholder of an empty code


def _add_tiers(builder: CorpusBuilder, document: Document, name: str, table: TextTable) -> None:
    onset, offset = table.find_column("onset"), table.find_column("offset")
    if onset is None or offset is None:
        raise InputError(f"{table.path}: column {name} has no onset and offset. Export it again.")
    starts, ends = (
        table.parse_column(column, cells.parse_milliseconds) for column in (onset, offset)
    )
    role = parse_role(translate_text(name, builder.settings.rename))
    codes = {
        code: table.parse_column(column, _parse_code, object)
        for column, code in enumerate(table.header)
        if normalize_heading(code) not in (*_CELL_FIELDS, *SUBJECT_HEADINGS)
    }
    roles = {code: parse_role(translate_text(code, builder.settings.rename)) for code in codes}
    # A column that is named like a label is a tier itself, with the values of its default code.
    is_list = role in headings.LIST_ROLES
    is_tier = bool(role) and not (is_list and set(roles.values()) - {"", headings.INTENSITY})
    tiers: dict[str, tuple[Tier, np.ndarray]] = {}
    if is_tier:
        value_code = next(
            (
                code
                for code in codes
                if _DEFAULT_CODE.fullmatch(normalize_heading(code)) or roles[code] == role
            ),
            "",
        )
        tiers[name] = Tier(), codes.pop(value_code, np.full(len(starts), "", object))
    for code, texts in codes.items():
        if is_tier and roles[code] == headings.INTENSITY:
            tiers[f"{code}@{name}"] = Tier(parent=name), texts
        elif not role and name not in tiers and _DEFAULT_CODE.fullmatch(normalize_heading(code)):
            tiers[name] = Tier(), texts  # reported with the other unused tiers
        elif is_tier or not roles[code]:
            is_fault = headings.resembles_label(f"{name} {code}") or headings.mentions_au(texts)
            is_fault |= is_tier
            builder.report_unused(table.path, f"code '{name}.{code}'", is_fault and any(texts))
        else:
            tiers[f"{translate_text(code, builder.settings.rename)}@{name}"] = Tier(), texts
    for tier_id, (tier, texts) in tiers.items():
        document.tiers[tier_id] = tier
        # In a tier an empty value is a mark, but an empty code is not.
        keeps_empty = tier_id == name and (
            headings.is_label(role) or role in headings.COVERAGE_ROLES
        )
        document.annotations.extend(
            Annotation(tier_id, start, end, text)
            for start, end, text in zip(starts, ends, texts, strict=True)
            if text or keeps_empty
        )
