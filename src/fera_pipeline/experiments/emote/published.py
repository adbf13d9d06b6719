"""A run's F1 and 2AFC beside those that the Emote blog post reports."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import Scores, Table, format_score, list_displayed_labels
from fera_pipeline.experiments.protocols import (
    PUBLISHED_SIZES,
    build_departure_table,
    find_data_departures,
    select_departures,
)
from fera_pipeline.labels.cleaning import CleaningSettings

# F1 and 2AFC on DISFA, then from DISFA to CK+.
EMOTE_POST = {
    "AU01": (0.741, 0.926, 0.0, 0.482),
    "AU02": (0.783, 0.931, 0.0, 0.352),
    "AU04": (0.547, 0.943, 0.0615, 0.523),
    "AU05": (0.64, 0.866, 0.0416, 0.457),
    "AU06": (0.806, 0.959, 0.0, 0.636),
    "AU09": (0.651, 0.916, 0.0, 0.428),
    "AU12": (0.86, 0.912, 0.0722, 0.333),
    "AU15": (0.724, 0.897, 0.106, 0.52),
    "AU17": (0.843, 0.924, 0.191, 0.597),
    "AU20": (0.343, 0.921, 0.0, 0.363),
    "AU25": (0.77, 0.933, 0.115, 0.653),
    "AU26": (0.696, 0.929, 0.0, 0.545),
    MEAN: (0.700, 0.921, 0.049, 0.490),
}


def build_emote_tables(
    corpus: Corpus,
    scores: Scores,
    protocol: str,
    settings: CorpusSettings,
    rules: CleaningSettings,
) -> list[Table]:
    """Return F1 and 2AFC by AU; on the post's corpora, with its scores or the run's departures."""
    test_index = {"disfa": 0, "disfa + ck_plus": 1}.get(corpus.name)
    if test_index is None:
        return [_build_emote_table(scores, None)]
    labels = scores[MEAN]["labels"]
    departures = find_data_departures(corpus, settings, rules, PUBLISHED_SIZES["disfa"])
    departures += select_departures(
        {
            f"emote.protocol is {protocol}, not post": protocol != "post",
            f"the scored AUs are {' '.join(labels)}": {*labels, MEAN} != set(EMOTE_POST),
        }
    )
    if departures:
        return [_build_emote_table(scores, None), build_departure_table(departures)]
    return [_build_emote_table(scores, test_index)]


def _build_emote_table(scores: Scores, test_index: int | None) -> Table:
    """`test_index` selects the post's test: 0 on DISFA, 1 on CK+, None for neither."""
    rows = []
    for label in list_displayed_labels(scores):
        row = {
            "Label": label,
            "F1": format_score(scores[label], "f1"),
            "2AFC": format_score(scores[label], "auc"),
        }
        if test_index is not None and label in EMOTE_POST:
            f1, auc = EMOTE_POST[label][2 * test_index : 2 * test_index + 2]
            row |= {"Post's F1": f"{f1:.3f}", "Post's 2AFC": f"{auc:.3f}"}
        rows.append(row)
    caption = "2AFC is the share of pairs of a present and an absent frame that are put in order."
    return Table("emote", caption, pd.DataFrame(rows))


def build_inflation_table(by_subject: Mapping[str, Any], by_frame: Mapping[str, Any]) -> Table:
    metrics = {"F1": "f1", "2AFC": "auc"}
    rows = [
        {"Tested on": name, **{title: format_score(scores, key) for title, key in metrics.items()}}
        for name, scores in (
            ("Unseen people", by_subject),
            ("Other frames of seen people", by_frame),
        )
    ]
    gains = {
        title: ""
        if None in (by_frame[key], by_subject[key])
        else f"{by_frame[key] - by_subject[key]:+.3f}"
        for title, key in metrics.items()
    }
    caption = "How much a split by frame inflates the mean score, with the same settings."
    return Table("inflation", caption, pd.DataFrame([*rows, {"Tested on": "Inflation", **gains}]))
