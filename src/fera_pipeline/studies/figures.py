"""A study's figures. A panel is as wide as a journal's column."""

import textwrap
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fera_pipeline.core.au_descriptions import describe_label
from fera_pipeline.core.errors import InputError
from fera_pipeline.reporting.plots import create_subplots
from fera_pipeline.results.events import get_score_name
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import open_result
from fera_pipeline.studies.computation import StudySummary, resolve_labels
from fera_pipeline.studies.statistics import compute_margin
from fera_pipeline.studies.wording import describe_measure, name_curves, name_level

COLUMN_INCHES = 3.2
CHARACTER_INCHES, LINE_INCHES = 0.075, 0.15
DEFAULT_LABEL_COUNT = 3
MAX_LEVEL_COUNT = 14
GREY = "#98a2b0"

type Labels = str | Sequence[str] | None


def select_labels(summary: StudySummary, labels: Labels = None) -> list[str]:
    """By default the primary outcomes, or else the labels with the lowest p-values."""
    if labels:
        return resolve_labels(labels.split() if isinstance(labels, str) else labels, summary.labels)
    ranked = summary.contrasts.sort_values("p_value")["label"]
    return summary.primary or list(dict.fromkeys([*ranked, *summary.labels]))[:DEFAULT_LABEL_COUNT]


