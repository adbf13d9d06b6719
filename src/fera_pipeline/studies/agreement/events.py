"""One-to-one matching of events."""

import numpy as np

from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals


def match_events(first: Intervals, second: Intervals, tolerance: float) -> np.ndarray:
    """(2, matches) indices of events that overlap or are under `tolerance` seconds apart.

    Each event is matched at most once, greedily by intersection over union.
    """
    margin = tolerance - TIME_TOLERANCE
    lower = second.ends.searchsorted(first.starts - margin, "right")
    counts = np.maximum(second.starts.searchsorted(first.ends + margin) - lower, 0)
    left = np.repeat(np.arange(len(first)), counts)
    right = np.arange(len(left)) + np.repeat(lower - counts.cumsum() + counts, counts)
    starts = np.array([first.starts[left], second.starts[right]])
    ends = np.array([first.ends[left], second.ends[right]])
    overlaps = (ends.min(axis=0) - starts.max(axis=0)) / (ends.max(axis=0) - starts.min(axis=0))
    order = np.argsort(-overlaps, kind="stable")
    left_by_right: dict[int, int] = {}
    matched_left = set()
    for left_index, right_index in zip(left[order].tolist(), right[order].tolist(), strict=True):
        if left_index not in matched_left and right_index not in left_by_right:
            left_by_right[right_index] = left_index
            matched_left.add(left_index)
    return np.array([list(left_by_right.values()), list(left_by_right)], int)
