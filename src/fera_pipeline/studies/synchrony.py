"""Synchrony in dyads, beside that of surrogate pairs who did not interact."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.statistics import adjust_holm
from fera_pipeline.studies.cross_correlation import Windows, average_correlations, correlate_windows
from fera_pipeline.studies.options import StudyOptions
from fera_pipeline.studies.statistics import compare_samples, compute_margin
from fera_pipeline.studies.trials import Trial

SAMPLE_RATE = 10
SURROGATE_COUNT = 20
"""The fewest with which one dyad can reach p < 0.05."""
MIN_SWAP_DYAD_COUNT = 3
PARTNER_SWAP, TIME_SHIFT = "partner swap", "time shift"
NO_SYNCHRONY = "no synchrony estimate"
GROUP_KEYS = ["label", "condition", "scene"]


class DyadSeries(NamedTuple):
    """(samples, labels) `values`, of which the first is sample `first` of the dyad's clock."""

    trial: Trial
    first: int
    values: np.ndarray


class _Pair(NamedTuple):
    """Both partners' (samples, labels) values from sample `first` of their shared clock."""

    keys: dict[str, object]
    first: int
    a: np.ndarray
    b: np.ndarray


class Synchrony(NamedTuple):
    """The tables by dyad, by group, by lag and by sample, and rows for the exclusions."""

    by_dyad: pd.DataFrame
    tests: pd.DataFrame
    lags: pd.DataFrame
    series: pd.DataFrame
    exclusions: list[dict[str, object]]


def sample_dyad_series(
    trial: Trial, frames: Intervals, scores: np.ndarray, shares_video: bool
) -> DyadSeries:
    """Average the (frames, labels) `scores` on the dyad's grid. A mostly unusable sample is NaN."""
    row = trial.recording
    origin = row.offset if not math.isnan(row.offset) else 0.0 if shares_video else row.origin
    start, end = trial.spans.starts.min() - origin, trial.spans.ends.max() - origin
    first = math.ceil(round(start * SAMPLE_RATE, 6))
    starts = np.arange(first, math.floor(round(end * SAMPLE_RATE, 6))) / SAMPLE_RATE + origin
    totals = frames.resample_values(scores, Intervals.from_bounds(starts, starts + 1 / SAMPLE_RATE))
    is_known = totals.seconds * SAMPLE_RATE >= 0.5
    is_known &= trial.spans.find_covered(starts + 0.5 / SAMPLE_RATE)[:, None]
    return DyadSeries(trial, first, np.where(is_known, totals.means, np.nan))


def _pair_series(
    all_series: Sequence[DyadSeries], exclusions: list[dict[str, object]]
) -> Iterator[_Pair]:
    """Pair the partners' trials of one scene in the order of their starts."""
    roles = list(dict.fromkeys(series.trial.recording.role for series in all_series))
    groups: dict[tuple, dict[str, list[DyadSeries]]] = defaultdict(lambda: defaultdict(list))
    conditions = defaultdict(set)
    for series in all_series:
        row = series.trial.recording
        conditions[row.dyad, row.participant].add(row.condition)
    for series in sorted(all_series, key=lambda series: roles.index(series.trial.recording.role)):
        row = series.trial.recording
        # Partners may each have a condition of their own, which then does not divide the dyad.
        is_between = len(conditions[row.dyad, row.participant]) == 1
        is_default = not row.scenes and row.scene == row.condition
        key = "" if is_between else row.condition, "" if is_default else series.trial.scene
        groups[row.dyad, *key][row.participant].append(series)
    for (dyad, *_), by_participant in groups.items():
        lists = [sorted(each, key=lambda s: s.first) for each in by_participant.values()]
        if len(lists) != 2 or len(lists[0]) != len(lists[1]):
            detail = f"the partners of the dyad {dyad} do not have the same trials"
            exclusions.append(lists[0][0].trial.keys | {"reason": NO_SYNCHRONY, "detail": detail})
            continue
        for partners in zip(*lists, strict=True):
            first = max(series.first for series in partners)
            stop = max(first, min(series.first + len(series.values) for series in partners))
            keys: dict[str, object] = {"dyad": dyad}
            for name in ("condition", "scene"):
                keys[name] = " + ".join(sorted({str(s.trial.keys[name]) for s in partners}))
            for letter, (trial, *_) in zip("ab", partners, strict=True):
                keys[f"participant_{letter}"] = trial.recording.participant
                keys[f"role_{letter}"] = trial.recording.role
            yield _Pair(
                keys, first, *(s.values[first - s.first : stop - s.first] for s in partners)
            )


