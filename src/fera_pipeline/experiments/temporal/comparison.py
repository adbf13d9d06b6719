"""The tables that compare experiments E2 to E6 with E1."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fera_pipeline.evaluation.comparison import BETTER, METRICS, TOO_FEW, WORSE, compare_models
from fera_pipeline.evaluation.metrics import COUNTS
from fera_pipeline.evaluation.resampling import MEAN, MIN_SUBJECT_COUNT
from fera_pipeline.experiments.temporal.results import ExperimentRuns


def compare_with_first(experiments: Sequence[ExperimentRuns]) -> pd.DataFrame:
    """Return the table of `compare_models`, with each row's `experiment` code and `model` title."""
    titles = {runs.code: runs.title for runs in experiments}
    scores = compare_models({runs.code: runs.predictions for runs in experiments})
    scores.insert(0, "experiment", scores["model"])
    return scores.assign(model=scores["experiment"].map(titles))


def describe_conclusion(scores: pd.DataFrame, label: str) -> str:
    """Return a sentence on whether the data support that motion helps to detect `label`."""
    rows = scores[(scores["label"] == label) & (scores["experiment"] != "E1")]
    if (rows["verdict"] == TOO_FEW).all():
        subject = "one of its labels" if label == MEAN else "it"
        return (
            f"Fewer than {MIN_SUBJECT_COUNT} test subjects show {subject}, or lack it: too few to "
            "tell whether motion helps."
        )
    sentences = []
    for metric in METRICS:
        by_verdict = rows[rows["metric"] == metric].groupby("verdict")["experiment"].agg(", ".join)
        claim = "support" if BETTER in by_verdict else "do not support"
        wording = {BETTER: "better than E1", WORSE: "worse than E1"}
        details = "; ".join(
            f"{wording.get(key, key)}: {codes}" for key, codes in by_verdict.items()
        )
        sentences.append(f"By {metric.upper()}, the data {claim} that motion helps ({details}).")
    return " ".join(sentences)


def compute_variable_effects(
    experiment: ExperimentRuns, grid: Sequence[Mapping[str, Any]]
) -> list[dict[str, str]]:
    """Return by grid variable and validation metric the best value, and its gain over the worst.

    Means are over the other variables and the folds, at each run's best epoch.
    """
    runs = experiment.history.query("best and replica == 1")
    rows = []
    for variable in grid[0]:
        value = runs["setting"].map(dict(enumerate(str(setting[variable]) for setting in grid)))
        if value.nunique() < 2:
            continue
        row = {"Experiment": experiment.code, "Variable": variable.split(".")[1]}
        for metric in (*METRICS, *COUNTS):
            means = runs[f"validation_{metric}"].groupby(value).mean().dropna()
            ranked = means.sort_values(ascending=metric in ("fp", "fn"))
            if len(ranked) < 2 or ranked.iloc[0] == ranked.iloc[-1]:
                row[metric.upper()] = "no effect"
            else:
                gain, digits = ranked.iloc[0] - ranked.iloc[-1], 1 if metric in COUNTS else 3
                row[metric.upper()] = f"{ranked.index[0]} ({gain:+.{digits}f})"
        rows.append(row)
    return rows
