"""Agreement on one label. Every figure is a function of sums by participant, to be resampled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals
from fera_pipeline.studies.agreement.events import match_events
from fera_pipeline.studies.agreement.pairing import PairedFrames

RESAMPLE_COUNT = 2000
SHIFT_COUNT = 20
MIN_THRESHOLD_PARTICIPANTS = 3
CELLS = ("true_negative", "false_positive", "false_negative", "true_positive")
_THRESHOLDS = np.arange(1, 100) / 100
_MIN_VARIANCE = 1e-9

type Sums = dict[str, np.ndarray]
"""By name, (participants, terms) sums; or (..., terms) after summing or resampling them."""


@dataclass(frozen=True)
class LabelFrames:
    """(frames,) arrays over the frames in which both sources know one label.

    Attributes:
        rows: the indices into `PairedFrames`.
        participants: indices below `participant_count`.
        events: (2, frames) whether the reference and the compared source are within an event.
    """

    rows: np.ndarray
    frames: Intervals
    reference: np.ndarray
    compared: np.ndarray
    weights: np.ndarray
    participants: np.ndarray
    participant_count: int
    events: np.ndarray

    def sum_terms(self, terms: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(participants, terms) sums of the (terms, rows) `terms`."""
        indices = self.participants[rows]
        return np.array([np.bincount(indices, term, self.participant_count) for term in terms]).T


def select_label_frames(paired: PairedFrames, label: str) -> tuple[LabelFrames, list[str]]:
    """The frames of `label`, and the names of their participants."""
    first, second = paired.get_values(f"{label}_c")
    rows = np.flatnonzero(~np.isnan(first + second))
    participants, names = pd.factorize(paired.keys["participant"].iloc[rows], sort=True)
    weights = paired.keys["weight"].to_numpy()[rows]
    arrays = first[rows] == 1, second[rows] == 1, weights, participants
    return LabelFrames(
        rows,
        paired.frames[rows],
        *arrays,
        len(names),
        paired.get_values(f"{label}_e")[:, rows] == 1,
    ), list(names)


def _encode_cells(reference: np.ndarray, compared: np.ndarray) -> np.ndarray:
    """(4, frames) one-hot, in the order of `CELLS`."""
    return np.arange(4)[:, None] == 2 * reference + compared


def compute_sums(paired: PairedFrames, data: LabelFrames, label: str, tolerance: float) -> Sums:
    cells = _encode_cells(data.reference, data.compared)
    sums = {"counts": data.sum_terms(cells), "cells": data.sum_terms(cells * data.weights)}
    sums["events"] = _sum_events(data, tolerance)
    if tolerance:
        sums["tolerant_cells"] = _sum_tolerant_cells(data, tolerance)
    intensities = paired.get_values(f"{label}_r")[:, data.rows]
    rows = np.flatnonzero(~np.isnan(intensities.sum(axis=0)) & (intensities > 0).any(axis=1).all())
    sums["intensity"] = data.sum_terms(
        _list_moments(intensities[:, rows], data.weights[rows]), rows
    )
    _, rows, trials = np.unique(pd.factorize(paired.keys["trial"].iloc[data.rows])[0], True, True)
    seconds = data.frames.durations * data.weights
    totals = [np.bincount(trials, seconds * present) for present in (data.reference, data.compared)]
    sums["trial"] = data.sum_terms(_list_moments(np.array(totals), np.ones(len(rows))), rows)
    return sums


def _list_moments(ratings: np.ndarray, weights: np.ndarray) -> np.ndarray:
    first, second = ratings
    total, difference, ones = first + second, first - second, np.ones(len(weights))
    return np.array([ones, *weights * np.array([ones, total, total**2, difference, difference**2])])


