"""Which levels of a study are compared, on which values, and the tables of those tests."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.statistics import adjust_holm
from fera_pipeline.studies.options import StudyOptions
from fera_pipeline.studies.statistics import (
    PAIRED,
    REPEATED_MEASURES,
    WELCH,
    compare_samples,
    compute_repeated_anova,
    compute_welch_anova,
)
from fera_pipeline.studies.tables import get_change_column

MAX_PAIR_COUNT = 200
PRIMARY, EXPLORATORY = "primary", "exploratory"
MOUTH_AUS = {10, 12, 14, 15, 16, 17, 18, 20, 22, 23, 24, 25, 26, 27, 28}
_CONTRAST_COLUMNS = [
    *("label", "condition_a", "condition_b", "factor", "within", "measure", "test", "unit"),
    *("participant_count", "count_a", "count_b", "mean_a", "mean_b", "mean_difference"),
    *("ci_low", "ci_high", "effect_size", "t_statistic", "df", "p_value", "p_holm"),
    *("rank_statistic", "rank_p_value", "outcome", "mouth_au"),
]
_ANOVA_COLUMNS = [
    *("label", "factor", "within", "measure", "test", "unit", "unit_count", "f_statistic", "df1"),
    *("df2", "epsilon", "p_uncorrected", "p_value", "p_holm", "partial_eta_squared"),
    *("outcome", "mouth_au"),
]


class Comparison(NamedTuple):
    """The values among which the levels of one factor are compared.

    Attributes:
        factor: `condition` or `scene`.
        within: the level of the other factor that the values are from; empty for all.
        measure: the column of the table by participant that they are from.
        unit: `participant` or `dyad`.
        values: (labels, units, levels), with NaN where a unit has none.
        sizes: the number of participants that each of `values` averages.
    """

    factor: str
    within: str
    measure: str
    unit: str
    labels: list[str]
    levels: list[str]
    values: np.ndarray
    sizes: np.ndarray


def is_mouth_au(label: str) -> bool:
    """Whether speech drives this label."""
    match = re.match(r"AU(\d\d)", label)
    return match is not None and int(match[1]) in MOUTH_AUS


def _build_comparison(
    table: pd.DataFrame, factor: str, within: str, measure: str
) -> Iterator[Comparison]:
    """Yield the comparison of `factor` in rows by participant, if two levels have values."""
    table = table.dropna(subset=measure)
    labels, levels = list(table["label"].unique()), list(table[factor].unique())
    if len(levels) < 2:
        return
    # Partners influence each other, so they are no independent observations.
    has_dyads = "dyad" in table and (table["dyad"] != "").all()
    has_dyads = has_dyads and table.groupby("participant")["dyad"].nunique().max() == 1
    unit = "dyad" if has_dyads else "participant"
    keys = [unit, "label", factor]
    means = table.groupby(list(dict.fromkeys([*keys, "participant"])))[measure].mean()
    wide = means.groupby(keys).agg(["mean", "size"]).unstack(keys[1:])
    columns = pd.MultiIndex.from_product([labels, levels])
    values, sizes = (
        wide[name].reindex(columns=columns).to_numpy().reshape(len(wide), len(labels), -1)
        for name in ("mean", "size")
    )
    values, sizes = values.swapaxes(0, 1), sizes.swapaxes(0, 1)
    yield Comparison(factor, within, measure, unit, labels, levels, values, sizes)


def list_comparisons(
    by_participant: pd.DataFrame, options: StudyOptions
) -> tuple[list[Comparison], list[Comparison]]:
    """Return the main comparison, if there is one, and those within a scene or a condition.

    The main one is of the conditions, on each participant's mean over the scenes but the baseline.
    With a single condition, it is of the scenes.
    """
    table, measure = by_participant, str(options.measure)
    if table["condition"].nunique() < 2:
        return list(_build_comparison(table, "scene", "", measure)), []
    within = [
        comparison
        for condition, group in table.groupby("condition", sort=False)
        for comparison in _build_comparison(group, "scene", condition, measure)
    ]
    if options.baseline:
        is_other = ~table[["scene", "condition"]].eq(options.baseline).any(axis=1)
        if table.loc[is_other, get_change_column(measure)].notna().any():
            measure = get_change_column(measure)
            table = table[is_other | (table["condition"] == options.baseline)]
    has_scenes = table.groupby("condition")["scene"].nunique().max() > 1
    if has_scenes and count_pairs(within) <= MAX_PAIR_COUNT:
        for scene, group in table.groupby("scene", sort=False):
            within += _build_comparison(group, "condition", scene, measure)
    return list(_build_comparison(table, "condition", "", measure)), within


def count_pairs(comparisons: Sequence[Comparison]) -> int:
    return sum(len(each.levels) * (len(each.levels) - 1) // 2 for each in comparisons)


def _is_within_units(membership: np.ndarray) -> bool:
    """Whether at least half of the smallest level's units are in all (units, levels) levels."""
    complete_count = membership.all(axis=1).sum()
    return bool(complete_count and 2 * complete_count >= membership.sum(axis=0).min())


