"""What the reports of the two FER-2013 studies share."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.held_out import concat_histories
from fera_pipeline.evaluation.model_report import (
    CONFUSION_CAPTION,
    add_provenance,
    build_confusion_table,
)
from fera_pipeline.evaluation.tables import format_score, format_with_interval
from fera_pipeline.experiments.fer_studies.scores import Fits, Study, compute_accuracy_gains
from fera_pipeline.reporting import plots
from fera_pipeline.reporting.report import Report

GAIN_CAPTION = (
    "Intervals are 95%, from resampling test subjects. The gains are paired, and their intervals "
    "hold jointly. 'Without copies' leaves out test images that repeat one trained or tuned on."
)


def start_report(name: str, study: Study) -> Report:
    best = study.evaluations[study.best]
    rows = {name: evaluation.test_rows for name, evaluation in study.evaluations.items()}
    data = {"predictions": pd.concat(rows, names=["model"]).reset_index("model")}
    report = Report(f"{name}: {best.provenance.corpus}", best.notices, study.build_metrics(), data)
    report.summary = (
        f"{study.best_evaluation.summary} Of the saved models, it has the best validation "
        f"accuracy; these scores are on {study.best_evaluation.provenance.split}."
    )
    report.add_heading("Test scores")
    return report


def build_accuracy_columns(evaluations: Mapping[str, Evaluation], reference: str) -> pd.DataFrame:
    """Return a row for each model, with its gain over `reference` if that is among them."""
    gains = compute_accuracy_gains(reference, evaluations) if reference in evaluations else {}
    rows = {}
    for name, evaluation in evaluations.items():
        scores = evaluation.extra_scores["classes"]
        row = rows[name] = {"Model": evaluation.title, "Accuracy": format_score(scores, "accuracy")}
        if "without_copies" in scores:
            row["Without copies"] = format_score(
                scores["without_copies"], "accuracy", interval=False
            )
        row["Mean by class"] = format_score(scores, "mean_class_accuracy", interval=False)
        if gains:
            gain = format_with_interval(*gains[name], "+") if name in gains else ""
            row[f"Gain over {evaluations[reference].title}"] = gain
    return pd.DataFrame.from_dict(rows, orient="index")


def add_confusions(
    report: Report, evaluations: Mapping[str, Evaluation], published: Mapping[str, pd.DataFrame]
) -> None:
    counts = {
        evaluation.title: build_confusion_table(evaluation.extra_scores["classes"]["confusion"])
        for evaluation in evaluations.values()
    }
    report.add_heading("Confusion matrices")
    report.add_figure(
        "confusion", CONFUSION_CAPTION, plots.plot_confusion_matrices({**counts, **published})
    )


def finish_report(report: Report, study: Study, fits: Fits, settings: Mapping[str, Any]) -> None:
    titles = {name: evaluation.title for name, evaluation in study.evaluations.items()}
    report.add_heading("Training")
    histories = [
        concat_histories(results).assign(model=name)
        for name, results in fits.items()
        if results[0].history
    ]
    if histories:
        history = report.data["history"] = pd.concat(histories)
        first = history.query("fold == 1").rename(
            columns=lambda name: name.removeprefix("validation_")
        )
        # The hierarchy's epochs are those of three networks, each with different classes.
        lines = {
            titles[name]: rows
            for name, rows in first.groupby("model", sort=False)
            if name != "hierarchy"
        }
        if lines:
            curves = plots.plot_epoch_curves(lines, ["loss", "accuracy"])
            report.add_figure("training_curves", "On the first fold's validation split.", curves)
    runs = study.runs.assign(model=study.runs["model"].map(titles))
    runs = runs.assign(seconds=runs["seconds"].round().astype(int))
    table = runs.rename(columns=lambda name: name.replace("_", " ").capitalize())
    report.add_table("runs", "Each training alone.", table)
    report.add_paragraph(
        f"The model at the top of the model directory is the first fold's {titles[study.best]}, "
        "the best on that fold's validation split. Each model also has a subdirectory."
    )
    folds = [result.fold for result in max(fits.values(), key=len)]
    add_provenance(report, study.evaluations[study.best].provenance, folds, settings)
