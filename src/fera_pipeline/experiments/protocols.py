"""The ways in which a run departs from a paper's protocol. Any of them rules out a comparison."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.tables import Table
from fera_pipeline.labels.cleaning import CleaningSettings

# Each paper drops a few frames, such as those on which its face detector fails.
MIN_FRAME_SHARE = 0.95


class CorpusSize(NamedTuple):
    """`subject_count` is None where subjects are not named, `threshold` without intensities."""

    subject_count: int | None
    frame_count: int
    threshold: int | None = None


PUBLISHED_SIZES = {
    "bp4d": CorpusSize(41, 140_000),
    "disfa": CorpusSize(27, 130_000, threshold=2),
}
# The settings that change which labels a corpus has.
_LABEL_SETTINGS = ("fer_plus", "rename", "codes", "first_frame", "gaps", "model_labelled")


def find_data_departures(
    corpus: Corpus, settings: CorpusSettings, rules: CleaningSettings, size: CorpusSize
) -> list[str]:
    """Return how `corpus`, as read and cleaned, differs from the whole published one of `size`."""
    clips = corpus.clips
    if "corpus" in clips:
        clips = clips[~clips["corpus"].isin([*settings.train_also, *settings.test_on])]
    subject_count = clips["subject"].nunique()
    frame_count = int(corpus.labels["performance"].isin(clips["performance"]).sum())
    defaults = CorpusSettings()
    other_subjects = size.subject_count not in (None, subject_count)
    fewer_frames = frame_count < MIN_FRAME_SHARE * size.frame_count
    other_threshold = settings.threshold not in (None, size.threshold)
    return select_departures(
        {
            f"the corpus has {subject_count} subjects, not {size.subject_count}": other_subjects,
            f"it has {frame_count:,} labelled frames, not about {size.frame_count:,}": fewer_frames,
            f"corpus.threshold is {settings.threshold}": other_threshold,
            **{
                f"corpus.{name} is set": getattr(settings, name) != getattr(defaults, name)
                for name in (*_LABEL_SETTINGS, "train_also")
            },
            "cleaning.shuffle is set": rules.shuffle,
            "cleaning.incomplete is drop": rules.incomplete == "drop",
        }
    )


def select_departures(conditions: Mapping[str, object]) -> list[str]:
    """Return the descriptions whose condition holds."""
    return [description for description, holds in conditions.items() if holds]


def build_departure_table(departures: list[str]) -> Table:
    caption = "No comparison with published scores is made, since this run's protocol differs."
    return Table("departures", caption, pd.DataFrame({"Departure": departures}))
