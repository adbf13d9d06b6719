"""The report on guided spatial transformers, beside Luna-Jiménez et al.'s figures."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fera_pipeline.evaluation.comparison import BETTER, get_verdict
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.experiments.fer_studies import report as study_report
from fera_pipeline.experiments.fer_studies.scores import Fits, Study, compute_accuracy_gains
from fera_pipeline.experiments.protocols import build_departure_table
from fera_pipeline.reporting import plots
from fera_pipeline.reporting.report import Report

REFERENCE = "baseline"
UNGUIDED = ("zero_r", "cnn", REFERENCE)
# Accuracy in percent, by corpus and by whether training started from an AffectNet model.
PAPER = {
    ("fer2013", False): {
        "zero_r": 52.37,
        "baseline": 72.92,
        "binary_v1": 74.20,
        "binary_v2": 69.99,
        "binary_v3": 74.38,
        "soft": 73.64,
        "saliency": 74.93,
    },
    ("fer2013", True): {
        "zero_r": 52.37,
        "baseline": 74.52,
        "binary_v1": 74.69,
        "binary_v2": 74.26,
        "binary_v3": 75.18,
        "soft": 74.90,
        "saliency": 76.01,
    },
    ("affectnet", False): {
        "zero_r": 49.26,
        "cnn": 69.78,
        "baseline": 70.37,
        "binary_v1": 70.57,
        "binary_v2": 70.54,
        "binary_v3": 70.59,
        "soft": 70.72,
        "dilated": 70.53,
        "saliency": 70.60,
        "patches": 66.47,
        "weighted": 68.60,
    },
}
STAGES = ("Localiser sees", "Sampler takes", "Classifier sees")


def build_stn_report(
    study: Study,
    fits: Fits,
    stages: Mapping[str, np.ndarray],
    missing_share: float | None,
    settings: Mapping[str, Any],
    departures: list[str],
) -> Report:
    """`stages` has (3, faces, size, size) images by model; `missing_share` lack landmarks.

    The paper's figures are shown on its corpora, unless there are `departures` from its protocol.
    """
    report = study_report.start_report("Guided spatial transformers", study)
    provenance = study.evaluations[study.best].provenance
    paper = {} if departures else PAPER.get((provenance.corpus, bool(settings["start_from"])), {})
    fold_count = study.runs["fold"].nunique()
    for name, evaluations, count in (
        ("accuracy", study.all_folds, fold_count),
        ("first_fold", study.first_fold, 1),
    ):
        if evaluations:
            epochs = study.runs.query("fold <= @count and epochs > 0").groupby("model")[
                "best_epoch"
            ]
            table = study_report.build_accuracy_columns(evaluations, REFERENCE)
            table["Epochs to converge"] = epochs.mean().map("{:.0f}".format)
            scope = "Pooled over the folds" if count > 1 else "On the first fold"
            caption = f"{scope} ({provenance.split}). {study_report.GAIN_CAPTION}"
            if paper:
                table["Paper"] = pd.Series(paper) / 100
                caption += (
                    " The paper's are means of five stratified folds of the whole corpus, with "
                    "copies, and with each epoch chosen on the tested fold."
                )
            report.add_table(name, caption, table)
    if departures:
        report.add_table(*build_departure_table(departures))
    if conclusion := _describe_conclusion(study.all_folds):
        report.metrics["conclusion"] = conclusion
        report.summary += f" {conclusion}"

    if stages:
        report.add_heading("Masks and transformers")
        by_title = {study.evaluations[name].title: images for name, images in stages.items()}
        caption = "What the first fold's models do to a few test faces."
        report.add_figure("transformers", caption, _plot_stages(by_title))
    if missing_share is not None:
        report.metrics["share_without_landmarks"] = missing_share
        report.add_paragraph(f"{missing_share:.1%} of the faces have no landmarks.")
    trained = {
        name: evaluation for name, evaluation in study.evaluations.items() if name != "zero_r"
    }
    study_report.add_confusions(report, trained, {})
    study_report.finish_report(report, study, fits, settings)
    return report


def _describe_conclusion(evaluations: Mapping[str, Evaluation]) -> str:
    if REFERENCE not in evaluations:
        return ""
    subject_count = evaluations[REFERENCE].test_rows["subject"].nunique()
    by_verdict = defaultdict(list)
    for name, (_, interval) in compute_accuracy_gains(REFERENCE, evaluations).items():
        if name not in UNGUIDED:
            by_verdict[get_verdict(interval, subject_count)].append(name)
    details = "; ".join(f"{key}: {', '.join(names)}" for key, names in by_verdict.items())
    claim = "support" if BETTER in by_verdict else "do not support"
    return details and (
        f"The data {claim} that a mask improves on the baseline ({details}). Each model has one "
        "seed, and the intervals do not cover the variance between seeds."
    )


def _plot_stages(stages: Mapping[str, np.ndarray]) -> Figure:
    figure, axes = plots.create_subplots(len(stages), len(STAGES), 0.5 + 0.75 * len(stages))
    axis_iterator = iter(axes)
    for row, (title, images) in enumerate(stages.items()):
        for heading, faces, axis in zip(STAGES, images, axis_iterator, strict=False):
            axis.imshow(np.hstack(faces), "gray", vmin=0, vmax=255, interpolation="none")
            axis.set(xticks=[], yticks=[], title="" if row else heading)
            axis.spines[:].set(visible=True, linewidth=0.5)
        axes[row * len(STAGES)].set_ylabel(title, rotation=0, ha="right", va="center")
    return figure
