"""Prediction-powered estimates of a mean over participants (Angelopoulos et al. 2023).

The model's mean over all frames is corrected by its mean error in a random sample of them.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    standard_error: float
    df: float

    @property
    def interval(self) -> tuple[float, float]:
        margin = self.standard_error * stdtrit(self.df, (1 + CONFIDENCE) / 2)
        return self.value - margin, self.value + margin

    @property
    def p_value(self) -> float:
        """Two-sided, against 0."""
        return float(2 * stdtr(self.df, -abs(self.value) / self.standard_error))


class Cells(NamedTuple):
    """(participants,) terms of one label in one condition.

    Attributes:
        prediction: the model's share of the time.
        coverage: the coded frames' share of the time, each over its probability. It is about 1,
            and less for a participant whose spans were left uncoded.
        error: the same sum, of the coder's less the model's decisions.
    """

    prediction: np.ndarray
    coverage: np.ndarray
    error: np.ndarray

    def compute_pseudo_values(self) -> np.ndarray:
        """Each participant's term of the corrected mean, with the ratio of sums linearised."""
        coverage = self.coverage.mean() or np.nan
        mean_error = self.error.mean() / coverage
        return self.prediction + mean_error + (self.error - mean_error * self.coverage) / coverage


def _estimate_mean(values: np.ndarray, coded_count: int | np.integer) -> Estimate:
    # The errors' variance is estimated from the coded participants alone.
    if coded_count < 2 or np.ptp(values) < 1e-9:
        return Estimate(values.mean(), np.nan, np.nan)
    return Estimate(values.mean(), values.std(ddof=1) / np.sqrt(len(values)), int(coded_count) - 1)


def estimate_share(cells: Cells) -> Estimate:
    """The corrected mean share over the participants."""
    return _estimate_mean(cells.compute_pseudo_values(), np.count_nonzero(cells.coverage))


def estimate_difference(first: Cells, second: Cells, is_paired: bool) -> Estimate:
    """`first` less `second`, by a paired test or by Welch's."""
    if is_paired:
        coded_count = min(np.count_nonzero(cells.coverage) for cells in (first, second))
        differences = first.compute_pseudo_values() - second.compute_pseudo_values()
        return _estimate_mean(differences, coded_count)
    values, standard_errors, dfs = np.array([estimate_share(first), estimate_share(second)]).T
    variance = np.square(standard_errors).sum()
    df = variance**2 / (standard_errors**4 / dfs).sum()
    return Estimate(values[0] - values[1], np.sqrt(variance), df)
