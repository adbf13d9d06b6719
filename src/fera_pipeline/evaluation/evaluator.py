"""From predictions to scores with intervals, beside the trivial baseline."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.breakdown import score_groups
from fera_pipeline.evaluation.class_scores import compute_class_scores
from fera_pipeline.evaluation.held_out import HeldOutScores, concat_histories, pad_histories
from fera_pipeline.evaluation.intensity_scores import compute_intensity_scores
from fera_pipeline.evaluation.metrics import COUNTS
from fera_pipeline.evaluation.predictions import build_fold_predictions, build_intensity_rows
from fera_pipeline.evaluation.provenance import BASELINE_NOTICE, Provenance
from fera_pipeline.evaluation.resampling import (
    MEAN,
    MIN_SUBJECT_COUNT,
    SubjectResampler,
    count_supporting_subjects,
    select_mean_labels,
)
from fera_pipeline.evaluation.summary import judge_labels, summarize_evaluation
from fera_pipeline.evaluation.tables import (
    Table,
    build_accuracy_table,
    build_intensity_table,
    build_score_table,
    build_view_table,
)
from fera_pipeline.models.failed_labels import describe_failed_labels
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.store.volumes import Volumes

MAX_SCORED_FOLD_COUNT = 50


@dataclass(frozen=True)
class Evaluation:
    """A model's predictions and scores.

    Attributes:
        test: for each label and for `MEAN`, the scores pooled over all folds' test subjects.
        by_fold: the same for each fold alone, unless there are over `MAX_SCORED_FOLD_COUNT`.
        thresholds: by fold, then label.
        levels: the test split's intensities, with `truth` and `estimate`.
        more_scores: `classes`, `intensity`, `corpora` and `views` where they apply, and what a
            study adds.
        tables: `extra_scores`, formatted.
        curves: the test folds' scores by epoch, as `pad_histories` gives them.
    """

    title: str
    provenance: Provenance
    predictions: pd.DataFrame
    test: dict[str, dict[str, Any]]
    by_fold: dict[int, dict[str, dict[str, Any]]] = field(default_factory=dict)
    thresholds: dict[int, dict[str, float]] = field(default_factory=dict)
    intensities: pd.DataFrame = field(default_factory=pd.DataFrame)
    extra_scores: dict[str, Any] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    curves: pd.DataFrame = field(default_factory=pd.DataFrame)

    @cached_property
    def test_rows(self) -> pd.DataFrame:
        return self.predictions[self.predictions["split"] == "test"]

    @cached_property
    def by_subject(self) -> pd.DataFrame:
        """The table of `score_groups`; empty where nearly every image is a separate subject."""
        rows = self.test_rows
        has_repeats = len(rows) > 2 * rows["subject"].nunique() * rows["label"].nunique()
        return score_groups(rows, "subject") if has_repeats else pd.DataFrame()

    @cached_property
    def verdicts(self) -> dict[str, str]:
        return judge_labels(self.test, count_supporting_subjects(self.test_rows))

    @cached_property
    def summary(self) -> str:
        return summarize_evaluation(self)

    @property
    def notices(self) -> list[str]:
        count = self.test_rows["subject"].nunique()
        notice = f"Few test subjects: with {count}, an interval understates how much people differ."
        notices = self.provenance.notices + [notice] * (count < MIN_SUBJECT_COUNT)
        if left_out := self.test[MEAN]["left_out"]:
            notices.append(describe_left_out_labels(left_out))
        if "corpora" in self.extra_scores:
            names = ", ".join(self.extra_scores["corpora"])
            notices.append(f"Several test corpora: scores that name no corpus pool {names}.")
        return list(dict.fromkeys(notices))

    @property
    def failures(self) -> list[str]:
        """A sentence for each label that is untested or no better than the trivial baseline."""
        return [f"{label} {reason}" for label, reason in describe_failed_labels(self.test).items()]

    def build_corpus_tables(self) -> list[Table]:
        """Return a table of scores for each test corpus, if there are several."""
        return [
            Table(
                f"test_scores_{number}",
                f"Tested on {name}; 95% intervals.",
                build_score_table(scores),
            )
            for number, (name, scores) in enumerate(self.extra_scores.get("corpora", {}).items(), 1)
        ]

    def build_metrics(self) -> dict[str, Any]:
        """Return the content of `metrics.json`."""
        rows = self.test_rows
        frames = rows.drop_duplicates(["clip", "frame"])
        return {
            "format_version": 1,
            "model": self.title,
            "summary": self.summary,
            **self.provenance.to_dict(),
            "notices": self.notices,
            "test_subjects": int(rows["subject"].nunique()),
            "test_frames": len(frames),
            "test_frames_without_face": int(frames["score"].isna().sum()),
            "test": self.test,
            **self.extra_scores,
            "folds": self.by_fold,
            "subjects": self.by_subject.to_dict("records"),
            "thresholds": self.thresholds,
            "left_out": [exclusion._asdict() for exclusion in self.provenance.exclusions],
        }


def describe_left_out_labels(labels: Sequence[str]) -> str:
    return (
        f"The mean leaves out {', '.join(labels)}: a label is scored only if it is both present "
        "and absent in the test frames."
    )


def list_labels(predictions: pd.DataFrame) -> list[str]:
    """Return the model's labels, including those that are unknown in every row."""
    return predictions["label"].astype("category").cat.categories.astype(str).tolist()


