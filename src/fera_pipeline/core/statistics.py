"""Corrections for multiple comparisons."""

import numpy as np
from numpy.typing import ArrayLike


def adjust_holm(p_values: ArrayLike) -> np.ndarray:
    """Return Holm's (1979) adjusted `p_values`. A NaN stays NaN, and counts as no test."""
    values = np.asarray(p_values, float)
    order = values.argsort()[: (~np.isnan(values)).sum()]
    adjusted = np.full(len(values), np.nan)
    adjusted[order] = np.maximum.accumulate(values[order] * np.arange(len(order), 0, -1)).clip(0, 1)
    return adjusted
