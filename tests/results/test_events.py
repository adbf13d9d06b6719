"""Events: runs of decisions, hysteresis, the minimum duration, and cut edges."""

from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_pipeline.results.events import SHORTEST_EVENT, find_events
from fera_pipeline.results.schema import Column


def make_rows(text, label="AU12"):
    """At 25 frames a second: a digit is a score in tenths, and a space no face."""
    scores = pd.Series([np.nan if char == " " else int(char) / 10 for char in text])
    frames = np.arange(len(text))
    return pd.DataFrame(
        {"frame": frames, "timestamp": frames / 25, "success": scores.notna(), label: scores}
        | {"face_id": (0 * scores).astype("Int32"), f"{label}_c": (scores // 0.5).astype("Int32")}
    )


@pytest.mark.parametrize(("label", "min_seconds"), [("AU12", 0), ("AU45", SHORTEST_EVENT)])
@given(st.text("0479 ", min_size=1, max_size=40))
def test_blinks_and_unsmoothed_events_are_the_runs_of_decisions(label, min_seconds, text):
    expected, index = [], 0
    for is_present, characters in groupby(text, lambda char: char in "79"):
        run = "".join(characters)
        expected += [[index, index + run.index(max(run)), index + len(run) - 1]] * is_present
        index += len(run)
    events = find_events(make_rows(text, label), [label], min_seconds)
    assert events.filter(like="_frame").to_numpy().tolist() == expected


def test_short_breaks_are_bridged_and_short_events_dropped_but_no_gap_is_crossed():
    events = find_events(make_rows("0790770009000777 777"), ["AU12"], 0.1)
    assert events[["onset", "apex", "offset", "onset_cut", "offset_cut"]].to_numpy().tolist() == [
        [0.04, 0.08, 0.24, 0, 0],
        [0.52, 0.52, 0.64, 0, 1],
        [0.68, 0.68, 0.8, 1, 1],
    ]


def test_an_event_starts_at_the_threshold_and_lasts_until_the_release_level():
    rows, columns = make_rows("4446444464443444 6 4444"), {"AU12": Column("probability", "", 0.5)}
    events = find_events(rows, ["AU12"], 0.01, columns)
    assert events[["onset_frame", "offset_frame"]].to_numpy().tolist() == [[3, 11], [17, 17]]


def test_no_event_spans_a_gap_in_the_recording():
    rows = make_rows("7777777777")
    rows.loc[5:, "timestamp"] += 20
    events = find_events(rows, ["AU12"], 0.1)
    assert events[["onset", "offset"]].to_numpy().tolist() == [[0, 0.2], [20.2, 20.4]]
