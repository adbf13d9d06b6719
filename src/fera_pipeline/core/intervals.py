"""Frames and spans as intervals of time, and the resampling between them. Times are in seconds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

GAP_HISTORY_LENGTH = 4
"""The number of earlier frame steps that a step is compared with."""
MIN_GAP_SECONDS = 0.25
MIN_GAP_RATIO = 2.5
STILL_SECONDS = 0.04
TIME_TOLERANCE = 1e-3
"""Annotation tools round times to milliseconds."""


def find_timestamp_gaps(times: np.ndarray) -> np.ndarray:
    """(frames - 1,) whether each step is a gap. Causal: `i` depends on `times[:i + 2]` only."""
    steps = np.diff(times)
    padded = np.concatenate([np.full(GAP_HISTORY_LENGTH, np.inf), steps])
    usual = np.min([padded[lag : lag + len(steps)] for lag in range(GAP_HISTORY_LENGTH)], axis=0)
    usual[:1] = 1 / MIN_GAP_RATIO  # without history, a step of over a second is a gap
    return steps > np.maximum(MIN_GAP_SECONDS, MIN_GAP_RATIO * usual)


def compute_frame_ends(times: np.ndarray) -> np.ndarray:
    """(frames,) the time at which each frame ends.

    That is the next frame's time, except before a gap and at the end, where a frame lasts one
    median step. So `ends[:-1] < times[1:]` marks the gaps.
    """
    steps = np.diff(times)
    if not len(steps):
        return times + STILL_SECONDS
    usual = np.quantile(steps, 0.5, method="lower")
    # The causal test alone would take a series of stalls for a lower frame rate.
    is_gap = (find_timestamp_gaps(times) | (steps > 1)) & (steps > MIN_GAP_RATIO * usual)
    last_step = np.quantile(np.where(is_gap, usual, steps)[-5:], 0.5, method="lower")
    return np.append(np.where(is_gap, times[:-1] + usual, times[1:]), times[-1] + last_step)


def find_nearest_indices(times: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """For each of `queries`, the index of the nearest of the sorted `times`; the first of a tie."""
    return np.searchsorted((times[:-1] + times[1:]) / 2, queries)


class Totals(NamedTuple):
    """(intervals, columns) the seconds that have a value, and the values' integrals over them."""

    seconds: np.ndarray
    integrals: np.ndarray

    @property
    def means(self) -> np.ndarray:
        """The time-weighted means, NaN where `seconds` is 0."""
        return self.integrals / np.where(self.seconds > 0, self.seconds, np.nan)


