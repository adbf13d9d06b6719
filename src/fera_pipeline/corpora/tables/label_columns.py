"""The label columns of a table, and the report of its unused columns."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings import headings
from fera_pipeline.corpora.codings.headings import CODED, parse_role
from fera_pipeline.corpora.codings.statements import (
    AMBIGUOUS_ONE,
    UNSTATED,
    WHOLE_FACE,
    convert_coverage,
    parse_actions,
    parse_level,
    stack_levels,
    translate_text,
)
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.event_logs import is_event_log, is_modifier_heading
from fera_pipeline.corpora.tables.text_table import TextTable, normalize_heading
from fera_pipeline.corpora.tables.timing import is_span_heading, is_timing_heading

_PRESENCE = re.compile(r"(is|au)?(presen(t|ce)|occur(s|red|rence)|active|value)(01|yn|yesno)?")
_DESCRIPTIVE = re.compile(
    r"comment|note|remark|descri|date|time|apex|peak|categor|behaviortype|imageindex|trial"
    r"|emotion|expression"
    r"|^(event|row)?(id|index|no|number)$"
)
"""Columns that change from event to event without changing what an event means."""
_SIDES = {"l": "L", "left": "L", "r": "R", "right": "R"}
_NO_MODIFIER = ("", "none", "both", "bilateral", "na")


class RowLevels(NamedTuple):
    """`blocks` each map names to (rows,) levels: a row makes one statement for each block."""

    blocks: list[dict[str, np.ndarray]]
    lists_actions: bool


def find_list_column(table: TextTable) -> int | None:
    """The column that names each row's AUs, or None in a table with a column an AU."""
    roles = list(map(parse_role, table.header))
    if any(map(headings.is_label, roles)):
        return None
    return next(roles.index(role) for role in headings.LIST_ROLES if role in roles)


def drop_other_behaviors(builder: CorpusBuilder, table: TextTable, column: int) -> TextTable:
    """The rows of an event log whose behavior is an AU. The others are reported."""

    def is_action(text: str) -> bool:
        with suppress(ValueError):
            return bool(parse_actions(_translate_action(builder, text), whole_face=False))
        return False

    is_action_row = table.parse_column(column, is_action, bool)
    other_behaviors = Counter(text.strip() for text in table.cells[~is_action_row, column])
    if not is_action_row.any():
        raise InputError(
            f"{table.path}: none of the behaviors ({', '.join(list(other_behaviors)[:10])}) is "
            "named like AU12. Set corpus.rename.BEHAVIOR=AU12."
        )
    for behavior in other_behaviors:
        builder.report_unused(
            table.path, f"behavior '{behavior}'", headings.resembles_label(behavior)
        )
    return table.select_rows(is_action_row)


def _translate_action(builder: CorpusBuilder, text: str) -> str:
    return translate_text(translate_text(text, builder.settings.rename), builder.settings.codes)


def _parse_levels(builder: CorpusBuilder, table: TextTable, column: int) -> np.ndarray:
    codes = builder.settings.codes
    return builder.parse_levels(
        table, column, lambda text: parse_level(translate_text(text, codes))
    )


def parse_row_levels(
    builder: CorpusBuilder, table: TextTable, list_column: int | None
) -> RowLevels:
    if list_column is None:
        blocks = _parse_au_columns(builder, table)
    else:
        blocks = [_parse_list_column(builder, table, list_column)]
    for column, role in enumerate(map(parse_role, table.header)):
        if role in headings.COVERAGE_ROLES:
            blocks.append({CODED: convert_coverage(role, _parse_levels(builder, table, column))})
    return RowLevels(blocks, list_column is not None)


def _parse_au_columns(builder: CorpusBuilder, table: TextTable) -> list[dict[str, np.ndarray]]:
    """The occurrence columns, and the intensity columns of the same AUs."""
    occurrences: dict[str, np.ndarray] = {}
    intensities: dict[str, np.ndarray] = {}
    for column, heading in enumerate(table.header):
        if name := headings.parse_au_heading(heading):
            block = intensities if headings.is_intensity_heading(heading) else occurrences
            if name in block:
                raise InputError(
                    f"{table.path}: two columns name the same AU, {name}. Keep one, or give each "
                    "coder their own rows and a column headed coder."
                )
            block[name] = _parse_levels(builder, table, column)
    for name in occurrences.keys() & intensities.keys():
        occurrences[name][occurrences[name] == AMBIGUOUS_ONE] = cells.PRESENT
        intensities[name][np.isnan(intensities[name])] = UNSTATED
    return [block for block in (occurrences, intensities) if block]