def _add_legend(figure: Figure, handles: Sequence, names: Sequence[str]) -> None:
    """Put the legend below the panels, in height that is added for it."""
    lines = [textwrap.fill(name, 44) for name in names]
    longest = max(len(line) for text in lines for line in text.split("\n"))
    column_count = int(np.clip(14 * figure.get_figwidth() // (longest + 7), 1, len(names)))
    line_count = -(-sum(text.count("\n") + 1 for text in lines) // column_count)
    figure.set_figheight(figure.get_figheight() + 0.18 * line_count)
    figure.legend(handles, lines, loc="outside lower center", ncols=column_count, fontsize=8)


def _label_levels(axis: Axes, positions: np.ndarray, levels: Sequence[str], margin: float) -> None:
    """Name `levels` in full, and enlarge the figure to fit. `margin` is the y labels' inches."""
    texts = [textwrap.wrap(name_level(level), 24) for level in levels]
    longest, line_count = max(len(line) for lines in texts for line in lines), max(map(len, texts))
    is_tilted = len(levels) * longest * CHARACTER_INCHES > COLUMN_INCHES - margin
    style: dict = {
        "rotation": 90 if line_count > 1 else 40,
        "ha": "center" if line_count > 1 else "right",
    }
    axis.set_xticks(
        positions, ["\n".join(lines) for lines in texts], **(style if is_tilted else {})
    )
    figure = axis.get_figure(root=True)
    assert figure is not None
    height = longest * CHARACTER_INCHES * 0.8 if is_tilted else line_count * LINE_INCHES
    width = (margin + len(levels) * (line_count + 0.5) * LINE_INCHES) * len(figure.axes)
    figure.set_figwidth(max(figure.get_figwidth(), width))
    figure.set_figheight(figure.get_figheight() + height / len(figure.axes))


def plot_contrasts(summary: StudySummary, labels: Labels = None) -> Figure:
    """Plot each participant's value by condition, joined by lines, and the means' 95% intervals.

    Args:
        summary: from `summarize_study`.
        labels: a panel for each; by default the primary outcomes, or those that differ most.
    """
    if not (comparison := summary.comparison):
        raise InputError("The study has no two conditions or scenes with values to compare.")
    names = resolve_labels(select_labels(summary, labels), comparison.labels)
    levels = comparison.levels
    figure, axes = create_subplots(1, len(names), 2.7, COLUMN_INCHES * len(names))
    for axis, label in zip(axes, names, strict=True):
        values, positions = (
            pd.DataFrame(comparison.values[comparison.labels.index(label)]),
            np.arange(len(levels)),
        )
        jitter = np.random.default_rng(0).uniform(-0.12, 0.04, len(values))
        style: dict = {
            "color": GREY,
            "marker": "o",
            "markersize": 3,
            "alpha": 0.7,
            "markeredgewidth": 0,
        }
        axis.plot(positions[:, None] + jitter, values.T, linestyle="-", linewidth=0.5, **style)
        margins = compute_margin(values.sem(), values.count())
        axis.errorbar(positions + 0.2, values.mean(), margins, fmt="o", color="C0", capsize=2, ms=4)
        _label_levels(axis, positions, levels, 0.7)
        axis.set_xlim(-0.5, len(levels) - 0.5)
        axis.set_title(textwrap.fill(describe_label(label), 36), fontsize=9)
        axis.set_ylabel(textwrap.fill(describe_measure(summary, comparison.measure, label), 30))
    return figure


def plot_time_course(summary: StudySummary, labels: Labels = None) -> Figure:
    """Plot each condition's mean over time with its 95% band, above the number of participants.

    Args:
        summary: from `summarize_study`.
        labels: a panel for each; by default the primary outcomes, or those that differ most.
    """
    names, course = select_labels(summary, labels), summary.time_course
    figure = Figure((COLUMN_INCHES * len(names), 3.0), layout="constrained")
    grid = figure.subplots(2, len(names), sharex=True, squeeze=False, height_ratios=[4, 1])
    for (axis, count_axis), label in zip(grid.T, names, strict=True):
        rows, lines = course[course["label"] == label], {}
        for name, curve in list(rows.groupby(name_curves(summary, rows), sort=False))[
            :MAX_LEVEL_COUNT
        ]:
            times = curve["second"] + summary.study.options.bin_seconds / 2
            marker = "." if curve["mean"].count() < 4 else ""
            (lines[name],) = axis.plot(times, curve["mean"], linewidth=1.2, marker=marker)
            colour = lines[name].get_color()
            axis.fill_between(
                times, curve["ci_low"], curve["ci_high"], color=colour, alpha=0.15, lw=0
            )
            count_axis.step(times, curve["participants"], where="mid", color=colour, linewidth=1)
        if label in summary.results[0].record.columns.keys() & summary.results[0].labels:
            axis.set_ylim(np.clip(axis.get_ylim(), -0.02, 1.02))  # a band may exceed a probability
        _mark_scenes(axis, summary)
        axis.set_title(textwrap.fill(describe_label(label), 36), fontsize=9)
        axis.set_ylabel(describe_measure(summary, "mean", label))
        count_axis.set(
            xlabel="Time (s)", ylabel="n", ylim=(0, 1.15 * max([1, *rows["participants"]]))
        )
        count_axis.yaxis.set_major_locator(MaxNLocator(2, integer=True))
    if len(lines) > 1:
        _add_legend(figure, list(lines.values()), list(lines))
    figure.align_ylabels()
    return figure


def _mark_scenes(axis: Axes, summary: StudySummary) -> None:
    scenes = summary.study.shared_scenes
    for name, start, end in scenes if len(scenes) <= MAX_LEVEL_COUNT else ():
        for time in (start, end):
            axis.axvline(time, color=GREY, linewidth=0.5, linestyle="-")
        style: dict = {"rotation": 90, "va": "top", "fontsize": 7, "color": "#55606e"}
        text = name if len(name) <= 24 else f"{name[:23]}…"
        axis.annotate(
            text, (start, 1), (2, -1), axis.get_xaxis_transform(), "offset points", **style
        )


def plot_heat_map(summary: StudySummary) -> Figure | None:
    """Plot the share of time for which each label is present, by condition or else by scene."""
    table = summary.by_participant.dropna(subset="present")
    factor = summary.comparison.factor if summary.comparison else "condition"
    if table.empty or table[factor].nunique() > MAX_LEVEL_COUNT:
        return None
    means = table.groupby(["label", factor, "participant"])["present"].mean()
    shares = means.groupby(["label", factor]).mean().unstack()
    shares = 100 * shares.reindex(table["label"].unique(), columns=table[factor].unique())
    figure, (axis,) = create_subplots(1, 1, 0.7 + 0.19 * len(shares), COLUMN_INCHES)
    axis.pcolormesh(np.ma.masked_invalid(shares), cmap="Blues", vmin=0, vmax=100)
    for (row, column), share in np.ndenumerate(shares):
        text, colour = "" if np.isnan(share) else f"{share:.0f}", "white" if share > 55 else "black"
        style: dict = {"ha": "center", "va": "center", "fontsize": 7, "in_layout": False}
        axis.text(column + 0.5, row + 0.5, text, color=colour, **style)
    _label_levels(axis, np.arange(shares.shape[1]) + 0.5, list(shares), 2.0)
    axis.set_yticks(np.arange(len(shares)) + 0.5, map(describe_label, shares.index), fontsize=8)
    axis.set_title("Time present (%)", fontsize=9)
    axis.invert_yaxis()
    return figure


def plot_lags(summary: StudySummary, label: str) -> Figure:
    """Plot the dyads' mean cross-correlation by lag beside the surrogates', with 95% bands."""
    rows = summary.synchrony_by_lag[summary.synchrony_by_lag["label"] == label]
    figure, (axis,) = create_subplots(1, 1, 2.7, COLUMN_INCHES)
    curves = list(rows.groupby(name_curves(summary, rows, True), sort=False))[
        : MAX_LEVEL_COUNT // 2
    ]
    lines = {}
    for index, (name, curve) in enumerate(curves):
        for prefix, kind, dashes in (("", "dyads", "-"), ("surrogate_", "surrogates", "--")):
            lags, colour, key = curve["lag"], f"C{index}", f"{name}: {kind}".removeprefix(": ")
            (lines[key],) = axis.plot(
                lags, curve[f"{prefix}r"], dashes, color=colour, linewidth=1.2
            )
            bounds = curve[f"{prefix}ci_low"], curve[f"{prefix}ci_high"]
            axis.fill_between(lags, *bounds, color=colour, alpha=0.15, linewidth=0)
    axis.axvline(0, color=GREY, linewidth=0.5, linestyle="-")
    roles = [summary.synchrony[name].unique() for name in ("role_a", "role_b")]
    has_roles = len(roles[0]) == 1 and roles[0][0] not in ("", *roles[1])
    leader = roles[0][0] if has_roles else "the first partner"
    axis.set(xlabel=textwrap.fill(f"Lag (s); positive: {leader} leads", 44), ylabel="Correlation r")
    axis.set_title(textwrap.fill(describe_label(label), 36), fontsize=9)
    _add_legend(figure, list(lines.values()), list(lines))
    return figure


def plot_scores(
    rows: pd.DataFrame | str | PathLike[str], labels: Labels = None, face_id: int | None = None
) -> Figure:
    """Plot one video's scores over time, shaded where a label is present. Gaps stay empty.

    Args:
        rows: what `analyze` returned for one video, or the path of a file of rows.
        labels: a panel for each; by default every label.
        face_id: by default a line for each face.
    """
    if not isinstance(rows, pd.DataFrame):
        rows = open_result(Path(rows)).read_rows()
    if "file" in rows and rows["file"].nunique() > 1:
        raise InputError("rows holds several files. Select one, as in rows[rows['file'] == name].")
    all_labels = [name.removesuffix("_c") for name in rows if name.endswith("_c")]
    names = [label for label in all_labels if not label.startswith("prototype_")]
    if labels:
        known = list(dict.fromkeys([*all_labels, *rows.select_dtypes("number")]))
        names = resolve_labels(labels.split() if isinstance(labels, str) else labels, known)
    face_ids = sorted(rows.loc[rows["success"] > 0, "face_id"].unique())
    if face_id is not None and face_id not in face_ids:
        raise InputError(f"rows has no face_id {face_id}. It has: {' '.join(map(str, face_ids))}.")
    figure = Figure((2 * COLUMN_INCHES, 0.6 + 0.8 * len(names)), layout="constrained")
    axes, lines = figure.subplots(len(names), sharex=True, squeeze=False).ravel(), {}
    for axis, label in zip(axes, names, strict=True):
        score = get_score_name(label, dict.fromkeys(rows))
        for key in face_ids if face_id is None else [face_id]:
            _, frames, values = extract_face_series(rows, key, rows.filter([score, f"{label}_c"]))
            breaks = np.flatnonzero(frames.ends[:-1] < frames.starts[1:]) + 1
            points = np.insert([frames.starts, values[score]], breaks, np.nan, axis=1)
            (line,) = axis.plot(*points, linewidth=1, marker="." if len(frames) == 1 else "")
            lines[f"Face {key}"] = line
            first, last = frames.find_runs(np.asarray(values.get(f"{label}_c", 0)) == 1)
            spans = np.column_stack(
                [frames.starts[first], frames.ends[last] - frames.starts[first]]
            )
            style: dict = {"color": line.get_color(), "alpha": 0.15, "linewidth": 0}
            axis.broken_barh(spans, (0, 1), transform=axis.get_xaxis_transform(), **style)
        if label in all_labels:
            axis.set_ylim(np.array([-0.03, 1.03]) * (5 if score.endswith("_r") else 1))
        axis.set_title(describe_label(label), loc="left", fontsize=9, pad=2)
    axes[-1].set_xlabel("Time (s)")
    if len(lines) > 1:
        _add_legend(figure, list(lines.values()), list(lines))
    return figure
