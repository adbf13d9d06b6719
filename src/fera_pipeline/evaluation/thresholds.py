"""Decision thresholds for calibrated probabilities, chosen on validation subjects."""

import numpy as np
import pandas as pd

DEFAULT_THRESHOLD = 0.5
# The weight of DEFAULT_THRESHOLD, in subjects. docs/scores.md gives the simulation behind it.
PRIOR_SUBJECT_COUNT = 4


def choose_threshold(rows: pd.DataFrame) -> float:
    """Return the F1-optimal threshold, shrunk toward 0.5 by the number of subjects behind it.

    Args:
        rows: `subject`, `truth` and `score` of one label's validation frames.
    """
    truth = rows["truth"].to_numpy()
    subject_count = min(
        count_effective_subjects(rows.loc[truth == value, "subject"]) for value in (0, 1)
    )
    weight = subject_count / (subject_count + PRIOR_SUBJECT_COUNT)
    optimum = find_best_threshold(truth, rows["score"].to_numpy())
    return DEFAULT_THRESHOLD + weight * (optimum - DEFAULT_THRESHOLD)


def count_effective_subjects(subjects: pd.Series) -> float:
    """Return Kish's effective sample size: about 1 if one subject has nearly all the rows."""
    row_counts = subjects.value_counts().to_numpy(np.float64)
    return float(row_counts.sum() ** 2 / max((row_counts**2).sum(), 1))


def find_best_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability at which F1 is highest, or 0.5 where a class is missing."""
    if not 0 < truth.sum() < len(truth):
        return DEFAULT_THRESHOLD
    values, group = np.unique(scores.astype(np.float64), return_inverse=True)
    predicted_counts = np.cumsum(np.bincount(group)[::-1])[::-1]
    hit_counts = np.cumsum(np.bincount(group, truth)[::-1])[::-1]
    index = int(np.argmax(hit_counts / (predicted_counts + truth.sum())))
    # The midpoint to the next lower score maximises the margin.
    lower_score = values[index - 1] if index else 0.0
    return float((values[index] + lower_score) / 2)
