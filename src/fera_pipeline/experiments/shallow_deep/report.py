"""The report on shallow against deep models, beside Chudasama et al.'s figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.model_report import build_confusion_table
from fera_pipeline.experiments.fer_studies import report as study_report
from fera_pipeline.experiments.fer_studies.scores import Fits, Study
from fera_pipeline.experiments.protocols import build_departure_table
from fera_pipeline.labels.valence import NEGATIVE_EXPRESSIONS
from fera_pipeline.reporting.report import Report

# Training and test error, from their figure 4.
PAPER_ERRORS = {
    "eigenfaces_svm": (0.760, 0.780),
    "eigenfaces_network": (0.654, 0.699),
    "gabor_svm": (0.570, 0.609),
    "gabor_network": (0.593, 0.610),
    "cnn": (0.020, 0.443),
}
# Their table 2, in percent.
PAPER_CONFUSION = {
    "angry": (49.78, 0.22, 10.31, 9.87, 15.79, 3.07, 10.96),
    "disgust": (24.07, 38.89, 11.11, 3.7, 14.81, 0, 7.41),
    "fear": (13.5, 0.61, 36.4, 7.77, 20.86, 10.43, 10.43),
    "happy": (3.89, 0, 2.4, 76.91, 6.17, 2.97, 7.66),
    "sad": (16.88, 0, 12.26, 13.06, 38.85, 2.87, 16.08),
    "surprise": (4.94, 0, 6.17, 5.68, 3.95, 74.07, 5.19),
    "neutral": (12.31, 0.17, 7.42, 13.66, 16.36, 2.36, 47.72),
}


def build_shallow_deep_report(
    study: Study, fits: Fits, settings: Mapping[str, Any], departures: list[str]
) -> Report:
    """The paper's figures are shown on FER-2013, unless its protocol has `departures`."""
    report = study_report.start_report("Shallow against deep models", study)
    evaluations, provenance = study.evaluations, study.evaluations[study.best].provenance
    table = study_report.build_accuracy_columns(evaluations, "cnn")
    report.add_table("accuracy", f"Ours, on {provenance.split}. {study_report.GAIN_CAPTION}", table)

    errors = table[["Model"]].assign(
        **{
            "Training error": 1 - study.runs.groupby("model")["train_accuracy"].mean(),
            "Test error": [
                1 - evaluation.extra_scores["classes"]["accuracy"]
                for evaluation in evaluations.values()
            ],
        }
    )
    caption, published = "The training error is on the whole training split, unaltered.", {}
    if departures:
        report.add_table(*build_departure_table(departures))
    elif provenance.corpus == "fer2013":
        paper = pd.DataFrame(PAPER_ERRORS, ["Paper's training error", "Paper's test error"])
        errors = errors.join(paper.T)
        caption += " The paper's test error is on PrivateTest, with its copies of training images."
        published["The paper's CNN"] = pd.DataFrame(PAPER_CONFUSION, list(PAPER_CONFUSION)).T
    report.add_table("errors", caption, errors)

    if {"cnn", "hierarchy"} & set(evaluations):
        stages = [
            _compute_stage_accuracies(evaluations[name])
            for name in ("cnn", "hierarchy")
            if name in evaluations
        ]
        caption = (
            "How often the group is right, and then how often the class is, given the right group. "
            "The paper scores its second stage alone; the accuracy above is from end to end."
        )
        report.add_table("stages", caption, pd.DataFrame(stages))
    study_report.add_confusions(report, evaluations, published)
    grid = [
        {"model": evaluations[name].title, "fold": result.fold.number, **row}
        for name, results in fits.items()
        for result in results
        for row in result.search
    ]
    if grid:
        report.add_heading("The SVMs' grid search")
        rows = pd.DataFrame(grid).rename(columns=str.capitalize)
        report.add_table("grid", "Accuracy on the validation split, whose best is used.", rows)
    study_report.finish_report(report, study, fits, settings)
    return report


def _compute_stage_accuracies(evaluation: Evaluation) -> dict[str, Any]:
    counts = build_confusion_table(evaluation.extra_scores["classes"]["confusion"])
    negative = counts.index.isin(NEGATIVE_EXPRESSIONS)
    groups = {"negative": counts.index[negative], "other": counts.index[~negative]}
    blocks = {name: counts.loc[members, members].to_numpy() for name, members in groups.items()}
    return {
        "Model": evaluation.title,
        "Group": sum(block.sum() for block in blocks.values()) / counts.to_numpy().sum(),
        **{
            f"Among the {name} classes": block.trace() / block.sum() if block.any() else None
            for name, block in blocks.items()
        },
    }