def _test_pair(comparison: Comparison, a: int, b: int) -> list[dict[str, object]]:
    """Return a row for each label. Labels that lack the same values are tested in one batch."""
    values, sizes = comparison.values[..., [a, b]], comparison.sizes[..., [a, b]]
    is_known = ~np.isnan(values)
    is_paired = _is_within_units(is_known.any(axis=0))
    keys = {"condition_a": comparison.levels[a], "condition_b": comparison.levels[b]}
    rows: list[dict[str, object]] = [
        {"label": label, **keys, "test": PAIRED if is_paired else WELCH}
        for label in comparison.labels
    ]
    batches = defaultdict(list)
    for index, mask in enumerate(is_known):
        batches[mask.tobytes()].append(index)
    for indices in batches.values():
        has_a, has_b = is_known[indices[0]].T
        # Welch's test needs independent groups, so a unit in both is left out of it.
        in_a, in_b = [has_a & has_b] * 2 if is_paired else [has_a & ~has_b, has_b & ~has_a]
        tests = compare_samples(values[indices][:, in_a, 0], values[indices][:, in_b, 1], is_paired)
        for index, fields in zip(indices, tests, strict=True):
            participant_count = int(np.fmax(*sizes[index, in_a | in_b].T).sum())
            rows[index] |= fields | {"participant_count": participant_count}
            rows[index] |= {"count_a": in_a.sum(), "count_b": in_b.sum()}
    return rows


def _test_pairs(comparison: Comparison) -> Iterator[dict[str, object]]:
    pairs = combinations(range(len(comparison.levels)), 2)
    return chain(*zip(*(_test_pair(comparison, *pair) for pair in pairs), strict=True))


def _test_levels(comparison: Comparison) -> Iterator[dict[str, object]]:
    membership = (~np.isnan(comparison.values)).any(axis=0)
    is_repeated = _is_within_units(membership)
    if len(comparison.levels) < 3 or not (is_repeated or membership.sum(axis=1).max() == 1):
        return
    for label, values in zip(comparison.labels, comparison.values, strict=True):
        if is_repeated:
            values = values[~np.isnan(values).any(axis=1)]
            fields = compute_repeated_anova(values)
        else:
            fields = compute_welch_anova([column[~np.isnan(column)] for column in values.T])
        unit_count = (~np.isnan(values)).any(axis=1).sum()
        test = REPEATED_MEASURES if is_repeated else WELCH
        yield {"label": label, "test": test, "unit_count": unit_count} | fields


def _complete_table(
    rows: Iterator[dict[str, object]], columns: list[str], primary: Sequence[str]
) -> pd.DataFrame:
    """Holm's correction spans the table's primary tests, and separately all the others."""
    table = pd.DataFrame(rows, columns=columns)
    table["outcome"] = np.where(table["label"].isin(primary), PRIMARY, EXPLORATORY)
    table["p_holm"] = table.groupby("outcome")["p_value"].transform(adjust_holm)
    return table.assign(mouth_au=[int(is_mouth_au(label)) for label in table["label"]])


def tabulate_contrasts(comparisons: Sequence[Comparison], primary: Sequence[str]) -> pd.DataFrame:
    """Return a row for each label and pair of levels; none beyond `MAX_PAIR_COUNT` pairs."""
    tested = comparisons if count_pairs(comparisons) <= MAX_PAIR_COUNT else ()
    rows = (each._asdict() | row for each in tested for row in _test_pairs(each))
    return _complete_table(rows, _CONTRAST_COLUMNS, primary)


def tabulate_anova(comparisons: Sequence[Comparison], primary: Sequence[str]) -> pd.DataFrame:
    """Return a row for each label of each comparison with three levels or more."""
    rows = (each._asdict() | row for each in comparisons for row in _test_levels(each))
    return _complete_table(rows, _ANOVA_COLUMNS, primary)
