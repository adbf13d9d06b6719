"""Multi-class AdaBoost (SAMME) with stumps, on binned features, for feature selection."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

BINS = 64
BLOCK_VALUE_COUNT = 2**18  # of features times images, so that they stay in the processor's cache


class Stump(NamedTuple):
    """Predicts `low` where the feature's bin is at most `last_low_bin`, and otherwise `high`."""

    feature: int
    last_low_bin: int
    low: int
    high: int
    weight: float = 0

    def predict_classes(self, bins: np.ndarray) -> np.ndarray:
        return np.where(bins[self.feature] <= self.last_low_bin, self.low, self.high)


def fit_stumps(
    bins: np.ndarray, truth: np.ndarray, rounds: int, candidates: int, seed: int
) -> Iterator[Stump]:
    """Yield each round's best stump among `candidates` random features.

    Args:
        bins: (features, images) uint8 below `BINS`. It may be memory-mapped.
        truth: (images,) class numbers.
    """
    rng, classes = np.random.default_rng(seed), int(truth.max()) + 1
    weights = np.full(len(truth), 1 / len(truth))
    for _ in range(rounds):
        sampled = np.sort(rng.choice(len(bins), min(candidates, len(bins)), replace=False))
        stump = _find_purest_split(
            sampled, _compute_histograms(bins, sampled, truth, weights, classes)
        )
        is_wrong = stump.predict_classes(bins) != truth
        error = max(weights[is_wrong].sum(), 1e-12)
        gain = (1 - error) / error * (classes - 1)
        if gain > 1:  # otherwise it is no better than chance
            yield stump._replace(weight=float(np.log(gain)))
            weights[is_wrong] *= gain
            weights /= weights.sum()


def _compute_histograms(
    bins: np.ndarray, sampled: np.ndarray, truth: np.ndarray, weights: np.ndarray, classes: int
) -> torch.Tensor:
    """Return (sampled, classes, BINS) sums of weights."""
    sums = torch.zeros(len(sampled), classes * BINS, dtype=torch.float64)
    step, offsets = max(BLOCK_VALUE_COUNT // len(truth), 1), torch.from_numpy(truth * BINS)
    for start in range(0, len(sampled), step):
        cells = torch.from_numpy(bins[sampled[start : start + step]]).long().add_(offsets)
        sums[start : start + step].scatter_add_(
            1, cells, torch.from_numpy(weights).expand_as(cells)
        )
    return sums.view(len(sampled), classes, BINS)


def _find_purest_split(sampled: np.ndarray, histograms: torch.Tensor) -> Stump:
    """Return the split with the least Gini impurity."""
    low = histograms.cumsum(2)
    high = low[..., -1:] - low
    purity = sum(branch.square().sum(1) / branch.sum(1).clamp(min=1e-300) for branch in (low, high))
    index, last_low_bin = divmod(int(torch.as_tensor(purity).argmax()), BINS)
    predictions = (int(branch[index, :, last_low_bin].argmax()) for branch in (low, high))
    return Stump(int(sampled[index]), last_low_bin, *predictions)
