"""The group's mean in each bin of time, with each participant counted once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fera_pipeline.core.intervals import Totals
from fera_pipeline.studies.manifest import Scene
from fera_pipeline.studies.measurement import Course
from fera_pipeline.studies.statistics import compute_margin
from fera_pipeline.studies.tables import CHANGE


def tabulate_time_course(
    courses: Sequence[Course], labels: Sequence[str], bin_seconds: float, by_scene: pd.DataFrame
) -> pd.DataFrame:
    """Return a row for each condition, bin and label; without a scenes file, for each scene too.

    The mean is empty where under half of the curve's participants have a value.
    """
    groups = defaultdict(list)
    for course in courses:
        row = course.recording
        groups[row.condition, "" if row.scenes else row.scene].append(course)
    baselines = None
    if CHANGE in by_scene:
        levels = by_scene.assign(level=by_scene["mean"] - by_scene[CHANGE])
        baselines = (
            levels.groupby(["participant", "label"])["level"].first().unstack()[list(labels)]
        )
    tables = []
    for (condition, scene), group in groups.items():
        extent = courses if not scene else group  # scenes put all conditions on one clock
        first = min(course.first_bin for course in extent)
        bins = np.arange(first, max(c.first_bin + len(c.totals.seconds) for c in extent))
        table = _average_courses(group, bins, len(labels), bin_seconds, baselines)
        names = np.full(len(bins), scene)
        if not scene:
            scene_lists = {course.recording.scenes for course in group}
            names = _name_bins((bins + 0.5) * bin_seconds, scene_lists)
        seconds = bins * int(bin_seconds) if bin_seconds.is_integer() else bins * bin_seconds
        keys = {"condition": condition, "second": seconds.repeat(len(labels))}
        keys |= {"scene": names.repeat(len(labels)), "label": np.tile(labels, len(bins))}
        table = pd.DataFrame(keys).join(table)
        tables.append(
            table[table["second"] <= table.dropna(subset="mean")["second"].max()]
            if scene
            else table
        )
    return pd.concat(tables, ignore_index=True).round(6)


def _average_courses(
    courses: Sequence[Course],
    bins: np.ndarray,
    label_count: int,
    bin_seconds: float,
    baselines: pd.DataFrame | None,
) -> pd.DataFrame:
    positions, participants = pd.factorize(pd.Series(c.recording.participant for c in courses))
    sums = np.zeros((2, len(participants), len(bins), label_count))
    for position, course in zip(positions, courses, strict=True):
        first = course.first_bin - bins[0]
        sums[:, position, first : first + len(course.totals.seconds)] += course.totals
    means = pd.DataFrame(Totals(*sums).means.reshape(len(participants), -1))
    counts = means.count()
    means = means.loc[:, 2 * counts >= np.tile(_count_present(sums[0]), len(bins))]
    coverage = sums[0] / np.bincount(positions)[:, None, None] / bin_seconds
    table = pd.DataFrame({"mean": means.mean(), "sem": means.sem(), "participants": counts})
    margin = compute_margin(table["sem"], counts)
    table["coverage"] = coverage.mean(axis=0).ravel()
    table = table.assign(ci_low=table["mean"] - margin, ci_high=table["mean"] + margin)
    if baselines is not None:
        levels = pd.DataFrame(np.tile(baselines.loc[participants], len(bins)))
        table[CHANGE] = (means - levels).mean()
    return table


def _count_present(seconds: np.ndarray) -> np.ndarray:
    """(labels,) the number of participants with any of the (participants, bins, labels) time."""
    return seconds.any(axis=1).sum(axis=0)


def _name_bins(centres: np.ndarray, scene_lists: Iterable[Sequence[Scene]]) -> np.ndarray:
    """Return the scene at each of `centres`, or an empty string where the lists differ."""
    rows = []
    for scenes in scene_lists:
        rows.append(np.full(len(centres), "", object))
        for name, start, end in reversed(scenes):
            rows[-1][slice(*np.searchsorted(centres, [start, end]))] = name
    return np.where((np.array(rows) == rows[0]).all(axis=0), rows[0], "")
