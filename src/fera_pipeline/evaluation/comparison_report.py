"""The report on several methods, each trained with one or more seeds."""

from collections.abc import Mapping, Sequence

import pandas as pd

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.evaluation.comparison import (
    BETTER,
    TOO_FEW,
    WORSE,
    compare_models,
    get_metric_title,
)
from fera_pipeline.evaluation.evaluator import describe_left_out_labels, list_labels
from fera_pipeline.evaluation.resampling import MEAN, MIN_SUBJECT_COUNT, select_mean_labels
from fera_pipeline.evaluation.tables import format_with_interval
from fera_pipeline.reporting.report import Report


def build_comparison_report(
    predictions: Mapping[str, pd.DataFrame], notices: Sequence[str], exclusive: bool = False
) -> Report:
    """Compare each method with the first.

    Args:
        predictions: each method's test rows, for the same frames, with a `replica` column.
        exclusive: whether the labels are exclusive classes, which adds the accuracy.
    """
    scores, first = compare_models(predictions, exclusive), next(iter(predictions.values()))
    mean_labels = select_mean_labels(first)
    left_out = [label for label in list_labels(first) if label not in mean_labels]
    notices = list(
        dict.fromkeys([*notices, *[describe_left_out_labels(left_out)] * bool(left_out)])
    )
    seed_counts = {name: rows["replica"].nunique() for name, rows in predictions.items()}
    summary = summarize_comparison(scores, first["subject"].nunique())
    metrics = {"summary": summary, "notices": notices, "seed_counts": seed_counts}
    report = Report(
        f"Comparison of {len(predictions)} methods" if len(predictions) > 1 else "Scores by seed",
        notices,
        metrics | {"scores": scores.to_dict("records")},
        summary=summary,
    )
    report.add_heading("Test scores")
    for metric, rows in scores.groupby("metric", sort=False):
        caption = f"Test {get_metric_title(str(metric))}: mean and standard deviation over seeds."
        report.add_table(str(metric), caption, _build_method_table(rows, seed_counts))
    if len(predictions) > 1:
        report.add_heading(f"Differences from {scores['model'].iloc[0]}")
        add_differences(report, scores, "Method")
    report.add_heading("Data")
    caption = "tables/scores.csv has every figure unrounded, with 95% intervals."
    report.add_table("scores", caption, _split_intervals(scores), row_limit=0)
    return report


def _build_method_table(scores: pd.DataFrame, seed_counts: Mapping[str, int]) -> pd.DataFrame:
    """Return one metric's `scores` with a row for each method and a column for each label."""
    rows = {name: {"Method": name, "Seeds": count} for name, count in seed_counts.items()}
    trivial = {"Method": "Trivial answer", "Seeds": ""}
    for row in scores.itertuples():
        deviation = "" if pd.isna(row.standard_deviation) else f" ± {row.standard_deviation:.3f}"
        heading = "Mean" if row.label == MEAN else row.label
        rows[row.model][heading] = format_with_interval(row.score, None) + deviation
        trivial[heading] = format_with_interval(row.baseline, None)
    return pd.DataFrame([*rows.values(), trivial])


def _split_intervals(scores: pd.DataFrame) -> pd.DataFrame:
    """Return `scores` with two numeric columns in place of each interval."""
    table = scores.copy()
    for name in scores.columns[scores.columns.str.endswith("interval")]:
        bounds = [pair if isinstance(pair, tuple) else (None, None) for pair in table.pop(name)]
        prefix = name.removesuffix("interval")
        table[[f"{prefix}low", f"{prefix}high"]] = pd.DataFrame(bounds, dtype=float)
    return table


def add_differences(report: Report, scores: pd.DataFrame, heading: str) -> None:
    """Add the paired differences in `compare_models`'s table. `heading` names its models."""
    rows = scores.dropna(subset="verdict").sort_values(["label", "metric"], kind="stable")
    table = pd.DataFrame(
        {
            "Label": row.label,
            "Metric": get_metric_title(row.metric),
            heading: row.model,
            "Difference": format_with_interval(row.difference, row.difference_interval, "+"),
            "Verdict": row.verdict,
        }
        for row in rows.itertuples()
    )
    caption = (
        f"Differences from {scores['model'].iloc[0]}, paired by subject, over all seeds. "
        "For each label and metric, the intervals hold jointly at 95%."
    )
    report.add_table("differences", caption, table)


def summarize_comparison(scores: pd.DataFrame, subject_count: int) -> str:
    """Return the best score against the trivial one, and the clear differences."""
    label = scores["label"].iloc[-1]  # the mean, or the only label
    overall = scores[scores["label"] == label].dropna(subset="score")
    if overall.empty:
        return "No label is both present and absent in the test frames, so nothing is compared."
    metric = "accuracy" if "accuracy" in set(overall["metric"]) else "f1"
    best = overall.loc[overall.loc[overall["metric"] == metric, "score"].idxmax()]
    scope = describe_label(label) if label != MEAN else "all labels"
    score = format_with_interval(best["score"], best["interval"])
    text = (
        f"On {subject_count:,} test subjects, {best['model']} has the highest "
        f"{get_metric_title(metric)} for {scope}: {score}, "
        f"against {best['baseline']:.3f} for the trivial answer."
    )
    if "verdict" not in scores:
        return text
    reference, differences = scores["model"].iloc[0], overall.dropna(subset="verdict")
    if (differences["verdict"] == TOO_FEW).all():
        text += (
            f" Fewer than {MIN_SUBJECT_COUNT} test subjects show or lack a label: too few to "
            f"compare with {reference} overall."
        )
    elif findings := _describe_findings(differences):
        text += f" Against {reference}, {findings}."
    else:
        largest = differences.loc[differences["difference"].idxmax()]
        text += (
            f" Nothing differs clearly from {reference} overall. The best case is "
            f"{largest['model']}, with {_format_difference(largest)}."
        )
    by_label = scores[(scores["label"] != label) & scores["verdict"].isin([BETTER, WORSE])]
    if len(by_label):
        index = by_label["difference"].abs().idxmax()
        text += (
            f" Single labels differ clearly on {', '.join(by_label['label'].unique())}; most on "
            f"{describe_label(by_label['label'][index])}, where "
            f"{_describe_findings(by_label.loc[[index]])}."
        )
    return text


def _describe_findings(differences: pd.DataFrame) -> str:
    """Return which models are clearly better or worse, with the largest difference of each kind."""
    findings = []
    for verdict, rows in differences[differences["verdict"].isin([BETTER, WORSE])].groupby(
        "verdict"
    ):
        largest = rows.loc[rows["difference"].abs().idxmax()]
        others = [model for model in rows["model"].unique() if model != largest["model"]]
        findings.append(
            f"{largest['model']} is {verdict} by {_format_difference(largest)}"
            + f" (also {verdict}: {'; '.join(others)})" * bool(others)
        )
    return ", and ".join(findings)


def _format_difference(row: pd.Series) -> str:
    difference = format_with_interval(row["difference"], row["difference_interval"], "+")
    return f"{difference} in {get_metric_title(row['metric'])}"
