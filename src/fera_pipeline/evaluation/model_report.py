"""The report on one model."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.evaluation.breakdown import format_group_scores, score_groups
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.held_out import HeldOutScores, concat_histories
from fera_pipeline.evaluation.metrics import COUNTS
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import build_score_table, format_with_interval
from fera_pipeline.labels.cleaning import build_exclusion_table
from fera_pipeline.labels.splits import SPLIT_NAMES, Fold
from fera_pipeline.reporting import plots
from fera_pipeline.reporting.report import Report

MAX_TIMELINE_COUNT = 30
WORST_ROW_COUNT = 15
MAX_SUBJECT_NAME_COUNT = 200
CONFUSION_CAPTION = "Each row is a true class, and shows the share of it that got each prediction."


def build_model_report(
    evaluation: Evaluation, fits: Sequence[HeldOutScores], settings: Mapping[str, Any]
) -> Report:
    """`fits` is empty for a model that was trained earlier."""
    provenance, metrics = evaluation.provenance, evaluation.build_metrics()
    report = Report(
        f"{evaluation.title}: {provenance.corpus}",
        evaluation.notices,
        metrics | {"settings": flatten_settings(settings)},
        {"predictions": evaluation.predictions},
        summary=evaluation.summary,
    )
    if len(evaluation.intensities):
        report.data["intensities"] = evaluation.intensities
    report.add_heading("Test scores")
    report.add_paragraph(
        f"{metrics['test_frames']:,} frames of {metrics['test_subjects']} subjects "
        f"({provenance.split}). Frames in which no face was found, which count as 'absent': "
        f"{metrics['test_frames_without_face']:,}."
    )
    classes = evaluation.extra_scores.get("classes")
    if classes:
        report.add_table(*evaluation.tables[0])
        _add_confusion(report, classes["confusion"])
    for corpus_table in evaluation.build_corpus_tables():
        report.add_table(*corpus_table)
    report.add_table(
        "test_scores",
        "Pooled over the test subjects, with 95% intervals from resampling them. Trivial F1 is "
        "that of answering 'present' for every frame, whose AUC is 0.5.",
        build_score_table(evaluation.test),
    )
    if not classes and len(evaluation.verdicts) > 1:
        _add_verdicts(report, evaluation)
    for failure in evaluation.failures:
        report.add_paragraph(failure)
    for extra_table in evaluation.tables[bool(classes) :]:
        report.add_table(*extra_table)
    if len(evaluation.by_fold) > 1:
        by_fold = {
            number: build_score_table(scores, False)
            for number, scores in evaluation.by_fold.items()
        }
        table = pd.concat(by_fold, names=["Fold"]).reset_index("Fold")
        if classes:  # leaving one subject out makes very many folds
            table = table[table["Label"] == MEAN]
        caption = "Each fold alone." + (not classes) * (
            " The mean is over the same labels as above, and undefined where one of them is."
        )
        report.add_table("fold_scores", caption, table)
    _add_errors(report, evaluation, metrics["test_frames"])
    if fits and len(evaluation.curves):
        _add_training(report, evaluation, fits)
    add_provenance(report, provenance, [held_out.fold for held_out in fits], settings)
    return report


def _add_verdicts(report: Report, evaluation: Evaluation) -> None:
    rows = (
        {
            "Label": describe_label(label),
            "F1 over the trivial F1": format_with_interval(
                evaluation.test[label]["f1_gain"], evaluation.test[label]["f1_gain_interval"], "+"
            ),
            "The model": verdict,
        }
        for label, verdict in evaluation.verdicts.items()
    )
    report.add_table(
        "verdicts", "Each label's paired gain, with its 95% interval.", pd.DataFrame(rows)
    )


def _add_errors(report: Report, evaluation: Evaluation, frame_count: int) -> None:
    rows, groups = evaluation.test_rows, {"subject": evaluation.by_subject}
    if evaluation.by_subject.empty:
        return
    report.add_heading("Where it fails")
    is_video = frame_count > 2 * rows["clip"].nunique()
    if is_video and rows["clip"].nunique() > rows["subject"].nunique():
        groups["clip"] = score_groups(rows, "clip")
    for key, scores in groups.items():
        caption = f"Each test {key} alone, from the highest error rate down."
        report.add_table(f"{key}_scores", caption, format_group_scores(scores), WORST_ROW_COUNT)
    for label in rows["label"].unique()[: MAX_TIMELINE_COUNT * is_video]:
        figure = plots.plot_timelines({"Predicted": rows}, label)
        report.add_figure(f"timeline_{label}", format_timeline_caption(label), figure)


def build_confusion_table(confusion: Mapping[str, Mapping[str, int]]) -> pd.DataFrame:
    counts = pd.DataFrame(confusion).T
    return counts.loc[:, counts.any() | counts.columns.isin(counts.index)]


def _add_confusion(report: Report, confusion: Mapping[str, Mapping[str, int]]) -> None:
    counts = build_confusion_table(confusion)
    report.add_figure("confusion", CONFUSION_CAPTION, plots.plot_confusion_matrices({"": counts}))
    report.add_table("confusion", "The same in frames.", counts.reset_index(names="True class"))


def format_timeline_caption(label: str) -> str:
    return (
        f"{describe_label(label)} through a few test clips. Colour is present, grey absent, a "
        "blank unknown."
    )


def _add_training(report: Report, evaluation: Evaluation, fits: Sequence[HeldOutScores]) -> None:
    report.data["history"], curves = concat_histories(fits), evaluation.curves
    report.add_heading("Training")
    by_split = {
        split: curves.rename(columns=lambda name, split=split: name.removeprefix(f"{split}_"))
        for split in ("train", "validation")
        if f"{split}_loss" in curves
    }
    exclusive = fits[0].outputs.exclusive
    report.add_figure(
        "training_curves",
        f"By epoch{'' if exclusive else ', at a threshold of 0.5'}; with folds, their mean and "
        "its standard error. A fold that stopped early keeps its last value.",
        plots.plot_epoch_curves(
            by_split, ["loss", "accuracy", "f1"] if exclusive else ["loss", "f1", *COUNTS]
        ),
    )
    selections = pd.DataFrame(
        {
            "Fold": held_out.fold.number or "final",
            "Epochs": len(held_out.history),
            "Kept epoch": held_out.best_epoch,
            "Validation AUC": held_out.best_scores.get("validation_auc"),
            "Seconds": f"{sum(epoch['seconds'] for epoch in held_out.history):.1f}",
            "Device": held_out.device,
            "Source": "cache" if held_out.is_cached else "this run",
            "Thresholds": ", ".join(
                f"{label} {value:.2f}"
                for label, value in evaluation.thresholds[held_out.fold.number].items()
            ),
        }
        for held_out in fits
    )
    report.add_table("training", "Each training, and the thresholds that it got.", selections)


def add_exclusions(report: Report, exclusions: Sequence[Exclusion]) -> None:
    if exclusions:
        table = build_exclusion_table(exclusions).rename(columns=str.capitalize)
        report.add_table("left_out", "What was left out or masked, and why.", table)
    else:
        report.add_paragraph("Nothing was left out.")


def _format_subjects(subjects: Sequence[str]) -> str:
    return (
        ", ".join(subjects)
        if len(subjects) <= MAX_SUBJECT_NAME_COUNT
        else f"{len(subjects):,} subjects"
    )


def add_provenance(
    report: Report, provenance: Provenance, folds: Sequence[Fold], settings: Mapping[str, Any]
) -> None:
    """End a report with its subjects, exclusions and settings."""
    report.add_heading("Data")
    report.add_paragraph(f"Corpus fingerprint {provenance.fingerprint}.")
    if folds:
        subjects = pd.DataFrame(
            {"Fold": fold.number or "final"}
            | {split.capitalize(): _format_subjects(getattr(fold, split)) for split in SPLIT_NAMES}
            for fold in folds
        )
        report.add_table("subjects", "Subjects by split.", subjects)
    add_exclusions(report, provenance.exclusions)
    if not settings:
        return
    report.add_heading("Settings")
    groups = [
        (name, ", ".join(f"{key}={item}" for key, item in value.items()))
        if isinstance(value, Mapping)
        else (name, str(value))
        for name, value in settings.items()
    ]
    report.add_table("settings", "As used.", pd.DataFrame(groups, columns=["Group", "Values"]))
