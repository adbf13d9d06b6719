"""The report on whether motion helps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.evaluation.comparison_report import add_differences, summarize_comparison
from fera_pipeline.evaluation.evaluator import describe_left_out_labels, list_labels
from fera_pipeline.evaluation.held_out import pad_histories
from fera_pipeline.evaluation.metrics import COUNTS
from fera_pipeline.evaluation.model_report import (
    MAX_TIMELINE_COUNT,
    add_provenance,
    format_timeline_caption,
)
from fera_pipeline.evaluation.resampling import select_mean_labels
from fera_pipeline.evaluation.sequences import (
    ONSET_TOLERANCE,
    compute_event_scores,
    compute_example_scores,
)
from fera_pipeline.evaluation.tables import format_with_interval
from fera_pipeline.experiments.grid import format_combination
from fera_pipeline.experiments.temporal.comparison import (
    compare_with_first,
    compute_variable_effects,
    describe_conclusion,
)
from fera_pipeline.experiments.temporal.results import ExperimentRuns
from fera_pipeline.labels.splits import Splits
from fera_pipeline.reporting import plots
from fera_pipeline.reporting.report import Report

CURVES = ("f1", "auc", *COUNTS)
GridSettings = Sequence[Mapping[str, Any]]


def build_motion_report(
    experiments: Sequence[ExperimentRuns],
    grid: GridSettings,
    splits: Splits,
    settings: Mapping[str, Any],
) -> Report:
    """Build the report of `compare_temporal`. `experiments` starts with E1."""
    provenance, scores = experiments[0].provenance, compare_with_first(experiments)
    labels = scores["label"].unique() if len(experiments) > 1 else []
    conclusions = {label: describe_conclusion(scores, label) for label in labels}
    first = experiments[0].predictions
    mean_labels = set.intersection(
        *(set(select_mean_labels(runs.predictions)) for runs in experiments)
    )
    left_out = [label for label in list_labels(first) if label not in mean_labels]
    notices = provenance.notices + [describe_left_out_labels(left_out)] * bool(left_out)
    summary = summarize_comparison(_prefix_codes(scores), first["subject"].nunique())
    metrics = {"notices": notices, "conclusions": conclusions, "scores": scores.to_dict("records")}
    predictions = provenance.add_corpus_column(_concatenate_tables(experiments, "predictions"))
    report = Report(
        f"Does motion help? {provenance.corpus}",
        notices,
        provenance.to_dict() | metrics | {"summary": summary},
        {"predictions": predictions, "history": _concatenate_tables(experiments, "history")},
        summary=summary,
    )
    if conclusions:
        _add_answer(report, scores)
    report.add_paragraph(
        f"Means of {first['replica'].nunique()} replicas on {first['subject'].nunique()} test "
        f"subjects ({provenance.split}). E1 sees single frames; the others see motion."
    )
    _add_scores(report, scores)
    if "corpus" in predictions and predictions["corpus"].nunique() > 1:
        _add_corpus_scores(report, experiments, sorted(predictions["corpus"].unique()))
    _add_sequence_scores(report, experiments)
    _add_search(report, experiments, grid)
    _add_curves(report, experiments, grid)
    add_provenance(report, provenance, splits.folds, apply_grid(settings, grid))
    return report


def apply_grid(settings: Mapping[str, Any], grid: GridSettings) -> dict[str, Any]:
    """Return `settings` with the grid's values in place of those that it overrides."""
    applied = dict(settings)
    for variable in grid[0]:
        group, key = variable.split(".")
        values = dict.fromkeys(str(setting[variable]) for setting in grid)
        applied[group] = {**applied[group], key: f"{' or '.join(values)} (compare.grid)"}
    return applied


def _add_corpus_scores(
    report: Report, experiments: Sequence[ExperimentRuns], names: Sequence[str]
) -> None:
    corpus_by_clip = experiments[0].provenance.corpus_by_clip
    for number, name in enumerate(names, 1):
        subsets = [
            replace(
                runs,
                predictions=runs.predictions[runs.predictions["clip"].map(corpus_by_clip) == name],
            )
            for runs in experiments
        ]
        caption = f"Tested on {name} alone. The tables above pool {', '.join(names)}."
        report.add_table(
            f"test_scores_{number}", caption, build_score_summary(compare_with_first(subsets))
        )


def _concatenate_tables(experiments: Sequence[ExperimentRuns], table: str) -> pd.DataFrame:
    parts = (getattr(runs, table).assign(experiment=runs.code) for runs in experiments)
    return pd.concat(parts, ignore_index=True)


