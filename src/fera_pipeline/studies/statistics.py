"""Tests on one value for each unit and level, where a unit is a participant or a dyad."""

from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

CONFIDENCE = 0.95
ALPHA = 0.05
PAIRED, WELCH = "paired", "welch"
REPEATED_MEASURES = "repeated measures"
_MIN_SPREAD = 1e-9


def compute_margin(sem: ArrayLike, count: ArrayLike) -> np.ndarray:
    """Return the half-width of the t interval of a mean of `count` values; NaN for under two."""
    counts, indices = np.unique(count, return_inverse=True)
    return np.asarray(sem) * stats.t.ppf((1 + CONFIDENCE) / 2, counts - 1)[indices]


def compare_samples(first: np.ndarray, second: np.ndarray, is_paired: bool) -> list[dict]:
    """Test `first` less `second`, which are (outcomes, units) without NaN.

    Returns the defined fields for each outcome. The effect size is Cohen's d_z if `is_paired`,
    else Hedges' g. The rank test is Wilcoxon's signed-rank test, or the Mann-Whitney test.
    """
    if not (first.size and second.size):
        return [{} for _ in first]
    means = zip(first.mean(axis=1), second.mean(axis=1), strict=True)
    rows = [{"mean_a": a, "mean_b": b, "mean_difference": a - b} for a, b in means]
    if min(first.shape[1], second.shape[1]) < 2:
        return rows
    # Rounded, so that float noise neither breaks a tie nor makes a constant difference vary.
    samples = [(first - second).round(9)] if is_paired else [first, second]
    is_varying = sum(np.ptp(sample, axis=1) for sample in samples) >= _MIN_SPREAD
    ranked = np.insert(abs(samples[0]), 0, 0, axis=1) if is_paired else np.hstack(samples)
    has_ties = (np.diff(np.sort(ranked)) == 0).any(axis=1)
    # SciPy picks one method for a whole batch of rank tests, by whether any has ties or zeros.
    for mask in (is_varying & has_ties, is_varying & ~has_ties):
        fields = _run_tests(*(sample[mask] for sample in samples)) if mask.any() else {}
        for position, index in enumerate(np.flatnonzero(mask)):
            rows[index] |= {name: values[position] for name, values in fields.items()}
    return rows


def _run_tests(first: np.ndarray, second: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Without `second`, `first` holds paired differences."""
    if second is None:
        test, rank_test = stats.ttest_1samp(first, 0, axis=1), stats.wilcoxon(first, axis=1)
        effect_size = first.mean(axis=1) / first.std(axis=1, ddof=1)
    else:
        with catch_warnings(action="ignore", category=RuntimeWarning):  # one constant group
            test = stats.ttest_ind(first, second, axis=1, equal_var=False)
        rank_test = stats.mannwhitneyu(first, second, axis=1)
        df = first.shape[1] + second.shape[1] - 2
        variance = sum(sample.var(axis=1) * sample.shape[1] for sample in (first, second)) / df
        correction = 1 - 3 / (4 * df - 1)
        effect_size = (first.mean(axis=1) - second.mean(axis=1)) / np.sqrt(variance) * correction
    interval = test.confidence_interval(CONFIDENCE)
    fields = {"ci_low": interval.low, "ci_high": interval.high, "effect_size": effect_size}
    fields |= {"t_statistic": test.statistic, "df": test.df, "p_value": test.pvalue}
    return fields | {"rank_statistic": rank_test.statistic, "rank_p_value": rank_test.pvalue}


def compute_repeated_anova(values: np.ndarray) -> dict[str, float]:
    """One-way ANOVA of complete (units, levels) `values`, with the Greenhouse-Geisser correction.

    `df1` and `df2` are uncorrected; `p_value` is for both multiplied by `epsilon`.
    """
    unit_count, level_count = values.shape
    if unit_count < 2:
        return {}
    within = values - values.mean(axis=1, keepdims=True)
    residuals = within - within.mean(axis=0)
    if np.ptp(residuals) < _MIN_SPREAD:
        return {}
    effect, error = unit_count * np.square(within.mean(axis=0)).sum(), np.square(residuals).sum()
    df1, df2 = level_count - 1, (level_count - 1) * (unit_count - 1)
    f_statistic = effect / df1 / (error / df2)
    epsilon = min(error**2 / (df1 * (np.linalg.svdvals(residuals) ** 4).sum()), 1)
    return {
        "f_statistic": f_statistic,
        "df1": df1,
        "df2": df2,
        "epsilon": epsilon,
        "p_uncorrected": stats.f.sf(f_statistic, df1, df2),
        "p_value": stats.f.sf(f_statistic, epsilon * df1, epsilon * df2),
        "partial_eta_squared": effect / (effect + error),
    }


def compute_welch_anova(samples: list[np.ndarray]) -> dict[str, float]:
    """One-way ANOVA of independent `samples` whose variances may differ."""
    if any(len(sample) < 2 or np.ptp(sample) < _MIN_SPREAD for sample in samples):
        return {}
    counts = np.array([len(sample) for sample in samples])
    weights = counts / np.array([sample.var(ddof=1) for sample in samples])
    df2 = (len(samples) ** 2 - 1) / (3 * ((1 - weights / weights.sum()) ** 2 / (counts - 1)).sum())
    test = stats.f_oneway(*samples, equal_var=False)
    return {
        "f_statistic": test.statistic,
        "df1": len(samples) - 1,
        "df2": df2,
        "p_value": test.pvalue,
    }
