"""The report on a corpus's labels."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.evaluation.model_report import add_exclusions
from fera_pipeline.evaluation.provenance import get_source_notices
from fera_pipeline.evaluation.resampling import MIN_SUBJECT_COUNT
from fera_pipeline.labels import description
from fera_pipeline.reporting.plots import create_subplots
from fera_pipeline.reporting.report import Report


def build_label_report(corpus: Corpus, names: Sequence[str], summary: dict[str, Any]) -> Report:
    report = Report(f"Labels of {corpus.name}", get_source_notices(corpus.label_source), summary)
    support = _count_support(corpus, names)
    report.summary = _summarize_labels(support, corpus)
    report.add_table(
        "overview",
        "Label cardinality (LC) and density (LD), and the number (DL) and proportion (PDL) of "
        "distinct label sets, over the complete frames: those whose labels are all known. LC is "
        "the mean number of labels present in a frame, LD is LC over the number of labels, DL "
        "counts the different combinations of labels, and PDL is DL over the complete frames.",
        description.build_overview_table(corpus, names),
    )
    report.add_table(
        "support",
        "Each label's base rate, the subjects who show it, and the F1 of the trivial answer, "
        "always 'present', which a model has to beat.",
        support,
    )
    sources = description.group_by_source(corpus)
    for source, part in sources.items():
        if coded_names := description.list_coded_labels(part, names):
            prefix = re.sub(r"\W", "_", source) + "_" if len(sources) > 1 else ""
            report.add_heading(source)
            _add_statistics(report, part, coded_names, prefix)
    add_exclusions(report, [*corpus.exclusions, *description.list_unknown_labels(corpus, names)])
    return report


def _count_support(corpus: Corpus, names: Sequence[str]) -> pd.DataFrame:
    """Return each label's base rate, subject count and trivial F1."""
    subject_by_performance = corpus.clips.groupby("performance")["subject"].first()
    subjects = corpus.labels["performance"].map(subject_by_performance)
    base_rates = _compute_base_rates(corpus, names)
    columns = {
        "Label": list(map(describe_label, names)),
        "Base rate": base_rates,
        "Subjects": (corpus.labels[list(names)] == 1).groupby(subjects).any().sum(),
        "Trivial F1": 2 * base_rates / (1 + base_rates),
    }
    return pd.DataFrame(columns)


def _compute_base_rates(corpus: Corpus, names: Sequence[str]) -> pd.Series:
    codes = corpus.labels[list(names)]
    return (codes == 1).sum() / (codes != UNKNOWN).sum()


def _summarize_labels(support: pd.DataFrame, corpus: Corpus) -> str:
    ranked = support.dropna().sort_values("Base rate")
    text = (
        f"{len(corpus.labels):,} labelled frames of {corpus.clips['subject'].nunique():,} subjects."
    )
    rates = [f"{label}, in {rate:.1%}" for label, rate in ranked[["Label", "Base rate"]].values]
    if len(rates) > 1:
        text += f" The most frequent label is {rates[-1]} of them, and the rarest {rates[0]}."
    elif rates:
        text += f" The label is {rates[0]} of those in which it is known."
    if rare := support.index[support["Subjects"] < MIN_SUBJECT_COUNT].tolist():
        text += (
            f" Fewer than {MIN_SUBJECT_COUNT} subjects show {', '.join(rare)}: too few to test a "
            "model reliably."
        )
    return text


def _add_statistics(report: Report, corpus: Corpus, names: Sequence[str], prefix: str) -> None:
    partitions = description.group_by_partition(corpus)
    report.add_table(
        f"{prefix}positives",
        "Positive frames of each label, their share of the frames in which it is known, and its "
        "rank, by partition.",
        description.count_positives(partitions, names),
    )
    report.add_table(
        f"{prefix}all_zero",
        "Frames in which no label is present.",
        description.compute_all_zero_share(partitions, names),
    )
    is_video = corpus.labels["performance"].duplicated().any()
    if is_video:
        rates = {
            key: description.compute_occurrence_rates(rows, names)
            for key, rows in partitions.items()
        }
        report.add_figure(
            f"{prefix}occurrence_rates",
            "The share of each video's frames in which each label occurs. A solid line is the "
            "median, a notch its 95% interval, a dashed line the mean, and a dot an outlier.",
            _plot_occurrence_rates(rates),
        )
    probabilities = description.compute_co_occurrence(corpus.labels, names)
    if len(names) > 1:
        base_rates = _compute_base_rates(corpus, names)
        report.add_figure(
            f"{prefix}co_occurrence",
            "How much more (red) or less (blue) often the column's label is present when the "
            "row's is, than at its base rate. White is independence.",
            _plot_co_occurrence(probabilities - base_rates),
        )
        report.add_table(
            f"{prefix}co_occurrence",
            "How often the column's label is present, given that the row's is.",
            probabilities.rename_axis("Given").reset_index(),
        )
    if is_video:
        report.add_table(
            f"{prefix}event_durations",
            "Durations in frames. An event is cut, and not measured, where it touches a clip's "
            "end or an unknown frame.",
            description.compute_event_durations(corpus.labels, names),
        )


def _plot_occurrence_rates(rates: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = create_subplots(len(rates), 1, 0.3 + 2.6 * len(rates))
    for axis, (partition, table) in zip(axes, rates.items(), strict=True):
        axis.boxplot(
            [table[name].dropna() for name in table],
            tick_labels=list(table),
            notch=True,
            showmeans=True,
            meanline=True,
            medianprops={"color": "C0"},
            meanprops={"color": "C4"},
            flierprops={"marker": ".", "markerfacecolor": "black"},
        )
        title = f"{partition.capitalize()}, {len(table)} videos"
        axis.set(title=title, ylabel="Occurrence rate", ylim=(-0.05, 1.05))
        axis.tick_params("x", rotation=90 if table.shape[1] > 16 else 0)
    return figure


def _plot_co_occurrence(differences: pd.DataFrame) -> Figure:
    height = min(2.5 + 0.3 * len(differences), 9)
    figure, (axis,) = create_subplots(1, 1, height, height + 1)
    off_diagonal = differences.mask(np.eye(len(differences), dtype=bool))
    cells = axis.pcolormesh(off_diagonal, cmap="RdBu_r", vmin=-1, vmax=1)
    centres = np.arange(len(differences)) + 0.5
    axis.set_xticks(centres, differences.columns, rotation=90)
    axis.set_yticks(centres, differences.index)
    axis.set(ylabel="Given", aspect="equal")
    axis.invert_yaxis()
    # A report that is sent to a remote server loses every figure with a raster image.
    colour_bar = figure.colorbar(cells, shrink=0.8, label="Probability less the base rate")
    colour_bar.solids.set_rasterized(False)  # type: ignore[union-attr]
    return figure
