"""What a coder stated about frames or spans of time, and how a cell or annotation is parsed."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fera_pipeline.core.label_names import GRADES, parse_au_name, parse_facs
from fera_pipeline.corpora.builder import Levels
from fera_pipeline.corpora.codings.headings import (
    CODED,
    COVERAGE_ROLES,
    OCCLUDED,
    VISIBLE,
    is_label,
    parse_role,
)
from fera_pipeline.corpora.tables import cells

UNSTATED = -1.0
"""The level of an empty cell, which states neither presence nor absence."""
AMBIGUOUS_ONE = 0.5
"""The level of a `1`: intensity A for a label that has other intensities, otherwise presence."""
WHOLE_FACE = "whole face"
"""A key of a statement's levels: every label that the statement omits is absent."""

type Unit = Literal["frames", "seconds"]

_WORD_LEVELS = {
    "": UNSTATED,
    **GRADES,
    **dict.fromkeys(["yes", "y", "true", "present"], cells.PRESENT),
    **dict.fromkeys(["no", "n", "false", "absent"], 0),
}


@dataclass(frozen=True)
class Statements:
    """One coder's statements about one video.

    Attributes:
        start: (statements,) where each begins, in the coding's unit.
        end: where each ends. A last frame is included; an end time is not.
        levels: by label name or `WHOLE_FACE`, the level in each statement. Under `CODED`, a
            positive level marks a coded span, and 0 or NaN a span in which nothing is absent.
        lists_actions: the coder named what occurred, so an AU that is named only for other
            videos is absent here, not unknown.
        only_coded: statements outside the coded spans do not count.
    """

    start: np.ndarray
    end: np.ndarray
    levels: Levels
    lists_actions: bool = False
    only_coded: bool = False
    coder: str = ""


@dataclass(frozen=True)
class Coding:
    """All coders' statements about one video.

    Attributes:
        has_spans: False if each statement is about one frame.
        columns: further arguments of `Recordings.add_clip`, such as `subject`.
        coders_inferred: the coders are taken from tier names, which may name people filmed.
        media_duration: the video's duration in seconds according to the label file, or 0.
        stated_times: the times in seconds that a table gives beside its frame numbers.
        checking_spans: (start, end) seconds that were drawn for checking, so get no labels.
    """

    clip: str
    media: Path
    unit: Unit
    coders: Sequence[Statements]
    has_spans: bool = True
    columns: Mapping[str, Any] = field(default_factory=dict)
    coders_inferred: bool = False
    media_duration: float = 0
    stated_times: np.ndarray | None = None
    checking_spans: Sequence[tuple[float, float]] = ()


def translate_text(text: str, translations: Mapping[str, str]) -> str:
    """`text`, or what `corpus.rename` or `corpus.codes` maps it to."""
    return next((new for old, new in translations.items() if old.lower() == text.lower()), text)


def parse_level(text: str) -> float:
    """The level of a coder's cell: 0 to 5, A to E, yes or no, or unknown."""
    if (word := text.lower()) in _WORD_LEVELS:
        return _WORD_LEVELS[word]
    level = cells.parse_intensity(word)
    return AMBIGUOUS_ONE if level == 1 else level


def convert_coverage(role: str, levels: Any) -> np.ndarray:
    """The `CODED` levels that `levels` under one of `COVERAGE_ROLES` amount to."""
    if role == OCCLUDED:
        return np.where(levels <= 0, UNSTATED, 0)
    return np.where(levels > 0, UNSTATED, levels) if role == VISIBLE else np.asarray(levels)


def parse_actions(text: str, whole_face: bool) -> dict[str, float]:
    """The levels that a FACS string, an AU's name or a word such as `coded` states.

    Raises:
        ValueError: if `text` is none of those.
    """
    if not text:
        return {}
    if cells.is_missing(text) or re.fullmatch(r"-1([.,]0)?", text):
        return {CODED: math.nan}
    role = parse_role(text)
    if role in COVERAGE_ROLES:
        return {CODED: float(convert_coverage(role, cells.PRESENT))}
    try:
        actions = parse_facs(text.replace("?", ""))
    except ValueError:
        if not is_label(role):
            raise
        actions = parse_facs(role) if parse_au_name(role) else {role: None}
    levels = {name: grade or cells.PRESENT for name, grade in actions.items()}
    for uncertain in re.findall(r"(\w+)\s*\?", text):
        levels |= dict.fromkeys(parse_facs(uncertain), math.nan)
    return levels | {WHOLE_FACE: cells.PRESENT} if whole_face or not levels else levels


def stack_levels(statements: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    """By name, the (statements,) levels."""
    names = {name for statement in statements for name in statement}
    return {
        name: np.array([statement.get(name, UNSTATED) for statement in statements], np.float32)
        for name in names
    }
