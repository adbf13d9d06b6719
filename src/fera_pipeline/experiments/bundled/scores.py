"""Choices on the validation faces, and scores on the test faces."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.evaluation.metrics import classify_outcomes, compute_auc, compute_rates
from fera_pipeline.experiments.bundled.targets import ABSENT, PRESENT, TRACE, find_neutral_speech

CORE_AUS = tuple(f"AU{number:02d}" for number in (1, 2, 4, 5, 6, 7, 12, 15, 17, 25, 26, 43))
MIN_AUC, MIN_F1, MIN_POSITIVES = 0.95, 0.55, 10
MIN_GROUP_POSITIVES = 3
THRESHOLDS = np.arange(20, 61) / 100


def score_au(
    grades: np.ndarray, probabilities: np.ndarray, threshold: float, with_traces: bool = False
) -> dict[str, float]:
    """One AU's scores from (faces,) arrays. Traces count as present, or else are left out."""
    is_positive = grades >= (TRACE if with_traces else PRESENT)
    is_counted = is_positive | (grades == ABSENT)
    truth, scores = is_positive[is_counted], probabilities[is_counted]
    counts = np.bincount(classify_outcomes(truth, scores >= threshold), minlength=4)
    return {name: float(value) for name, value in compute_rates(counts).items()} | {
        "auc": compute_auc(truth, scores),
        "positives": int(truth.sum()),
        "negatives": int((~truth).sum()),
    }


def score_aus(
    grades: pd.DataFrame, probabilities: pd.DataFrame, threshold: float, with_traces: bool = False
) -> pd.DataFrame:
    """A row of `score_au` for each column of `probabilities`."""
    rows = {
        name: score_au(grades[name].to_numpy(), column.to_numpy(), threshold, with_traces)
        for name, column in probabilities.items()
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def choose_threshold(grades: pd.DataFrame, probabilities: pd.DataFrame) -> float:
    """The best mean F1, with and without traces. One serves all: a rare AU has too few cases."""

    def compute_mean_f1(threshold: float) -> float:
        core = probabilities[list(CORE_AUS)]
        tables = (score_aus(grades, core, threshold, traces) for traces in (False, True))
        return sum(table["f1"].mean() for table in tables)

    return float(max(THRESHOLDS, key=compute_mean_f1))


def choose_aus(scores: pd.DataFrame) -> list[str]:
    """The AUs that are good enough to ship, by the rows of `score_aus`."""
    passes = (scores["auc"] >= MIN_AUC) & (scores["f1"] >= MIN_F1)
    return list(scores.index[passes & (scores["positives"] >= MIN_POSITIVES)])


def score_groups(
    table: pd.DataFrame, grades: pd.DataFrame, probabilities: pd.DataFrame
) -> dict[str, Any]:
    """Each FairFace group's mean AUC, beside that of all FairFace faces over the same AUs."""
    is_fairface = table["source"] == "fairface"
    overall = score_aus(grades[is_fairface], probabilities[is_fairface], 0.5)["auc"]
    pose = table["drawn"].where(table["drawn"] == "turned", "other")
    groups = {}
    for column in (table["race"], table["gender"], table["age"], pose):
        for name, rows in column[is_fairface].groupby(column).groups.items():
            scores = score_aus(grades.loc[rows], probabilities.loc[rows], 0.5)
            scores = scores[scores[["positives", "negatives"]].min(axis=1) >= MIN_GROUP_POSITIVES]
            groups[f"{column.name}: {name}"] = {
                "faces": len(rows),
                "aus": len(scores),
                "auc": scores["auc"].mean(),
                "whole_auc": overall[scores.index].mean(),
            }
    return groups


def score_expressions(table: pd.DataFrame, logits: np.ndarray) -> dict[str, Any]:
    """On PublicTest's images with a majority; `contempt`, which the model lacks, is an error."""
    predicted = pd.Series(np.array(EXPRESSIONS)[logits.argmax(axis=1)], table.index)
    truth = table.loc[table["usage"] == "publictest", "majority"].dropna()
    is_right = predicted[truth.index] == truth
    speech = predicted[find_neutral_speech(table) & table["has_face"]]
    classes: Sequence[str] = sorted(set(truth))
    return {
        "fer_plus": {
            "images": len(truth),
            "accuracy": is_right.mean(),
            "recall": {name: is_right[truth == name].mean() for name in classes},
            "counts": {name: int((truth == name).sum()) for name in classes},
        },
        "neutral_speech": {"frames": len(speech), "neutral": (speech == "neutral").mean()},
    }