def _parse_list_column(
    builder: CorpusBuilder, table: TextTable, column: int
) -> dict[str, np.ndarray]:
    whole_face = parse_role(table.header[column]) == headings.FACS
    actions = table.parse_column(
        column, lambda text: parse_actions(_translate_action(builder, text), whole_face), object
    )
    if whole_face and "9" in table.cells[:, column] and "9" not in builder.settings.codes:
        reason = "a FACS string of 9 is read as AU09. If it means unknown, set corpus.codes.9=NA."
        builder.add_notice(table.path, reason, merge_files=True)
    levels = stack_levels(list(actions))
    intensity, sides = _parse_modifiers(builder, table)
    presence, has_presence = np.full(len(actions), cells.PRESENT), False
    for index, heading in enumerate(table.header):
        if parse_role(heading) == headings.INTENSITY or _PRESENCE.fullmatch(
            normalize_heading(heading)
        ):
            stated = _parse_levels(builder, table, index)
            if headings.is_intensity_heading(heading) or normalize_heading(heading) == "value":
                intensity = np.where(stated == UNSTATED, intensity, stated)
            else:
                presence, has_presence = np.where(stated == UNSTATED, np.nan, stated), True
                is_graded = (intensity == UNSTATED) & (stated >= 1) & (stated <= 5)
                intensity = np.where(is_graded, stated, intensity)
    # Beside a column of presence, an intensity of NA only says that none was given.
    intensity[np.isnan(intensity) & has_presence] = UNSTATED
    for name in levels.keys() - {WHOLE_FACE}:
        is_named = levels[name] > 0
        level = np.where(intensity == UNSTATED, levels[name], intensity)
        # An empty cell of presence leaves an AU in doubt, but is usual in a row of `coded`.
        is_present = presence != 0 if name == CODED else presence > 0
        levels[name] = np.where(is_named, np.where(is_present, level, presence), levels[name])
    for name in [name for name in levels if re.fullmatch(r"AU\d\d", name)]:
        for side in "LR":
            if (rows := (sides == side) & (levels[name] > 0)).any():
                levels[name + side] = np.where(
                    rows, levels[name], levels.get(name + side, UNSTATED)
                )
    return levels


def _parse_modifiers(builder: CorpusBuilder, table: TextTable) -> tuple[np.ndarray, np.ndarray]:
    """(rows,) the intensity level, and the side (`L`, `R` or ""), from an event's modifiers."""
    intensity, sides = np.full(len(table.lines), UNSTATED), np.full(len(table.lines), "")
    for column in (i for i, heading in enumerate(table.header) if is_modifier_heading(heading)):
        texts = table.parse_column(column, str, object)
        for text in dict.fromkeys(texts):
            for modifier in map(str.strip, re.split(r"[|,]", text)):
                word = translate_text(modifier, builder.settings.codes).lower()
                if word in _SIDES:
                    sides[texts == text] = _SIDES[word]
                elif word not in _NO_MODIFIER:
                    try:
                        intensity[texts == text] = parse_level(word)
                    except ValueError:
                        reason = (
                            f"modifier '{modifier}' is no intensity or side, and is not read. "
                            "Define it in corpus.codes: as an intensity, NA or none."
                        )
                        builder.add_exclusion(table.path, reason, merge_files=True)
    return intensity, sides


def report_unused_parts(
    builder: CorpusBuilder, table: TextTable, event_rows: Sequence[np.ndarray], has_spans: bool
) -> None:
    """Name each column, row and worksheet that was not read.

    Args:
        event_rows: in a list of events, each video's row indices. There, a column that varies
            within a video may qualify the events, so it is a fault.
    """
    for column, heading in enumerate(table.header):
        texts = table.cells[:, column]
        has_values = any(map(str.strip, texts))
        if column in table.used_columns or not (heading or has_values):
            continue
        is_descriptive = _DESCRIPTIVE.search(normalize_heading(heading)) or is_timing_heading(
            heading
        )
        is_row_index = not heading and column == 0  # as pandas writes it
        qualifies_events = not (is_descriptive or is_row_index) and _varies_within_group(
            texts, event_rows
        )
        name = f"column '{heading}'" if heading else f"column {column + 1}, which has no heading,"
        denies_events = qualifies_events and _is_yes_or_no(texts)
        if denies_events or (has_values and is_span_heading(heading) and not has_spans):
            builder.report_ambiguity(
                table.path,
                f"{name} is not read, but may say {'whether' if denies_events else 'how long'} "
                "a row's AUs occur. Set corpus.rename.NAME to what it stands for, such as "
                f"{'present' if denies_events else 'offset_frame'}, or to comment.",
            )
            continue
        is_unnamed = not heading and not is_row_index
        resembles_label = headings.resembles_label(heading) or (
            not is_descriptive and headings.mentions_au(texts)
        )
        is_fault = has_values and (qualifies_events or is_unnamed or resembles_label)
        builder.report_unused(table.path, name, is_fault)
    if table.title_rows and not is_event_log(table):
        builder.add_notice(table.path, "the rows above the header are not read.", merge_files=True)
    if lines := ", ".join(map(str, table.skipped_lines[:10])):
        builder.add_notice(table.path, f"comments and totals are not read: line {lines}.")
    for worksheet in table.skipped_worksheets:
        reason = f"worksheet '{worksheet}' has no header of a label table, so it is not read."
        builder.add_notice(table.path, reason, merge_files=True)


def _is_yes_or_no(texts: np.ndarray) -> bool:
    with suppress(ValueError):
        levels = {parse_level(text.strip()) for text in set(texts)} - {UNSTATED}
        return 0 in levels and levels <= {0, AMBIGUOUS_ONE, cells.PRESENT}
    return False


def _varies_within_group(texts: np.ndarray, groups: Sequence[np.ndarray]) -> bool:
    return any(len(set(texts[rows])) > 1 for rows in groups)
