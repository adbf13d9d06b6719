"""The labels whose test scores do not show that a model detects them."""

from collections.abc import Mapping
from typing import Any

CHANCE_AUC = 0.5


def describe_failed_labels(test_scores: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """Return the reason by label, as a sentence that continues the label's name.

    Args:
        test_scores: a card's `scores["test"]`: metrics by label.
    """
    reasons = {
        label: _describe_failure(scores)
        for label, scores in test_scores.items()
        if label != "mean" and isinstance(scores, Mapping) and "auc" in scores
    }
    return {label: reason for label, reason in reasons.items() if reason}


def _describe_failure(scores: Mapping[str, Any]) -> str:
    auc, f1, baseline_f1 = scores["auc"], scores.get("f1"), scores.get("baseline_f1")
    if auc is None:
        return "is untested: it was not both present and absent in the test frames."
    lower_bound = min(auc, *scores.get("auc_interval") or [auc])
    if lower_bound <= CHANCE_AUC:
        return f"failed its test: its AUC of {auc:.2f} is not clearly above chance ({CHANCE_AUC})."
    if f1 is not None and baseline_f1 is not None and f1 <= baseline_f1:
        return (
            f"failed its test: its F1 of {f1:.2f} is no better than the {baseline_f1:.2f} of "
            "always answering 'present'."
        )
    return ""
