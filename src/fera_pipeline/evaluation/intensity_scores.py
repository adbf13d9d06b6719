"""Scores for intensities from 0 to 5."""

from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import average_labels, divide_or_nan
from fera_pipeline.evaluation.resampling import MEAN, Draws, SubjectResampler


def compute_intensity_scores(rows: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return ICC(3,1), Pearson's r and MAE from `subject`, `label`, `truth` and `estimate`.

    Without a face, the estimate is 0. `baseline_mae` is that of always predicting 0. The mean is
    over the labels whose true intensity varies, which it lists as `labels`.
    """
    resampler = SubjectResampler(rows["subject"])
    by_label = {
        str(label): _resample_scores(label_rows, resampler)
        for label, label_rows in rows.groupby("label")
    }
    names = np.array(list(by_label))
    included = ~np.isnan([draws["r"][0] for draws in by_label.values()])
    by_label[MEAN] = {
        metric: average_labels(np.array([draws[metric] for draws in by_label.values()]), included)
        for metric in next(iter(by_label.values()))
    }
    scores: dict[str, dict[str, Any]] = {
        label: {name: None if np.isnan(draws[name][0]) else float(draws[name][0]) for name in draws}
        | {
            f"{name}_interval": resampler.compute_interval(draws[name])
            for name in ("icc", "r", "mae")
        }
        for label, draws in by_label.items()
    }
    scores[MEAN] |= {"labels": names[included].tolist(), "left_out": names[~included].tolist()}
    return scores


def _resample_scores(rows: pd.DataFrame, resampler: SubjectResampler) -> Draws:
    x, y = (rows[column].fillna(0).to_numpy(np.float64) for column in ("truth", "estimate"))
    terms = np.column_stack([np.ones_like(x), x, y, x * x, y * y, x * y, np.abs(x - y)])
    count, *sums = resampler.resample_sums(rows["subject"], terms).T
    mean_x, mean_y, mean_xx, mean_yy, mean_xy, error = (
        divide_or_nan(total, count) for total in sums
    )
    variance_x, variance_y = (
        np.where(variance > 1e-12, variance, 0)
        for variance in (mean_xx - mean_x**2, mean_yy - mean_y**2)
    )
    covariance = mean_xy - mean_x * mean_y
    # Against a varying truth, a constant estimate scores 0; a constant truth cannot be scored.
    constant_score = np.where(variance_x > 0, 0, np.nan)
    both_vary = variance_x * variance_y > 0
    return {
        # With two raters, (BMS - EMS) / (BMS + EMS) reduces to this.
        "icc": np.where(
            both_vary, divide_or_nan(2 * covariance, variance_x + variance_y), constant_score
        ),
        "r": np.where(
            both_vary, divide_or_nan(covariance, np.sqrt(variance_x * variance_y)), constant_score
        ),
        "mae": error,
        "baseline_mae": mean_x,
    }
