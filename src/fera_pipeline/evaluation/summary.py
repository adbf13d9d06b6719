"""The sentences that open a report: how good a model is, against what, and where it fails."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.evaluation.resampling import MEAN, MIN_SUBJECT_COUNT
from fera_pipeline.evaluation.tables import Scores, format_score
from fera_pipeline.models.failed_labels import describe_failed_labels

if TYPE_CHECKING:
    from fera_pipeline.evaluation.evaluator import Evaluation

BEATS, UNCLEAR = "beats the trivial answer", "is not clearly better than the trivial answer"
FAILS, UNTESTED = "does not beat the trivial answer", "is untested"


def judge_labels(scores: Scores, subject_counts: Mapping[str, int]) -> dict[str, str]:
    """Return each label's verdict.

    Args:
        subject_counts: by label, as `count_supporting_subjects` gives them.
    """
    failed_labels, verdicts = describe_failed_labels(scores), {}
    for label in scores.keys() - {MEAN}:
        if label in failed_labels:
            verdicts[label] = UNTESTED if scores[label]["auc"] is None else FAILS
        else:
            interval = scores[label]["f1_gain_interval"]
            is_clear = interval and interval[0] > 0 and subject_counts[label] >= MIN_SUBJECT_COUNT
            verdicts[label] = BEATS if is_clear else UNCLEAR
    return dict(sorted(verdicts.items()))


def summarize_evaluation(evaluation: Evaluation) -> str:
    """Return the scores beside the trivial baseline's, the verdicts, and the worst failures."""
    subject_count = evaluation.test_rows["subject"].nunique()
    opening = f"On {subject_count:,} test subject{'s' * (subject_count != 1)}, {evaluation.title}"
    if classes := evaluation.extra_scores.get("classes"):
        sentences = [f"{opening} {_describe_classes(classes, subject_count)}"]
    else:
        sentences = [f"{opening} {_describe_labels(evaluation.test, evaluation.verdicts)}"]
        sentences += _describe_worst_subject(evaluation.by_subject)
    means = {name: view[MEAN] for name, view in evaluation.extra_scores.get("views", {}).items()}
    if aucs := {name: mean["auc"] for name, mean in means.items() if mean["auc"] is not None}:
        view = min(aucs, key=aucs.__getitem__)
        sentences.append(f"Its weakest view is {view}, with an AUC of {aucs[view]:.3f}.")
    return " ".join(sentences)


def _describe_labels(scores: Scores, verdicts: Mapping[str, str]) -> str:
    mean, labels = scores[MEAN], scores[MEAN]["labels"]
    if not labels:
        return "is untested: no label is both present and absent in the test frames."
    scope = (
        f"averaged over {len(labels)} labels" if labels[1:] else f"for {describe_label(labels[0])}"
    )
    clauses = [
        verdict + f" on {', '.join(selected)}" * (len(verdicts) > 1)
        for verdict in (BEATS, UNCLEAR, FAILS, UNTESTED)
        if (selected := [label for label in verdicts if verdicts[label] == verdict])
    ]
    return (
        f"has an F1 of {format_score(mean, 'f1')} {scope}, against {mean['baseline_f1']:.3f} for "
        f"the trivial answer, always 'present', and an AUC of {format_score(mean, 'auc')} against "
        f"0.5 for chance. It {'; it '.join(clauses)}."
    )


def _describe_worst_subject(by_subject: pd.DataFrame) -> list[str]:
    if by_subject.empty:
        return []
    worst = by_subject.iloc[(by_subject["fn"] + by_subject["fp"]).argmax()]
    errors = [
        f"misses {worst['fn']:,} of {worst['positives']:,} present frames",
        f"flags {worst['fp']:,} of {worst['frames'] - worst['positives']:,} absent frames",
    ]
    details = [text for text, count in zip(errors, worst[["fn", "fp"]], strict=True) if count]
    return [
        f"It makes most errors on {worst['label']} of subject {worst['subject']}, where it "
        f"{' and '.join(details)}."
    ] * bool(details)


def _describe_classes(classes: Mapping[str, Any], subject_count: int) -> str:
    accuracy, baseline = classes["accuracy"], classes["baseline_accuracy"]
    interval = classes["accuracy_interval"]
    is_clear = interval and interval[0] > baseline and subject_count >= MIN_SUBJECT_COUNT
    verdict = BEATS if is_clear else UNCLEAR if accuracy > baseline else FAILS
    text = (
        f"has an accuracy of {format_score(classes, 'accuracy')}, against {baseline:.3f} for "
        f"the trivial answer, always the most frequent class. It {verdict}."
    )
    counts = pd.DataFrame(classes["confusion"])  # a column for each true class
    shares = (counts / counts.sum()).dropna(axis="columns")
    weakest = min(shares, key=lambda name: shares.loc[name, name])
    errors = shares[weakest].drop(weakest)
    return text + bool(errors.max()) * (
        f" Its weakest class is {weakest}: {shares.loc[weakest, weakest]:.0%} are recognised, and "
        f"{errors.max():.0%} are predicted as {errors.idxmax()}."
    )