def _sum_events(data: LabelFrames, tolerance: float) -> np.ndarray:
    """Counts and weights of events and matches, then the onset errors of the uncut matches."""
    frames, cumulative = data.frames, np.append(0, data.weights.cumsum())
    bounds = [frames.find_runs(is_present) for is_present in data.events]
    events = [Intervals.from_bounds(frames.starts[a], frames.ends[b]) for a, b in bounds]
    matches, sums = match_events(events[0], events[1], tolerance), []
    for (first, last), matched in zip(bounds, matches, strict=True):
        weights = (cumulative[last + 1] - cumulative[first]) / (last + 1 - first)
        is_matched = np.isin(np.arange(len(first)), matched)
        terms = np.array([np.ones(len(first)), weights, weights * is_matched])
        sums.append(data.sum_terms(terms, first))
    onsets = np.array([first[matched] for (first, _), matched in zip(bounds, matches, strict=True)])
    # An event that begins with its coded span may have begun before it.
    is_observed = (np.diff(frames.compute_segment_ids(), prepend=-1)[onsets] == 0).all(axis=0)
    errors = frames.starts[onsets[1]] - frames.starts[onsets[0]]
    weights = data.weights[onsets[0]] * is_observed
    terms = np.array([np.ones(len(errors)), weights, weights * errors, weights * abs(errors)])
    return np.hstack([*sums, data.sum_terms(terms, onsets[0])])


def _sum_tolerant_cells(data: LabelFrames, tolerance: float) -> np.ndarray:
    """A frame agrees if the other source has its value within `tolerance`; both ways, averaged."""
    times, margin = data.frames.starts, tolerance + TIME_TOLERANCE
    first, stop = times.searchsorted(times - margin), times.searchsorted(times + margin, "right")

    def adjust_decisions(target: np.ndarray, other: np.ndarray) -> np.ndarray:
        cumulative = np.append(0, other.cumsum())
        present_count = cumulative[stop] - cumulative[first]
        return np.where(target, present_count > 0, present_count == stop - first)

    forward = _encode_cells(data.reference, adjust_decisions(data.reference, data.compared))
    backward = _encode_cells(adjust_decisions(data.compared, data.reference), data.compared)
    return data.sum_terms((forward / 2 + backward / 2) * data.weights)


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > _MIN_VARIANCE, denominator, np.nan)


