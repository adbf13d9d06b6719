"""Scores of each subject or clip, which show where a pooled score hides failures."""

import pandas as pd

from fera_pipeline.evaluation.metrics import divide_or_nan


def score_groups(predictions: pd.DataFrame, key: str) -> pd.DataFrame:
    """Return a row for each value of the column `key` and each label, by falling `error_rate`.

    The other columns are `frames`, `positives`, `fn`, `fp`, `f1` and `auc`.
    """
    keys = [predictions[key], predictions["label"]]
    truth, predicted = predictions["truth"] == 1, predictions["predicted"] == 1
    ranks = predictions["score"].groupby(keys).rank(na_option="top")
    terms = {"frames": 1, "positives": truth, "fn": truth & ~predicted, "fp": ~truth & predicted}
    table = pd.DataFrame(terms | {"rank_sum": ranks * truth}).groupby(keys).sum()
    frames, positives, fn, fp, rank_sum = table.to_numpy(float).T
    tp = positives - fn
    table = table.drop(columns="rank_sum").assign(
        f1=divide_or_nan(2 * tp, (2 * tp + fp + fn) * (positives > 0)),
        # The Mann-Whitney statistic, over the number of pairs.
        auc=divide_or_nan(
            rank_sum - positives * (positives + 1) / 2, positives * (frames - positives)
        ),
        error_rate=(fn + fp) / frames,
    )
    return table.sort_values("error_rate", ascending=False, kind="stable").reset_index()


def format_group_scores(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `score_groups` with the headings of a report."""
    headings = {"positives": "Present", "fn": "Missed", "fp": "False alarms", "auc": "AUC"}
    return scores.rename(
        columns=lambda name: headings.get(name, name.replace("_", " ").capitalize())
    )
