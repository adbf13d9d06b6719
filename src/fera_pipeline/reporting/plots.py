"""Figures of training and of predictions."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from fera_pipeline.reporting.report import COLOURS

matplotlib.rcParams.update(
    {
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "svg.fonttype": "none",
        "text.parse_math": False,  # a clip's name may hold a dollar sign
        "axes.prop_cycle": cycler(linestyle=["-", ":"]) * cycler(color=COLOURS),
    }
)


def create_subplots(
    rows: int, columns: int, height: float, width: float = 10
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def plot_epoch_curves(lines: Mapping[str, pd.DataFrame], metrics: Sequence[str]) -> Figure:
    """Plot a panel for each metric and a line for each table, which has `epoch` and the metrics.

    Where an epoch has several rows, the line is their mean and the bar their standard error.
    """
    rows = 1 + (len(metrics) > 3)
    figure, axes = create_subplots(rows, -(-len(metrics) // rows), 0.6 + 2.1 * rows)
    for axis, metric in zip(axes, metrics, strict=False):
        for name, table in lines.items():
            curve = table.groupby("epoch")[metric].agg(["mean", "sem"])
            axis.errorbar(
                curve.index, curve["mean"], curve["sem"], marker=".", capsize=2, lw=1.2, label=name
            )
        axis.set(title=metric.upper() if len(metric) <= 3 else metric.capitalize(), xlabel="Epoch")
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    handles, names = axes[0].get_legend_handles_labels()
    per_row = max(100 // (6 + max(map(len, names))), 1)
    figure.legend(handles, names, loc="outside lower center", ncols=min(len(names), per_row))
    return figure


def plot_confusion_matrices(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot a panel for each table, whose rows are true classes and columns predictions."""
    size = min(1.6 + 0.5 * max(map(len, tables.values())), 14)
    columns = min(len(tables), max(int(13 // size), 1))
    rows = -(-len(tables) // columns)
    figure, axes = create_subplots(rows, columns, rows * size, columns * (size + 0.5))
    for axis in axes[len(tables) :]:
        axis.remove()
    for axis, (title, counts) in zip(axes, tables.items(), strict=False):
        shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0).to_numpy()
        axis.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), share in np.ndenumerate(shares):
            if share >= 0.005:
                position, colour = (column + 0.5, row + 0.5), "white" if share > 0.55 else "black"
                axis.annotate(f"{share:.0%}", position, ha="center", va="center", c=colour)
        axis.set_xticks(np.arange(shares.shape[1]) + 0.5, counts.columns, rotation=45, ha="right")
        axis.set_yticks(np.arange(len(shares)) + 0.5, counts.index)
        axis.set(title=title, xlabel="Predicted class", ylabel="True class")
        axis.invert_yaxis()
    return figure


def plot_timelines(models: Mapping[str, pd.DataFrame], label: str, clip_count: int = 4) -> Figure:
    """Plot the truth and each model's test predictions, for the clips whose truth changes most."""
    tables = {name: rows[rows["label"] == label] for name, rows in models.items()}
    first = next(iter(tables.values()))
    is_change = first.groupby("clip")["truth"].diff().abs()
    changes = is_change.groupby([first["subject"], first["clip"]]).sum()
    by_changes = changes.sort_values(ascending=False, kind="stable").groupby("subject").head(1)
    clips = by_changes.index.get_level_values("clip")[:clip_count]
    lanes = [("Truth", first, "truth"), *((name, tables[name], "predicted") for name in tables)]
    stride = len(lanes) + 1.5
    # One axis with fixed margins: a layout engine would take most of the time, for every label.
    height = 0.5 + 0.17 * stride * len(clips)
    figure = Figure((10, height))
    axis = figure.add_axes((0.08, 0.45 / height, 0.9, 1 - 0.5 / height))
    left_edge: dict = {"transform": axis.get_yaxis_transform(), "va": "center"}
    for clip_index, clip in enumerate(clips):
        axis.text(0, clip_index * stride, f"{label} in {clip}", **left_edge)
        for lane_index, (name, table, column) in enumerate(lanes):
            rows, y = table[table["clip"] == clip], clip_index * stride + lane_index + 1
            colour = f"C{lane_index - 1}" if lane_index else "#222222"
            axis.text(-0.01, y, name, ha="right", color="#55606e", **left_edge)
            for frames, shade in ((rows, "#e8ebef"), (rows[rows[column] == 1], colour)):
                axis.broken_barh(_find_spans(frames["frame"]), (y - 0.4, 0.8), color=shade, lw=0)
    axis.set(xlabel="Frame", yticks=[], ylim=(stride * len(clips) - 0.5, -1), xmargin=0)
    axis.spines["left"].set_visible(False)
    return figure


def _find_spans(frames: pd.Series) -> list[tuple[float, float]]:
    """Return (first, count) of each run of consecutive frames."""
    ordered = np.sort(frames)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) != 1) + 1)
    return [(run[0], len(run)) for run in runs if len(run)]