def compute_kappa(cells: np.ndarray) -> np.ndarray:
    """Cohen's kappa of (..., 4) `CELLS`; NaN if both sources are constant and equal."""
    tn, fp, fn, tp = np.moveaxis(cells, -1, 0)
    return _divide(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def _compute_f1(cells: np.ndarray) -> np.ndarray:
    return _divide(2 * cells[..., 3], cells[..., 1:].sum(axis=-1) + cells[..., 3])


def _compute_iccs(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """ICC(2,1) and ICC(3,1) of two raters, from the sums of `_list_moments`."""
    count, weight, *weighted = np.moveaxis(moments, -1, 0)
    total, total_square, difference, difference_square = _divide(np.array(weighted), weight)
    scale = _divide(count, count - 1) / 2
    targets, error = scale * (total_square - total**2), scale * (difference_square - difference**2)
    bias = difference**2 - _divide(2 * error, count)
    return _divide(targets - error, targets + error + bias), _divide(
        targets - error, targets + error
    )


def compute_figures(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The figures that get intervals, each with the leading shape of the `sums`."""
    cells, total = sums["cells"], sums["cells"].sum(axis=-1)
    figures = {
        "reference_rate": _divide(cells[..., 2] + cells[..., 3], total),
        "compared_rate": _divide(cells[..., 1] + cells[..., 3], total),
        "kappa": compute_kappa(cells),
        "f1": _compute_f1(cells),
    }
    figures |= _compute_event_figures(sums["events"])
    for name in ("intensity", "trial"):
        figures[f"{name}_icc2"], figures[f"{name}_icc3"] = _compute_iccs(sums[name])
    if "tolerant_cells" in sums:
        figures["tolerant_kappa"] = compute_kappa(sums["tolerant_cells"])
        figures["tolerant_f1"] = _compute_f1(sums["tolerant_cells"])
    return figures


def _compute_event_figures(sums: np.ndarray) -> dict[str, np.ndarray]:
    _, reference, recalled, _, compared, confirmed, _, onsets, *errors = np.moveaxis(sums, -1, 0)
    return {
        "event_precision": _divide(confirmed, compared),
        "event_recall": _divide(recalled, reference),
        "onset_bias": _divide(errors[0], onsets),
        "onset_error": _divide(errors[1], onsets),
    }


def compute_counts(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The unweighted counts, each with the leading shape of the `sums`."""
    counts = {"frame": sums["counts"].sum(axis=-1), "trial": sums["trial"][..., 0]}
    counts |= {name: sums["counts"][..., index] for index, name in enumerate(CELLS)}
    for name, index in (("reference_event", 0), ("compared_event", 3), ("matched_event", 6)):
        counts[name] = sums["events"][..., index]
    return {f"{name}_count": count.round().astype(int) for name, count in counts.items()}


def compute_intervals(sums: Sums, rng: np.random.Generator) -> dict[str, float]:
    """95% percentile intervals from resampling participants, as `<figure>_low` and `_high`."""
    count = len(sums["cells"])
    draws = rng.multinomial(count, np.full(count, 1 / count), RESAMPLE_COUNT)
    intervals = {}
    for name, values in compute_figures({key: draws @ sums[key] for key in sums}).items():
        # An interval over a minority of the resamples would describe another population.
        is_defined = count > 1 and np.isnan(values).mean() < 0.5
        bounds = np.nanquantile(values, [0.025, 0.975]) if is_defined else (np.nan, np.nan)
        intervals[f"{name}_low"], intervals[f"{name}_high"] = bounds
    return intervals


def compute_chance_levels(
    data: LabelFrames, tolerance: float, rng: np.random.Generator
) -> dict[str, float]:
    """The tolerant figures' means when the compared source is rotated along all frames."""
    shifts = (rng.uniform(0.1, 0.9, SHIFT_COUNT) * len(data.rows)).astype(int)
    shifted = [
        replace(data, compared=compared, events=np.array([data.events[0], events]))
        for shift in shifts
        for compared, events in [np.roll([data.compared, data.events[1]], shift, axis=1)]
    ]
    cells = np.concatenate([_sum_tolerant_cells(frames, tolerance) for frames in shifted]).sum(0)
    event_sums = np.concatenate([_sum_events(frames, tolerance) for frames in shifted])
    events = _compute_event_figures(event_sums.sum(axis=0))
    figures = {"kappa": compute_kappa(cells), "f1": _compute_f1(cells)}
    figures |= {name: events[name] for name in ("event_precision", "event_recall")}
    return {f"chance_{name}": float(value) for name, value in figures.items()}


def suggest_threshold(
    data: LabelFrames, scores: np.ndarray, is_used: np.ndarray
) -> dict[str, float]:
    """The threshold of the highest kappa, and the kappa of choosing one without each participant.

    Args:
        scores: (frames,) the compared model's probabilities.
        is_used: (participants,) whom to use.
    """
    if is_used.sum() < MIN_THRESHOLD_PARTICIPANTS or np.isnan(scores).any():
        return {}
    histogram = np.zeros((data.participant_count, len(_THRESHOLDS) + 1, 2))
    bins = _THRESHOLDS.astype(scores.dtype).searchsorted(scores, "right")
    np.add.at(histogram, (data.participants, bins, data.reference.astype(int)), data.weights)
    cumulative = histogram[is_used].cumsum(axis=1)
    below, above = cumulative[:, :-1], cumulative[:, -1:] - cumulative[:, :-1]
    cells = np.stack([below[..., 0], above[..., 0], below[..., 1], above[..., 1]], axis=-1)
    total = cells.sum(axis=0)
    if not (total[0, :2].sum() and total[0, 2:].sum()):
        return {}

    def find_best_index(table: np.ndarray) -> int:
        kappas = np.nan_to_num(compute_kappa(table), nan=-1).round(9)
        best = np.flatnonzero(kappas == kappas.max())
        return int(best[len(best) // 2])

    held_out = np.sum([table[find_best_index(total - table)] for table in cells], axis=0)
    return {
        "suggested_threshold": _THRESHOLDS[find_best_index(total)],
        "suggested_kappa": float(compute_kappa(held_out)),
    }