def _list_surrogates(
    pair: _Pair, group: Sequence[_Pair], windows: Windows
) -> tuple[str, list[tuple[np.ndarray, np.ndarray]]]:
    """Pair each partner with other dyads' partners, or with too few of those, shift `b` in time."""
    members = {pair.keys["participant_a"], pair.keys["participant_b"]}
    position = next(index for index, other in enumerate(group) if other is pair)
    others = {
        other.keys["dyad"]: other
        for other in [*group[position:], *group[:position]]
        if members.isdisjoint({other.keys["participant_a"], other.keys["participant_b"]})
    }
    if len(others) + 1 >= MIN_SWAP_DYAD_COUNT:
        swaps = [
            each for other in others.values() for each in [(pair.a, other.b), (other.a, pair.b)]
        ]
        return PARTNER_SWAP, swaps[:SURROGATE_COUNT]
    # Even steps round the circle, wider than the range of lags: closer shifts would share their
    # peaks, and the p-value would be too low.
    count = np.clip(len(pair.b) // (2 * windows.max_lag + 1), 2, SURROGATE_COUNT + 1)
    shifts = np.arange(1, count) * len(pair.b) // count
    return TIME_SHIFT, [(pair.a, np.roll(pair.b, int(shift), axis=0)) for shift in shifts]


def _measure_pair(
    pair: _Pair, group: Sequence[_Pair], column: int, windows: Windows
) -> tuple[dict[str, object], np.ndarray] | None:
    """Return the dyad's row, and the (2, lags) mean z of the pair and of its surrogates."""
    method, surrogate_pairs = _list_surrogates(pair, group, windows)
    values = np.full((2, 1 + len(surrogate_pairs), len(pair.a)), np.nan)
    for index, partners in enumerate([(pair.a, pair.b), *surrogate_pairs]):
        length = min(len(pair.a), *map(len, partners))
        values[:, index, :length] = [partner[:length, column] for partner in partners]
    z, absolute_z, counts = average_correlations(correlate_windows(values[0], values[1], windows))
    if not (counts[0] and counts[1:].any()):
        return None
    (profile, *others), (synchrony, *synchronies) = z[counts > 0], absolute_z[counts > 0]
    profiles = np.array(others)
    peaks, lag = profiles.max(axis=1), (profile.argmax() - windows.max_lag) / SAMPLE_RATE
    leader = pair.keys["participant_a" if lag > 0 else "participant_b"]
    return {
        "window_count": counts[0],
        "synchrony": synchrony,
        "surrogate_synchrony": np.mean(synchronies),
        "peak_r": np.tanh(profile.max()),
        "surrogate_peak_r": np.tanh(peaks).mean(),
        "peak_lag": lag,
        "leader": leader if lag and profile.max() > peaks.max() else "",
        "p_value": (1 + (peaks >= profile.max()).sum()) / (1 + len(peaks)),
        "surrogate_count": len(peaks),
        "surrogates": method,
    }, np.array([profile, profiles.mean(axis=0)])


def measure_synchrony(
    all_series: Sequence[DyadSeries], labels: Sequence[str], options: StudyOptions
) -> Synchrony:
    """Raise `InputError` if no pair is long enough for one window."""
    seconds = options.window_seconds, options.step_seconds, options.max_lag_seconds
    windows = Windows(*(round(value * SAMPLE_RATE) for value in seconds))
    exclusions: list[dict[str, object]] = []
    pairs, groups = list(_pair_series(all_series, exclusions)), defaultdict(list)

    def exclude_pair(pair: _Pair, cause: str) -> None:
        row = pair.keys | {"participant": pair.keys["participant_a"], "reason": NO_SYNCHRONY}
        exclusions.append(row | {"detail": f"the dyad {pair.keys['dyad']} {cause}"})

    for pair in pairs:
        if len(pair.a) >= windows.extent:
            groups[pair.keys["condition"], pair.keys["scene"]].append(pair)
        else:
            exclude_pair(pair, f"is too short: it shares {len(pair.a) / SAMPLE_RATE:g} s")
    if not pairs:
        raise InputError("No dyad has two participants with the same trials. Check the manifest.")
    if not groups:
        raise InputError(
            f"The clips are too short for synchrony: a window with its lags needs "
            f"{windows.extent / SAMPLE_RATE:g} s, and no dyad shares over "
            f"{max(len(pair.a) for pair in pairs) / SAMPLE_RATE:g} s. Lower --window-seconds and "
            "--max-lag-seconds, or remove the manifest's dyad column."
        )
    rows, profiles = [], []
    for (column, label), group in product(enumerate(labels), groups.values()):
        for pair in group:
            if measured := _measure_pair(pair, group, column, windows):
                rows.append({"label": label, **pair.keys, **measured[0]})
                profiles.append(measured[1])
            else:
                exclude_pair(pair, f"has no window in which both partners' {label} varies")
    by_dyad = pd.DataFrame(rows)
    tests, lags = _tabulate_groups(by_dyad, profiles, windows) if rows else [pd.DataFrame()] * 2
    return Synchrony(by_dyad.round(6), tests, lags, _tabulate_series(pairs, labels), exclusions)


def _tabulate_groups(
    by_dyad: pd.DataFrame, profiles: Sequence[np.ndarray], windows: Windows
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tests against the surrogates and the mean r by lag. Each dyad counts once."""
    tests, lag_tables = [], []
    lags = np.arange(-windows.max_lag, windows.max_lag + 1) / SAMPLE_RATE
    for key, group in by_dyad.groupby(GROUP_KEYS, sort=False):
        keys = dict(zip(GROUP_KEYS, key, strict=True)) | {"dyad_count": group["dyad"].nunique()}
        table, dyads = pd.DataFrame(keys | {"lag": lags}), group["dyad"].to_numpy()
        for index, prefix in enumerate(("", "surrogate_")):
            z = pd.DataFrame([profiles[row][index] for row in group.index]).groupby(dyads).mean()
            margin = compute_margin(z.sem(), z.count())
            for name, sign in (("r", 0), ("ci_low", -1), ("ci_high", 1)):
                table[prefix + name] = np.tanh(z.mean() + (sign * margin if sign else 0))
        lag_tables.append(table.round(6))
        means = group.groupby("dyad").mean(numeric_only=True)
        for name in ("synchrony", "peak_r"):
            real, surrogate = means[[name, f"surrogate_{name}"]].to_numpy().T
            fields = {"p_value": np.nan} | compare_samples(real[None], surrogate[None], True)[0]
            tests.append(keys | {"measure": name, "peak_lag": lags[table["r"].argmax()]} | fields)
    table = pd.DataFrame(tests).rename(columns={"mean_a": "real", "mean_b": "surrogate"})
    return table.assign(p_holm=adjust_holm(table["p_value"])), pd.concat(lag_tables)


def _tabulate_series(pairs: Sequence[_Pair], labels: Sequence[str]) -> pd.DataFrame:
    names = [f"{label}_{letter}" for letter in "ab" for label in labels]
    table = pd.DataFrame(np.vstack([np.hstack([pair.a, pair.b]) for pair in pairs]), columns=names)
    samples = np.concatenate([pair.first + np.arange(len(pair.a)) for pair in pairs])
    keys = pd.DataFrame(pair.keys for pair in pairs)[["dyad", "condition", "scene"]]
    keys = keys.astype("category").loc[keys.index.repeat([len(pair.a) for pair in pairs])]
    return keys.reset_index(drop=True).assign(second=samples / SAMPLE_RATE).join(table.round(6))
