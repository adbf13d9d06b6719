"""The report on Ouellet's sweep."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from fera_pipeline.reporting import plots
from fera_pipeline.reporting.report import Report


def add_sweep(report: Report, table: pd.DataFrame) -> None:
    """`table` is `SvmSweep.table`."""
    report.add_heading("The sweep")
    report.add_paragraph(
        "The scores above are of the setting that each fold's validation subjects chose. Those "
        "below are of every setting on the test subjects, as Ouellet reports them, so the best of "
        "them is optimistic."
    )
    report.add_figure("sweep", "The mean of the classes' test accuracies.", _plot_curves(table))
    names: Mapping[str, Any] = {"c": "C", "chosen": "Chosen by folds"}
    sorted_table = table.sort_values("validation", ascending=False, kind="stable")
    sorted_table = sorted_table.assign(c=sorted_table["c"].map("{:g}".format))
    report.add_table(
        "sweep",
        "The mean of the classes' accuracies, with the best on validation subjects first.",
        sorted_table.rename(columns=lambda name: names.get(name, name.capitalize())),
    )


def _plot_curves(table: pd.DataFrame) -> Figure:
    row_count, column_count = table["cropping"].nunique(), table["layer"].nunique()
    figure, axes = plots.create_subplots(row_count, column_count, 0.6 + 2.4 * row_count)
    groups = table.groupby(["cropping", "layer"], sort=False)
    for axis, ((cropping, layer), panel) in zip(axes, groups, strict=True):
        for (strategy, kernel), line in panel.groupby(["strategy", "kernel"]):
            line = line.sort_values("c")
            name = f"{strategy.replace('_', ' ')}, {kernel}"
            axis.semilogx(line["c"], line["test"], marker=".", label=name)
        axis.set(title=f"Layer {layer}, cropping: {cropping}", xlabel="C")
        axis.set_ylim(0, min(table["test"].max() + 0.1, 1.03))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
