"""The tables that compare experiments with each other and with E1."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import divide_or_nan
from fera_pipeline.evaluation.resampling import (
    DRAW_COUNT,
    MEAN,
    MIN_SUBJECT_COUNT,
    Draws,
    SubjectResampler,
    count_supporting_subjects,
)
from fera_pipeline.evaluation.tables import list_displayed_labels

METRICS = ("f1", "auc")
BETTER, WORSE, UNCLEAR, TOO_FEW = "better", "worse", "no clear difference", "too few subjects"


def compare_models(
    predictions: Mapping[str, pd.DataFrame], exclusive: bool = False
) -> pd.DataFrame:
    """Return a row for each model, label and metric: its score, and its gain over the first model.

    Scores are means over replicas. Each resample draws subjects, the same for every model, and
    replicas, so an interval covers both. The differences' intervals hold jointly at 95% for all
    the models (Bonferroni), since any of them could be read as the finding. The mean is over the
    labels that have both classes for every model.

    Args:
        predictions: each model's test rows, with a `replica` column.
        exclusive: whether the labels are exclusive classes, which adds `accuracy` under `MEAN`.
    """
    resampler = SubjectResampler(pd.concat(rows["subject"] for rows in predictions.values()))
    joint_level = 1 - 0.05 / max(len(predictions) - 1, 1)
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(map(count_supporting_subjects, predictions.values()))
    subject_counts = counts.fillna(0).min().to_dict()
    mean_labels = [label for label, count in subject_counts.items() if count]
    # Resampling cannot estimate the variance of a label that few subjects show.
    subject_counts[MEAN] = min((subject_counts[label] for label in mean_labels), default=0)
    reference: dict[tuple[str, str], np.ndarray] = {}
    records = []
    for model_index, (model, test_rows) in enumerate(predictions.items()):
        replicas = []
        for _, rows in test_rows.groupby("replica"):
            replicas.append(resampler.resample_scores(rows, mean_labels))
            if exclusive:
                replicas[-1][MEAN] |= resample_accuracy(resampler, rows)
        count = len(replicas)
        indices = np.column_stack([np.arange(count), rng.integers(count, size=(count, DRAW_COUNT))])
        keys = list(product(list_displayed_labels(replicas[0]), METRICS))
        for label, metric in keys + [(MEAN, "accuracy")] * exclusive:
            by_replica = np.array([scores[label][metric] for scores in replicas])
            draws = np.take_along_axis(by_replica, indices, axis=0).mean(axis=0)
            record = {
                "model": model,
                "label": label,
                "metric": metric,
                "score": draws[0],
                "interval": resampler.compute_interval(draws),
                "standard_deviation": pd.Series(by_replica[:, 0]).std(),
                "standard_error": pd.Series(by_replica[:, 0]).sem(),
                "baseline": replicas[0][label].get(f"baseline_{metric}", [0.5])[0],
            }
            gain = draws - reference.setdefault((label, metric), draws)
            if model_index:
                interval = resampler.compute_interval(gain, joint_level)
                support = resampler.group_count if metric == "accuracy" else subject_counts[label]
                record |= {
                    "difference": gain[0],
                    "difference_interval": interval,
                    "verdict": get_verdict(interval, support),
                }
            records.append(record)
    return pd.DataFrame(records)


def resample_accuracy(resampler: SubjectResampler, rows: pd.DataFrame) -> Draws:
    """Return the `accuracy` of exclusive classes, and that of the most frequent class."""
    frames = rows[rows["truth"] == 1]
    totals = resampler.resample_sums(frames["subject"], frames[["predicted", "truth"]].to_numpy())
    baseline = frames["label"].value_counts(normalize=True).max()
    return {"accuracy": divide_or_nan(*totals.T), "baseline_accuracy": np.array([baseline])}


def get_metric_title(metric: str) -> str:
    return metric.upper() if metric in METRICS else metric


def get_verdict(interval: tuple[float, float] | None, subjects: int) -> str:
    if subjects < MIN_SUBJECT_COUNT or interval is None:
        return TOO_FEW
    return BETTER if interval[0] > 0 else WORSE if interval[1] < 0 else UNCLEAR
