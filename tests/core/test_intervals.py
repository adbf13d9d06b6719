"""Intervals and resampling, against plain loops."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_pipeline.core.intervals import Intervals, compute_frame_ends

SPANS = st.lists(st.lists(st.integers(-3, 40), min_size=2, max_size=2).map(sorted), max_size=5)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 2, 4, 6], [2, 4, 6, 8]),  # time lapse, or --every 50
        ([0, 20, 20.1, 20.2], [0.1, 20.1, 20.2, 20.3]),
        ([0, 0.1, 0.2, 20], [0.1, 0.2, 0.3, 20.1]),
        (np.r_[:10, 50:400:50] / 10, np.r_[1:11, 51:401:50] / 10),  # consecutive stalls
    ],
)
def test_a_frame_before_a_gap_lasts_one_median_step(times, expected):
    assert compute_frame_ends(np.array(times, float)) == pytest.approx(expected)


@given(st.text("123 nx", max_size=12), SPANS)
def test_resampling_equals_a_sum_over_unit_steps(text, spans):
    """Each character lasts 3 s: a digit is a value, a space a gap, n is NaN and x invalid."""
    characters = np.array(list(text), str)
    starts = 3.0 * np.flatnonzero(characters != " ")
    values = np.array([{"n": np.nan, "x": 9}.get(c, c) for c in text if c != " "], float)
    frames = Intervals(starts, starts + 3, values != 9)
    totals = frames.resample_values(values[:, None], Intervals.from_pairs(spans))
    for (start, end), seconds, integral in zip(spans, *totals, strict=True):
        steps = [c for c in np.repeat(characters, 3)[max(start, 0) : max(end, 0)] if c.isdigit()]
        assert [*seconds, *integral] == pytest.approx([len(steps), sum(map(int, steps))])


@given(SPANS)
def test_overlapping_spans_cover_their_union(spans):
    times = np.arange(-4, 42)
    expected = [any(start <= time < end for start, end in spans) for time in times]
    assert Intervals.from_pairs(spans).find_covered(times).tolist() == expected


def test_runs_bridge_short_breaks_but_no_invalid_frame_or_gap():
    frames = Intervals.from_timestamps(np.r_[:9, 50:52] / 10).restrict_validity(np.r_[:11] != 7)
    mask = np.array([1, 0, 1, 0, 0, 1, 1, 1, 1, 1, 0], bool)
    assert frames.find_runs(mask, 0.15).T.tolist() == [[0, 2], [5, 6], [8, 8], [9, 9]]


def test_an_instant_gets_the_nearest_frame_unless_it_lies_in_a_gap():
    frames = Intervals.from_timestamps(np.r_[:5, 50:52] / 10)
    spans = Intervals.from_pairs([(0.1004, 0.3), (0.27, 0.27), (2, 3)])
    first, stop = frames.find_frame_ranges(spans)
    assert [list(range(*bounds)) for bounds in zip(first, stop, strict=True)] == [[1, 2], [3], []]