def compute_scores(
    predictions: pd.DataFrame, mean_labels: Sequence[str] | None = None
) -> dict[str, dict[str, Any]]:
    """Return JSON values by label and metric; an undefined score is None.

    `MEAN` is over `mean_labels`, by default those with both classes. It lists them as `labels`,
    and the others as `left_out`.
    """
    if predictions.empty:
        raise InputError("No test subject has a usable clip. Repair the clips that were excluded.")
    resampler = SubjectResampler(predictions["subject"])
    if mean_labels is None:
        mean_labels = select_mean_labels(predictions)
    result: dict[str, dict[str, Any]] = {}
    for label, metrics in resampler.resample_scores(predictions, mean_labels).items():
        metrics["f1_gain"] = metrics["f1"] - metrics["baseline_f1"]
        result[label] = {
            name: _convert_to_json_value(name, draws[0]) for name, draws in metrics.items()
        }
        result[label]["baseline_auc"] = 0.5
        result[label]["2afc"] = result[label]["auc"]  # both are the share of concordant pairs
        for name in ("f1", "auc", "f1_gain"):
            result[label][f"{name}_interval"] = resampler.compute_interval(metrics[name])
    left_out = [label for label in list_labels(predictions) if label not in mean_labels]
    result[MEAN] |= {"labels": list(mean_labels), "left_out": left_out}
    return result


def _convert_to_json_value(metric: str, value: float) -> float | None:
    return None if np.isnan(value) else int(value) if metric in COUNTS else float(value)


def evaluate_rows(
    title: str,
    provenance: Provenance,
    predictions: pd.DataFrame,
    levels: pd.DataFrame,
    outputs: Outputs,
    thresholds: dict[int, dict[str, float]],
    copies: Collection[str] = (),
) -> Evaluation:
    """Score the test rows. `copies` are the clips that repeat a training image."""
    predictions = provenance.add_corpus_column(predictions)
    if "view" not in predictions and len(set(provenance.view_by_clip.values())) > 1:
        views = predictions["clip"].map(provenance.view_by_clip)
        predictions = predictions.assign(view=views.astype("category"))
    test = predictions[predictions["split"] == "test"]
    pooled = compute_scores(test)
    # One subject seldom shows every class, so each subset averages the classes that it has.
    labels = None if outputs.exclusive else pooled[MEAN]["labels"]
    by_fold = {int(test["fold"].iloc[0]): pooled}
    if test["fold"].nunique() > MAX_SCORED_FOLD_COUNT:
        by_fold = {}
    elif test["fold"].nunique() > 1:
        by_fold = {
            int(number): compute_scores(rows, labels) for number, rows in test.groupby("fold")
        }
    more_scores: dict[str, Any] = {}
    if "corpus" in test and test["corpus"].nunique() > 1:
        more_scores["corpora"] = {
            str(name): compute_scores(rows) for name, rows in test.groupby("corpus")
        }
    tables = []
    if outputs.exclusive:
        more_scores["classes"] = compute_class_scores(test)
        if 0 < (is_copy := test["clip"].isin(copies)).sum() < len(test):
            more_scores["classes"]["without_copies"] = compute_class_scores(test[~is_copy])
        if "corpora" in more_scores:
            by_corpus = {
                str(name): compute_class_scores(rows) for name, rows in test.groupby("corpus")
            }
            more_scores["classes"]["corpora"] = by_corpus
        tables.append(build_accuracy_table(more_scores["classes"]))
    if len(levels):
        more_scores["intensity"] = compute_intensity_scores(levels)
        tables.append(build_intensity_table(more_scores["intensity"]))
    if "view" in test and test["view"].nunique() > 1:
        by_view = {str(name): compute_scores(rows, labels) for name, rows in test.groupby("view")}
        more_scores["views"] = by_view
        tables.append(build_view_table(by_view))
    if outputs.per_person_baseline and not any(
        BASELINE_NOTICE in text for text in provenance.notices
    ):
        provenance = replace(provenance, notices=[*provenance.notices, BASELINE_NOTICE])
    return Evaluation(
        title, provenance, predictions, pooled, by_fold, thresholds, levels, more_scores, tables
    )


def evaluate_folds(
    title: str,
    provenance: Provenance,
    volumes: Volumes,
    folds: Sequence[HeldOutScores],
    fixed_threshold: float | None,
    copies: Collection[str] = (),
) -> Evaluation:
    """Choose each fold's thresholds on its validation subjects, then score its test split once."""
    tables, levels, thresholds = [], [], {}
    for held_out in folds:
        fold = held_out.fold
        rows, thresholds[fold.number] = build_fold_predictions(volumes, held_out, fixed_threshold)
        if fold.test:
            tables.append(rows)
            test_volumes, names = volumes.select_split(fold, "test"), held_out.outputs.intensities
            levels.append(
                build_intensity_rows(
                    test_volumes, held_out.load_logits(), names, fold.test, fold.number
                )
            )
    predictions, intensities = (pd.concat(parts, ignore_index=True) for parts in (tables, levels))
    evaluation = evaluate_rows(
        title, provenance, predictions, intensities, folds[0].outputs, thresholds, copies
    )
    history = concat_histories(held_out for held_out in folds if held_out.fold.test)
    return replace(evaluation, curves=pad_histories(history, ["fold"]) if len(history) else history)
