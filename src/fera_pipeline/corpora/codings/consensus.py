"""Merging of coders' statements into one level per label, unknown where they disagree."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.label_names import parse_au_name
from fera_pipeline.corpora.codings.headings import CODED
from fera_pipeline.corpora.codings.statements import AMBIGUOUS_ONE, UNSTATED, WHOLE_FACE, Statements
from fera_pipeline.corpora.tables import cells

MIN_SHARED_FRACTION = 0.1
"""Of the frames that the sparser of two tiers marks. Below it, they are not of one face."""
_OCCLUDED_AUS = {
    "AU70": {1, 2, 4},
    "AU71": {5, 6, 7, *range(41, 47), *range(61, 70)},
    "AU72": set(range(8, 41)),
    "AU73": set(range(1, 70)),
    "AU74": set(range(1, 70)),
}
"""FACS's visibility codes: brows, eyes, lower face, entire face, and unscorable."""


@dataclass(frozen=True)
class SegmentedStatements:
    """Statements over segments: runs of frames within which no statement begins or ends.

    Attributes:
        first, stop: (statements,) each one's first segment, and the segment after its last.
    """

    statements: Statements
    first: np.ndarray
    stop: np.ndarray
    segment_count: int

    def find_covered(self, selected: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(segments,) whether one of the `selected` statements is about each segment."""
        spans = Intervals.from_bounds(self.first[selected], self.stop[selected])
        return spans.find_covered(np.arange(self.segment_count))

    def get_levels(self, name: str) -> np.ndarray:
        levels = self.statements.levels.get(name)
        return np.full(len(self.first), UNSTATED) if levels is None else levels

    def find_coded(self) -> np.ndarray:
        """(segments,) whether the coder marked each as coded."""
        return self.find_covered(self.get_levels(CODED) > 0)

    def find_not_coded(self) -> np.ndarray:
        levels = self.get_levels(CODED)
        return self.find_covered((levels == 0) | np.isnan(levels))


class CoderLevels(NamedTuple):
    """One coder's levels of one label, as (segments,) arrays.

    Attributes:
        level: NaN where the coder has none.
        unknown: the coder marked it as unknown.
        contradictory: the coder marked it both present and absent.
        only_disputes: the coder may not have looked for this label, so an absence can dispute
            another coder's mark but is no label itself.
    """

    level: np.ndarray
    unknown: np.ndarray
    contradictory: np.ndarray
    only_disputes: np.ndarray


def compute_coder_levels(
    coder: SegmentedStatements,
    coded: np.ndarray,
    names: Sequence[str],
    intensity_labels: set[str],
    unlisted: set[str],
) -> dict[str, CoderLevels]:
    """The coder's levels for each of `names` that the coder was coding.

    Args:
        coded: (segments,) where what is not marked is absent.
        intensity_labels: the labels that have intensities.
        unlisted: the labels whose absence is `only_disputes`, unless it is stated.
    """
    statements, not_coded = coder.statements, coder.find_not_coded()
    counted = coded & ~not_coded if statements.only_coded else np.ones_like(coded)
    whole_face = coder.get_levels(WHOLE_FACE) > 0
    coder_levels = {}
    for name in names:
        if name not in statements.levels and not statements.lists_actions:
            continue
        stated = coder.get_levels(name)
        stated = np.where(whole_face & (stated == UNSTATED), 0, stated)
        absent = coder.find_covered(stated == 0) & ~not_coded
        level = np.where(absent | (coded & ~not_coded), 0, np.nan).astype(np.float32)
        # A stated intensity overrides plain presence, and a higher one a lower.
        values = np.unique(stated[stated > 0]).tolist()
        for value in sorted(values, key=lambda value: (value < cells.PRESENT, value)):
            level_of_one = 1 if name in intensity_labels else cells.PRESENT
            level[coder.find_covered(stated == value)] = (
                level_of_one if value == AMBIGUOUS_ONE else value
            )
        level[~counted] = np.nan
        coder_levels[name] = CoderLevels(
            level,
            coder.find_covered(np.isnan(stated)) & counted,
            absent & (level > 0),
            (level == 0) & ~absent & (name in unlisted),
        )
    return coder_levels


def merge_coder_levels(
    coder_levels: Sequence[CoderLevels], threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """(segments,) the level, and whether it is unknown because the marks disagree."""
    levels, unknown, contradictory, only_disputes = map(np.array, zip(*coder_levels, strict=True))
    disputed = (levels >= threshold).any(axis=0) & (levels < threshold).any(axis=0)
    disputed |= contradictory.any(axis=0)
    levels[only_disputes] = np.nan
    intensity = np.fmax.reduce(np.where(np.isinf(levels), np.nan, levels))
    level = np.where(intensity > 0, intensity, np.fmax.reduce(levels))
    level[disputed | unknown.any(axis=0)] = np.nan
    return level, disputed


def mask_occluded(levels: Mapping[str, np.ndarray], segment_count: int) -> np.ndarray:
    """Make absences unknown under a visibility code, in place. Returns (segments,) where."""
    masked = np.zeros(segment_count, bool)
    for code in _OCCLUDED_AUS.keys() & levels.keys():
        for name, level in levels.items():
            if parse_au_name(name) and int(name[2:4]) in _OCCLUDED_AUS[code]:
                occluded = (levels[code] > 0) & (level == 0)
                level[occluded] = np.nan
                masked |= occluded
    return masked


def check_same_face(
    coders: Sequence[SegmentedStatements],
    coder_levels: Sequence[Mapping[str, CoderLevels]],
    lengths: np.ndarray,
) -> None:
    """Raise `InputError` if two coders' marks of the same labels hardly ever coincide."""
    for pair in combinations(range(len(coders)), 2):
        weights = lengths
        for coded in (coders[index].find_coded() for index in pair):
            weights = weights * coded if coded.any() else weights
        first, second = (coder_levels[index] for index in pair)
        shared_count = marked_count = 0
        for name in first.keys() & second.keys():
            marks = np.array([first[name].level, second[name].level]) > 0
            marked_count += (marks @ weights).min()
            shared_count += marks.all(axis=0) @ weights
        if shared_count < MIN_SHARED_FRACTION * marked_count:
            names = " and ".join(repr(coders[index].statements.coder) for index in pair)
            raise InputError(
                f"the tiers of {names} hardly ever agree ({shared_count} of {marked_count} marked "
                "frames). If they code two people, keep one person's tiers in a file. If they "
                "are two coders of one person, enter each coder as their tiers' Annotator."
            )
