from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fera_pipeline.corpora.corpus import Corpus, build_clip_table
from fera_pipeline.labels import description
from fera_pipeline.labels.cleaning import CleaningSettings, clean_labels

NAMES = ["AU01", "AU12"]
CORPUS = Corpus(
    "test",
    build_clip_table(
        {"clip": name, "subject": name, "media": name, "partition": part, "corpus": f"of {name}"}
        for name, part in (("a", "train"), ("b", "test"))
    ),
    pd.DataFrame(
        {
            "performance": list("aaaabbbb"),
            "frame": [0, 1, 2, 3] * 2,
            "AU01": [1, 1, 0, -1, -1, -1, -1, -1],
            "AU12": [1, 0, 0, 1, 1, 1, 0, -1],
        }
    ),
)


def test_counts_ranks_and_rates_skip_unknowns():
    partitions = description.group_by_partition(CORPUS)
    table = description.count_positives(partitions, NAMES)
    assert table["Train share"].tolist() == pytest.approx([2 / 3, 1 / 2])
    assert table["Test positives"].tolist() == [0, 2]
    assert table["Test rank"].fillna(0).tolist() == [0, 1]  # an uncoded label has no rank
    assert description.compute_all_zero_share(partitions, NAMES)["Share"][0] == pytest.approx(1 / 3)
    assert description.compute_occurrence_rates(CORPUS.labels, NAMES)["AU12"].tolist() == [
        0.5,
        2 / 3,
    ]
    assert description.compute_co_occurrence(CORPUS.labels, NAMES).to_numpy().tolist() == [
        [1, 0.5],
        [1, 1],
    ]


def test_each_corpus_is_summarised_over_the_labels_that_it_codes():
    table = description.build_overview_table(CORPUS, NAMES).set_index("Corpus")
    assert table.loc["of a", ["Labels", "LC", "DL"]].tolist() == [2, 1, 3]
    assert table.loc["of b", ["Labels", "LC", "DL"]].tolist() == [1, 2 / 3, 2]


def test_frames_that_the_measures_leave_out_are_counted():
    table = description.build_overview_table(CORPUS, NAMES).set_index("Corpus")
    assert table.loc["of a", ["Frames", "Complete frames"]].tolist() == [4, 3]
    notices = description.list_unknown_labels(CORPUS, NAMES)
    assert [(notice.where, notice.reason[:8], notice.frames) for notice in notices] == [
        ("of a", "Left out", 1),
        ("of a", "AU01 is ", 1),
        ("of b", "Left out", 1),
        ("of b", "AU12 is ", 1),
    ]


def test_shuffling_moves_intensities_with_their_labels():
    levels = np.arange(60) % 6
    keys = {"performance": "a", "frame": np.arange(60)}
    labels = pd.DataFrame(keys | {"AU12": np.where(levels == 5, -1, levels > 0)})
    corpus = replace(CORPUS, labels=labels, intensities=pd.DataFrame(keys | {"AU12": levels}))
    clean = clean_labels(corpus, ["AU12"], CleaningSettings(shuffle=True), 0)
    joined = clean.labels.merge(clean.intensities, on=list(keys), suffixes=("", "_level"))
    assert (joined["AU12"] == (joined["AU12_level"] > 0)).all()
    assert sorted(joined["AU12_level"]) == sorted(levels[levels < 5])
    assert (joined["AU12_level"] != joined["frame"] % 6).mean() > 0.5


@given(st.lists(st.lists(st.sampled_from([1, 1, 0, 0, -1]), min_size=1), min_size=1, max_size=3))
def test_event_durations_match_a_plain_loop(clips):
    whole, cut = [], 0
    for clip in clips:
        runs = [(-1, 0), *((code, len(list(run))) for code, run in groupby(clip)), (-1, 0)]
        for (before, _), (code, length), (after, _) in zip(runs, runs[1:], runs[2:], strict=False):
            whole += [length] * (code == 1 and before == after == 0)
            cut += code == 1 and not before == after == 0
    rows = [(name, *item) for name, clip in enumerate(clips) for item in enumerate(clip)]
    labels = pd.DataFrame(rows, columns=["performance", "frame", "AU12"])
    actual = description.compute_event_durations(labels, ["AU12"]).iloc[0]
    assert (actual["Whole events"], actual["Cut events"]) == (len(whole), cut)
    if whole:
        assert (actual["Median"], actual["Longest"]) == (np.round(np.median(whole)), max(whole))


@pytest.mark.parametrize(("rule", "kept", "dropped"), [("mask", 7, 1), ("drop", 3, 5)])
def test_cleaning_accounts_for_every_frame(rule, kept, dropped):
    clean = clean_labels(CORPUS, NAMES, CleaningSettings(incomplete=rule), 0)
    assert len(clean.labels) == kept
    assert sum(item.frames for item in clean.exclusions if "dropped" in item.reason) == dropped
