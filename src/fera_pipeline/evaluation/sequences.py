"""Example-based scores of a frame's label set, and event-based scores of onsets."""

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import divide_or_nan

ONSET_TOLERANCE = 5


def compute_example_scores(predictions: pd.DataFrame) -> dict[str, float]:
    """Return means over the frames whose labels are all known. Two empty sets score 1."""
    truth, predicted = predictions["truth"] == 1, predictions["predicted"] == 1
    flags = pd.DataFrame(
        {"known": 1, "true": truth, "predicted": predicted, "both": truth & predicted}
    )
    frames = flags.groupby([predictions["clip"], predictions["frame"]]).sum()
    label_count = predictions["label"].nunique()
    _, true_count, predicted_count, hit_count = (
        frames[frames["known"] == label_count].to_numpy(float).T
    )
    both_empty = true_count + predicted_count == 0

    def average_ratio(numerator: np.ndarray, denominator: np.ndarray) -> float:
        values = np.where(both_empty, 1, np.nan_to_num(divide_or_nan(numerator, denominator)))
        return float(values.mean()) if len(values) else np.nan

    error_count = true_count + predicted_count - 2 * hit_count
    return {
        "exact_match": average_ratio(error_count == 0, np.ones_like(error_count)),
        "accuracy": average_ratio(hit_count, true_count + predicted_count - hit_count),
        "precision": average_ratio(hit_count, predicted_count),
        "recall": average_ratio(hit_count, true_count),
        "f1": average_ratio(2 * hit_count, true_count + predicted_count),
        "hamming_loss": 1
        - average_ratio(label_count - error_count, np.full_like(error_count, label_count)),
    }


def compute_event_scores(predictions: pd.DataFrame) -> dict[str, float]:
    """Return onset scores and flicker, between consecutive frames whose label is known.

    A true onset is matched if a predicted one lies within `ONSET_TOLERANCE` frames; each predicted
    onset matches one at most. Flicker is predicted switches for each true one, so 1 is ideal.
    """
    match_count = true_onsets = predicted_onsets = true_switches = predicted_switches = 0
    for _, rows in predictions.sort_values("frame").groupby(["clip", "label"]):
        frames = rows["frame"].to_numpy()
        adjacent = np.diff(frames) == 1
        true, predicted = (
            np.diff(rows[name].to_numpy()) * adjacent for name in ("truth", "predicted")
        )
        match_count += _count_matches(frames[1:][true > 0], frames[1:][predicted > 0])
        true_onsets += int((true > 0).sum())
        predicted_onsets += int((predicted > 0).sum())
        true_switches += int(np.count_nonzero(true))
        predicted_switches += int(np.count_nonzero(predicted))
    return {
        "true_onsets": true_onsets,
        "onsets_found": match_count / true_onsets if true_onsets else np.nan,
        "onset_precision": match_count / predicted_onsets if predicted_onsets else np.nan,
        "flicker": predicted_switches / true_switches if true_switches else np.nan,
    }


def _count_matches(true: np.ndarray, predicted: np.ndarray) -> int:
    """Return the size of the maximum matching. Both are sorted, so greedy matching is optimal."""
    count = next_index = 0
    for onset in true:
        next_index = max(next_index, int(np.searchsorted(predicted, onset - ONSET_TOLERANCE)))
        if next_index < len(predicted) and predicted[next_index] <= onset + ONSET_TOLERANCE:
            count, next_index = count + 1, next_index + 1
    return count