def build_score_summary(scores: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each experiment and label."""
    rows = []
    for (label, code, model), pair in scores.groupby(["label", "experiment", "model"], sort=False):
        f1, auc = pair.to_dict("records")
        rows.append(
            {
                "Label": label,
                "Experiment": f"{code} {model}",
                "F1": format_with_interval(f1["score"], f1["interval"]),
                "Trivial F1": f1["baseline"],
                "AUC": format_with_interval(auc["score"], auc["interval"]),
            }
        )
    return pd.DataFrame(rows).sort_values("Label", kind="stable")


def _add_scores(report: Report, scores: pd.DataFrame) -> None:
    report.add_table(
        "test_scores",
        "Test scores by label and frame, with 95% intervals from resampling subjects and replicas.",
        build_score_summary(scores),
    )
    if scores["experiment"].nunique() > 1:
        add_differences(report, _prefix_codes(scores), "Experiment")


def _prefix_codes(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.assign(model=scores["experiment"] + " " + scores["model"])


def _add_answer(report: Report, scores: pd.DataFrame) -> None:
    """Add a row for each label, with the motion model that gains most on each metric."""
    differences = scores.dropna(subset="verdict")
    rows: dict[str, dict[str, str]] = {}
    for row in differences.sort_values("difference", na_position="first").itertuples():
        gain = format_with_interval(row.difference, row.difference_interval, "+")
        cells = rows.setdefault(row.label, {"Label": describe_label(row.label)})
        cells[f"Largest gain in {row.metric.upper()}"] = f"{row.experiment}: {gain}, {row.verdict}"
    table = pd.DataFrame([rows[label] for label in differences["label"].unique()])
    report.add_heading("The answer")
    caption = "For each label, the model that gains most over E1, with its 95% interval."
    report.add_table(
        "answer", caption, table[["Label", "Largest gain in F1", "Largest gain in AUC"]]
    )


def _average_replicas(
    experiments: Sequence[ExperimentRuns], measure: Callable[[pd.DataFrame], dict[str, float]]
) -> pd.DataFrame:
    means = {
        runs.code: pd.DataFrame(
            measure(rows) for _, rows in runs.predictions.groupby("replica")
        ).mean()
        for runs in experiments
    }
    table = pd.DataFrame(means).T.rename(columns=lambda name: name.replace("_", " ").capitalize())
    return table.rename_axis("Experiment").reset_index()


def _add_sequence_scores(report: Report, experiments: Sequence[ExperimentRuns]) -> None:
    report.add_heading("Label sets and events")
    report.add_table(
        "example_based",
        "Example-based test scores: each frame's predicted set of labels against its true set, "
        "where two empty sets agree in full. With one label, all equal the accuracy.",
        _average_replicas(experiments, compute_example_scores),
    )
    report.add_table(
        "events",
        f"Event-level test scores. An onset is found within {ONSET_TOLERANCE} frames. Flicker is "
        "predicted switches for each true one, so 1 is ideal.",
        _average_replicas(experiments, compute_event_scores).astype({"True onsets": int}),
    )
    first = {runs.code: runs.predictions.query("replica == 1") for runs in experiments}
    for label in first["E1"]["label"].unique()[:MAX_TIMELINE_COUNT]:
        caption = f"{format_timeline_caption(label)} Each experiment's first replica."
        report.add_figure(f"timeline_{label}", caption, plots.plot_timelines(first, label))


def _add_search(report: Report, experiments: Sequence[ExperimentRuns], grid: GridSettings) -> None:
    report.add_heading("Settings and training time")
    history = report.data["history"]
    best = history.query("chosen and best").groupby(["experiment", "fold", "setting"])
    report.add_table(
        "best_settings",
        "Each experiment's best setting and epoch, chosen on each fold's validation subjects. "
        "Scores are validation means over the replicas.",
        pd.DataFrame(
            {
                "Experiment": code,
                "Fold": fold,
                "Setting": format_combination(grid[setting]),
                "Best epoch of each replica": ", ".join(map(str, runs["epoch"])),
                **{metric.upper(): runs[f"validation_{metric}"].mean() for metric in CURVES[:2]},
                **{name.upper(): round(runs[f"validation_{name}"].mean()) for name in COUNTS},
            }
            for (code, fold, setting), runs in best
        ),
    )
    if effects := [row for runs in experiments for row in compute_variable_effects(runs, grid)]:
        report.add_table(
            "variable_effects",
            "The effect of each design variable on each validation metric: its best value, and "
            "the change from its worst. For FP and FN, fewer is better.",
            pd.DataFrame(effects),
        )
    report.add_table(
        "training_time",
        "Seconds of training and validation, without the frozen stages, which run once.",
        pd.DataFrame(
            {
                "Experiment": code,
                "Device": epochs["device"].iloc[0],
                "Runs": int(epochs["best"].sum()),
                "An epoch": f"{epochs['seconds'].mean():.2f}",
                "A run": f"{epochs['seconds'].sum() / epochs['best'].sum():.1f}",
                "All runs": f"{epochs['seconds'].sum():.0f}",
            }
            for code, epochs in history.groupby("experiment")
        ),
    )


def _compute_validation_curves(history: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each replica and epoch: the mean of the folds."""
    columns = {f"validation_{metric}": metric for metric in CURVES}
    padded = pad_histories(history, ["fold", "replica"])
    means = padded.groupby(["replica", "epoch"])[list(columns)].mean()
    return means.rename(columns=columns).reset_index()


def _add_curves(report: Report, experiments: Sequence[ExperimentRuns], grid: GridSettings) -> None:
    report.add_heading("Curves by epoch")
    chosen = {
        runs.code: _compute_validation_curves(runs.history.query("chosen")) for runs in experiments
    }
    report.add_figure(
        "replicas",
        "Validation scores of each experiment's best setting at a threshold of 0.5: the mean and "
        "standard error over the replicas. One that stopped early keeps its last value.",
        plots.plot_epoch_curves(chosen, CURVES),
    )
    for runs in experiments:
        lines = {
            format_combination(grid[setting]): _compute_validation_curves(epochs)
            for setting, epochs in runs.history.groupby("setting")
        }
        report.add_figure(
            f"settings_{runs.code}",
            f"{runs.code}, {runs.title}: validation scores of each setting. The repeated "
            "one has standard-error bars.",
            plots.plot_epoch_curves(lines, CURVES),
        )
