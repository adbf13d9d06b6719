"""Scores as the tables that the terminal and the report both show."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.evaluation.metrics import COUNTS
from fera_pipeline.evaluation.resampling import MEAN

Scores = Mapping[str, Mapping[str, Any]]


class Table(NamedTuple):
    name: str
    caption: str
    rows: pd.DataFrame


def list_displayed_labels(scores: Mapping[str, Any]) -> list[str]:
    """Return the labels, and their mean where there are several."""
    labels = [label for label in scores if label != MEAN]
    return labels if len(labels) == 1 else [*labels, MEAN]


def format_with_interval(
    value: float | None, interval: Sequence[float] | None, sign: str = ""
) -> str:
    if value is None or np.isnan(value):
        return "undefined"
    is_narrow = interval and interval[1] - interval[0] < 0.05
    bound_format = f"{sign}.3f" if sign or is_narrow else ".2f"
    text = f"{value:{sign}.3f}"
    return (
        f"{text} ({interval[0]:{bound_format}} to {interval[1]:{bound_format}})"
        if interval
        else text
    )


def format_score(scores: Mapping[str, Any], metric: str, interval: bool = True) -> str:
    return format_with_interval(
        scores[metric], scores.get(f"{metric}_interval") if interval else None
    )


def _add_excluded_labels(table: pd.DataFrame, scores: Scores) -> pd.DataFrame:
    """Add a column that names, in the mean's row, the labels that the mean excludes."""
    left_out = ", ".join(scores[MEAN].get("left_out", ()))
    if not left_out or MEAN not in list_displayed_labels(scores):
        return table
    return table.assign(**{"Leaves out": np.where(table["Label"] == MEAN, left_out, "")})


def build_score_table(scores: Scores, intervals: bool = True) -> pd.DataFrame:
    columns = {"F1": "f1", "Trivial F1": "baseline_f1", "AUC": "auc"}
    table = pd.DataFrame(
        {
            "Label": label,
            **{
                title: format_score(scores[label], key, intervals) for title, key in columns.items()
            },
            **{name.upper(): scores[label][name] for name in COUNTS},
        }
        for label in list_displayed_labels(scores)
    )
    return _add_excluded_labels(table, scores)


def build_view_table(by_view: Mapping[str, Scores]) -> Table:
    """Return a row for each view, with the mean over labels; metrics.json has every label."""
    tables = {view: build_score_table(scores).tail(1) for view, scores in by_view.items()}
    rows = pd.concat(tables, names=["View"]).reset_index("View")
    return Table("view_scores", "Each view alone; 95% intervals.", rows)


def build_accuracy_table(class_scores: Mapping[str, Any]) -> Table:
    parts = {
        "All": class_scores,
        "Without copies of training images": class_scores.get("without_copies"),
    }
    parts |= {f"Of {name}": scores for name, scores in class_scores.get("corpora", {}).items()}
    rows = pd.DataFrame(
        {
            "Test frames": name,
            "Count": scores["frames"],
            "Accuracy": format_score(scores, "accuracy"),
            "Mean by class": format_score(scores, "mean_class_accuracy"),
            "Trivial": format_score(scores, "baseline_accuracy"),
        }
        for name, scores in parts.items()
        if scores
    )
    return Table(
        "accuracy",
        "Accuracy. The trivial classifier always predicts the most frequent class.",
        rows,
    )


def build_intensity_table(scores: Scores) -> Table:
    columns = {"ICC(3,1)": "icc", "Pearson's r": "r", "MAE": "mae", "Trivial MAE": "baseline_mae"}
    rows = pd.DataFrame(
        {
            "Label": label,
            **{title: format_score(scores[label], key) for title, key in columns.items()},
        }
        for label in list_displayed_labels(scores)
    )
    caption = "Intensity, from 0 to 5. The trivial estimate is always 0."
    return Table("intensity", caption, _add_excluded_labels(rows, scores))
