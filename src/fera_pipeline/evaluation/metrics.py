"""Scores of one label. `truth` is 1 or 0: unknown frames are left out before these are called."""

import numpy as np

from fera_pipeline.core.kinds import UNKNOWN

COUNTS = ("tp", "tn", "fp", "fn")


def divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return the quotient, or NaN where it is undefined."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def classify_outcomes(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Return each frame's index into `COUNTS`."""
    return np.where(predicted, np.where(truth, 0, 2), np.where(truth, 3, 1))


def compute_rates(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Return F1, precision, recall and the all-positive baseline's F1, from (..., 4) counts.

    All are NaN without a positive frame, where no classifier could score above 0.
    """
    tp, tn, fp, fn = np.moveaxis(counts, -1, 0)
    values = {
        "f1": divide_or_nan(2 * tp, 2 * tp + fp + fn),
        "precision": np.nan_to_num(divide_or_nan(tp, tp + fp)),
        "recall": divide_or_nan(tp, tp + fn),
        "baseline_f1": divide_or_nan(2 * (tp + fn), 2 * (tp + fn) + tn + fp),
    }
    return {name: np.where(tp + fn > 0, value, np.nan) for name, value in values.items()}


def count_wins(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Return for each positive's score how many negatives it outranks; a tie counts half."""
    ordered = np.sort(negatives)
    return (ordered.searchsorted(positives, "left") + ordered.searchsorted(positives, "right")) / 2


def compute_auc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return the area under the ROC curve, or NaN where a class is missing."""
    positives, negatives = scores[truth == 1], scores[truth == 0]
    return float(
        divide_or_nan(
            count_wins(positives, negatives).sum(), np.array(len(positives) * len(negatives))
        )
    )


def average_labels(values: np.ndarray, included: np.ndarray) -> np.ndarray:
    """Return the mean of (labels, ...) `values` over the (labels,) mask `included`.

    It is NaN where an included label is NaN, or none is included: the set never varies.
    """
    return divide_or_nan(values[included].sum(axis=0), np.array(included.sum()))


def compute_epoch_scores(targets: np.ndarray, logits: np.ndarray) -> dict[str, float]:
    """Return mean rates and summed counts at a threshold of 0.5, from (windows, labels) arrays."""
    counts, areas = [], []
    for truth, scores in zip(targets.T, logits.T, strict=True):
        truth, scores = truth[truth != UNKNOWN], scores[truth != UNKNOWN]
        counts.append(np.bincount(classify_outcomes(truth, scores >= 0), minlength=4))
        areas.append(compute_auc(truth, scores))
    by_label = compute_rates(np.array(counts)) | {"auc": np.array(areas)}
    del by_label["baseline_f1"]
    included = ~np.isnan(by_label["auc"])
    means = {name: float(average_labels(values, included)) for name, values in by_label.items()}
    return means | dict(zip(COUNTS, np.sum(counts, axis=0).tolist(), strict=True))