@dataclass(frozen=True)
class Intervals:
    """Half-open intervals `[starts[i], ends[i])`, of which only those with `is_valid` hold data.

    Methods that speak of frames require the intervals to be sorted and disjoint.
    """

    starts: np.ndarray
    ends: np.ndarray
    is_valid: np.ndarray

    @classmethod
    def from_bounds(cls, starts: np.ndarray, ends: np.ndarray) -> Self:
        return cls(starts, ends, np.ones(len(starts), bool))

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[float, float]]) -> Self:
        return cls.from_bounds(*np.array(list(pairs), float).reshape(-1, 2).T)

    @classmethod
    def from_timestamps(cls, times: np.ndarray) -> Self:
        """The frames that are shown from the sorted `times`; see `compute_frame_ends`."""
        return cls.from_bounds(times, compute_frame_ends(times))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: np.ndarray | slice) -> Intervals:
        return Intervals(self.starts[index], self.ends[index], self.is_valid[index])

    @property
    def durations(self) -> np.ndarray:
        return self.ends - self.starts

    def restrict_validity(self, mask: np.ndarray) -> Intervals:
        return Intervals(self.starts, self.ends, self.is_valid & mask)

    def find_covered(self, times: np.ndarray) -> np.ndarray:
        """Whether each of `times` lies in any valid interval. The intervals may overlap."""
        started, ended = (
            np.sort(bounds[self.is_valid]).searchsorted(times, "right")
            for bounds in (self.starts, self.ends)
        )
        return started > ended

    def compute_segment_ids(self) -> np.ndarray:
        """(frames,) rising ids. Frames share one if they are valid and no gap lies between."""
        is_joined = (self.ends[:-1] >= self.starts[1:]) & self.is_valid[:-1] & self.is_valid[1:]
        return np.append(0, ~is_joined).cumsum()[: len(self)]

    def find_runs(self, mask: np.ndarray, min_break: float = 0.0) -> np.ndarray:
        """(2, runs) the first and last index of each run of valid frames with `mask`.

        A break of under `min_break` seconds is bridged, unless it holds a gap or an invalid frame.
        """
        indices: np.ndarray = np.flatnonzero(mask & self.is_valid)
        earlier, later, segment_ids = indices[:-1], indices[1:], self.compute_segment_ids()
        is_split = (later - earlier > 1) & (self.starts[later] - self.ends[earlier] >= min_break)
        is_split |= segment_ids[later] != segment_ids[earlier]
        firsts = np.append(indices[:1], later[is_split])
        return np.array([firsts, np.append(earlier[is_split], indices[-1:])])

    def find_frame_ranges(self, spans: Intervals) -> np.ndarray:
        """(2, spans) the first index and the stop index of the frames that start in each span.

        A span in which none starts, such as an instant, gets the nearest frame. Its range is empty
        if it lies in a gap or outside the frames.
        """
        times, starts = self.starts, spans.starts
        first, stop = np.searchsorted(times, np.array([starts, spans.ends]) - TIME_TOLERANCE)
        nearest = find_nearest_indices(times, starts)
        shown = np.maximum(np.searchsorted(times, starts, "right") - 1, 0)
        has_frame = np.abs(times[nearest] - starts) <= self.durations[nearest] / 2
        has_frame |= (times[shown] <= starts) & (starts <= self.ends[shown] + TIME_TOLERANCE)
        return np.where(stop > first, [first, stop], [nearest, nearest + has_frame])

    def resample_values(self, values: np.ndarray, targets: Intervals) -> Totals:
        """Integrate the (frames, columns) `values` over each of `targets`, which may overlap.

        A frame counts with the time that it shares with a target. Gaps, invalid frames and NaN
        count as no time.
        """
        if not len(self):
            return Totals(*np.zeros((2, len(targets), values.shape[1])))
        bounds = np.array([targets.starts, targets.ends])
        indices = np.maximum(self.starts.searchsorted(bounds, "right") - 1, 0)
        durations = self.durations
        elapsed = (bounds - self.starts[indices]).clip(0, durations[indices])
        edges = np.union1d(0, indices)

        def integrate_rates(rates: np.ndarray) -> np.ndarray:
            areas = rates * durations[:, None]
            blocks: np.ndarray = np.add.reduceat(areas, edges)
            before = (blocks.cumsum(axis=0) - blocks)[edges.searchsorted(indices)]
            lower, upper = before + rates[indices] * elapsed[..., None]
            return upper - lower

        is_known = ~np.isnan(values) & self.is_valid[:, None]
        seconds = integrate_rates(is_known).round(9)
        return Totals(seconds, integrate_rates(np.where(is_known, values, 0)))


class FrameResampler:
    """Maps one segment's frames to timesteps as they arrive, alike for any division into batches.

    While frames arrive within 1% of `frame_rate`, or without one, a timestep is a frame. After
    that, timesteps are evenly spaced and each takes the nearest frame.
    """

    def __init__(self, frame_rate: float | None) -> None:
        self._frame_rate = frame_rate
        self._frame_count = self._timestep_count = 0
        self._first_time = 0.0
        self._position = -1.0  # of the latest frame, in timesteps from the first
        self._drift: int | None = None  # whole timesteps gained while a timestep was a frame

    def push_frames(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each new frame's timestep, and the frame of each newly determined timestep."""
        indices = self._frame_count + np.arange(len(times))
        if not self._frame_count:
            self._first_time = times[0]
        self._frame_count += len(times)
        # Rounded, so that float noise cannot decide between two equally near frames.
        rate = self._frame_rate
        new_positions = ((times - self._first_time) * rate).round(6) if rate else indices
        positions = np.concatenate([[self._position], new_positions])
        self._position, regular_count = positions[-1], 0
        if self._drift is None:
            is_regular = abs(np.diff(positions) - 1) < 0.25
            is_regular &= abs(new_positions - indices) < 0.25 + indices / 100
            regular_count = len(times) if is_regular.all() else int(is_regular.argmin())
            self._timestep_count += regular_count
            if regular_count == len(times):
                return indices, indices
            self._drift = self._timestep_count - 1 - int(_round_position(positions[regular_count]))
        determined = np.arange(self._timestep_count, np.floor(positions[-1]) + self._drift + 1)
        nearest = find_nearest_indices(positions[regular_count:], determined - self._drift)
        self._timestep_count += len(determined)
        timesteps = _round_position(new_positions[regular_count:]) + self._drift
        regular, frames = indices[:regular_count], indices[regular_count] - 1 + nearest
        return np.concatenate([regular, timesteps]), np.concatenate([regular, frames])

    def flush_timesteps(self) -> np.ndarray:
        """Return the frame of a last timestep just after the last frame, or an empty array."""
        count = self._timestep_count
        total = count if self._drift is None else _round_position(self._position) + self._drift + 1
        return np.full(total - count, self._frame_count - 1)


def _round_position(positions: np.ndarray | float) -> np.ndarray:
    return np.ceil(np.subtract(positions, 0.5)).astype(np.int64)
