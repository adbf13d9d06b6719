"""Calibrating logits, so that probabilities hold for subjects outside the training split."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax

from fera_pipeline.core.kinds import UNKNOWN

PRIOR_SUBJECT_COUNT = 0.5


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> list[tuple[float, float]]:
    """Fit one slope for all classes of (frames, classes) arrays; the argmax is unchanged."""

    def compute_negative_log_likelihood(slope: float) -> float:
        return -log_softmax(slope * logits, axis=1)[targets == 1].mean()

    slope = minimize_scalar(compute_negative_log_likelihood, bounds=(0.25, 4), method="bounded").x
    return [(float(slope), 0.0)] * logits.shape[1]


def calibrate_labels(
    logits: np.ndarray, targets: np.ndarray, subject_count: int, expected_offsets: np.ndarray
) -> list[tuple[float, float]]:
    """Fit Platt scaling to each column of (frames, labels) arrays, given (labels,) offsets."""
    columns = zip(logits.T, targets.T, expected_offsets.tolist(), strict=True)
    return [
        fit_platt_scaling(scores, truth, subject_count, offset) for scores, truth, offset in columns
    ]


def fit_platt_scaling(
    logits: np.ndarray, truth: np.ndarray, subject_count: int, expected_offset: float
) -> tuple[float, float]:
    """Fit one label's slope and offset, by logistic regression on (frames,) arrays.

    The errors of a subject's frames are correlated, so with a low `subject_count` the result stays
    near slope 1 and `expected_offset`.
    """
    logits, truth = logits[truth != UNKNOWN].astype(np.float64), truth[truth != UNKNOWN]
    if not len(truth):
        return 1.0, expected_offset
    prior, penalty = np.array([1, expected_offset]), PRIOR_SUBJECT_COUNT / subject_count**2

    def compute_cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_odds = parameters[0] * logits + parameters[1]
        errors, distance = expit(log_odds) - truth, parameters - prior
        gradient = np.array([(errors * logits).mean(), errors.mean()]) + penalty * distance
        return (
            np.logaddexp(0, log_odds) - truth * log_odds
        ).mean() + penalty * distance @ distance / 2, gradient

    slope, offset = minimize(compute_cost, prior, jac=True, bounds=[(0.01, 10), (None, None)]).x
    return float(slope), float(offset)
