"""Scores with intervals from resampling subjects, since a subject's frames are correlated."""

from collections.abc import Collection
from statistics import NormalDist

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import (
    COUNTS,
    average_labels,
    classify_outcomes,
    compute_rates,
    count_wins,
    divide_or_nan,
)

DRAW_COUNT = 4000
MIN_SUBJECT_COUNT = 5
MAX_GROUP_COUNT = 200
MIN_DEFINED_DRAWS = 100
MEAN = "mean"
Draws = dict[str, np.ndarray]


def count_supporting_subjects(predictions: pd.DataFrame) -> dict[str, int]:
    """Return by label the number of subjects with a positive frame, or with a negative if fewer."""
    groups = predictions.groupby(["label", "truth"])["subject"].nunique()
    counts = groups.unstack(fill_value=0).reindex(columns=[0, 1], fill_value=0).min(axis=1)
    return {str(label): int(count) for label, count in counts.items()}


def select_mean_labels(predictions: pd.DataFrame) -> list[str]:
    """Return the labels that are both present and absent, for which every metric is defined."""
    return [label for label, count in count_supporting_subjects(predictions).items() if count]


class SubjectResampler:
    """Scores any model on the same resamples of `subjects`, so that differences are paired.

    A score has the shape (1 + DRAW_COUNT,): the point estimate, then one value for each resample.
    Past `MAX_GROUP_COUNT` subjects, as when each image is a subject, they are resampled in groups.

    Attributes:
        weights: (1 + DRAW_COUNT, groups) how often each draw holds each group, in sorted order.
    """

    def __init__(self, subjects: pd.Series) -> None:
        names = sorted(subjects.unique())
        self.group_count = min(len(names), MAX_GROUP_COUNT)
        self._group_by_subject = {
            name: index % self.group_count for index, name in enumerate(names)
        }
        resamples = np.random.default_rng(0).multinomial(
            self.group_count, [1 / self.group_count] * self.group_count, DRAW_COUNT
        )
        self.weights = np.vstack([np.ones(self.group_count), resamples])

    def resample_scores(
        self, predictions: pd.DataFrame, mean_labels: Collection[str]
    ) -> dict[str, Draws]:
        """Return each label's metrics, and under `MEAN` the mean of rates and sum of counts.

        `MEAN` is over `mean_labels` in every draw, and NaN in a draw that lacks a class of one.
        """
        by_label = {
            str(label): self._score_label(rows) for label, rows in predictions.groupby("label")
        }
        included = np.array([label in mean_labels for label in by_label])
        overall: Draws = {}
        for metric in next(iter(by_label.values())):
            values = np.array([scores[metric] for scores in by_label.values()])
            is_count = metric in COUNTS
            overall[metric] = (
                values[included].sum(0) if is_count else average_labels(values, included)
            )
        undefined = np.isnan(overall["auc"]) | (included.sum() < len(mean_labels))
        for metric in overall.keys() - COUNTS:
            overall[metric][undefined] = np.nan
        return by_label | {MEAN: overall}

    def resample_sums(self, subjects: pd.Series, values: np.ndarray) -> np.ndarray:
        """Return the (1 + DRAW_COUNT, columns) totals of the (rows, columns) `values`."""
        group = subjects.map(self._group_by_subject).to_numpy(np.int64)
        by_group = [np.bincount(group, column, self.group_count) for column in values.T]
        return self.weights @ np.column_stack(by_group)

    def _score_label(self, rows: pd.DataFrame) -> Draws:
        group = rows["subject"].map(self._group_by_subject).to_numpy(np.int64)
        truth = rows["truth"].to_numpy(bool)
        score = rows["score"].fillna(-np.inf).to_numpy()  # a missing score ranks lowest
        bin_index = 4 * group + classify_outcomes(truth, rows["predicted"].to_numpy(bool))
        counts = self.weights @ np.bincount(bin_index, minlength=4 * self.group_count).reshape(
            -1, 4
        )
        # AUC counts pairs, so the wins between subjects give it exactly for any resample.
        positive_order = np.flatnonzero(truth)[np.argsort(score[truth])]
        positives, positive_groups = score[positive_order], group[positive_order]
        win_counts = [
            np.bincount(
                positive_groups,
                count_wins(positives, score[~truth & (group == other)]),
                self.group_count,
            )
            for other in range(self.group_count)
        ]
        tp, tn, fp, fn = counts.T
        concordant_pairs = (self.weights @ np.array(win_counts) * self.weights).sum(axis=1)
        area = divide_or_nan(concordant_pairs, (tp + fn) * (tn + fp))
        return compute_rates(counts) | {"auc": area} | dict(zip(COUNTS, counts.T, strict=True))

    def compute_interval(
        self, draws: np.ndarray, level: float = 0.95
    ) -> tuple[float, float] | None:
        """Return the expanded percentile interval; None with one subject or few defined draws.

        Plain percentiles are too narrow for a few subjects; this widens them as Student's t does.
        """
        from scipy.special import stdtrit

        defined = draws[1:][~np.isnan(draws[1:])]
        if self.group_count < 2 or len(defined) < MIN_DEFINED_DRAWS:
            return None
        expanded_quantile = np.sqrt(self.group_count / (self.group_count - 1)) * stdtrit(
            self.group_count - 1, (1 - level) / 2
        )
        tail = NormalDist().cdf(expanded_quantile)
        low, high = np.quantile(defined, [tail, 1 - tail])
        return float(low), float(high)
