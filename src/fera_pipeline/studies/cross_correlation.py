"""Windowed cross-correlation of two series with gaps. Lengths are in samples."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

MAX_CORRELATION = 0.999  # keeps Fisher's z finite
_MIN_VARIANCE = 1e-10


class Windows(NamedTuple):
    length: int
    step: int
    max_lag: int

    @property
    def extent(self) -> int:
        """The samples that one window needs at all its lags."""
        return self.length + self.max_lag


def _correlate_forward(leading: np.ndarray, following: np.ndarray, windows: Windows) -> np.ndarray:
    """(..., windows, max_lag + 1) Pearson's r, with `following` 0 to `max_lag` samples later."""
    size = fft.next_fast_len(windows.extent, real=True)

    def transform_moments(values: np.ndarray, length: int) -> np.ndarray:
        is_known, filled = ~np.isnan(values), np.nan_to_num(values)
        views = sliding_window_view(
            np.array([is_known, filled, filled**2]), windows.extent, axis=-1
        )
        return fft.rfft(views[..., :: windows.step, :length], size)

    first = transform_moments(leading, windows.length).conj()
    second = transform_moments(following, windows.extent)
    # Each product sums one moment over the samples that both series have at a lag.
    sums = fft.irfft(first[[0, 1, 0, 2, 0, 1]] * second[[0, 0, 1, 0, 2, 1]], size)
    counts = sums[0, ..., : windows.max_lag + 1].round()
    counts[2 * counts < windows.length] = np.nan
    mean_x, mean_y, square_x, square_y, product = sums[1:, ..., : windows.max_lag + 1] / counts
    variances = np.array([square_x - mean_x**2, square_y - mean_y**2])
    variances[variances < _MIN_VARIANCE] = np.nan
    return (product - mean_x * mean_y) / np.sqrt(variances.prod(axis=0))


def correlate_windows(first: np.ndarray, second: np.ndarray, windows: Windows) -> np.ndarray:
    """Return (..., windows, 2 * max_lag + 1) Pearson's r, at lags from `-max_lag` to `max_lag`.

    `first` and `second` are (..., samples), with at least `windows.extent` samples. At a positive
    lag `first` leads. r is NaN where under half of a window has both values, or either is constant.
    """
    backward = _correlate_forward(second, first, windows)[..., :0:-1]
    return np.concatenate([backward, _correlate_forward(first, second, windows)], axis=-1)


def average_correlations(correlations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return by pair the (lags,) mean Fisher's z, the mean absolute z, and the windows' number.

    `correlations` is (pairs, windows, lags). A window counts only if it has a correlation at every
    lag, so that the lags are comparable.
    """
    is_complete = ~np.isnan(correlations).any(axis=2, keepdims=True)
    z = np.where(is_complete, np.arctanh(correlations.clip(-MAX_CORRELATION, MAX_CORRELATION)), 0)
    counts = is_complete.sum(axis=1)
    divisors = np.where(counts, counts, np.nan)
    return z.sum(axis=1) / divisors, (abs(z).sum(axis=1) / divisors).mean(axis=1), counts[:, 0]
