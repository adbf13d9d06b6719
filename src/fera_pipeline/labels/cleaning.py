"""Restriction of a corpus to usable labels and clips, with a record of each exclusion."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.settings import BaseConfig
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus
from fera_pipeline.labels.splits import find_classes_by_subject
from fera_pipeline.vision.media import Media

MIN_SUBJECTS_PER_CLASS = 3  # one each for training, validation and test


class CleaningSettings(BaseConfig):
    incomplete: Literal["mask", "drop"] = "mask"
    shuffle: bool = False


def clean_labels(
    corpus: Corpus, names: Sequence[str], settings: CleaningSettings, seed: int
) -> Corpus:
    """Keep the labels `names`, and the frames in which they are known."""
    labels = corpus.labels[[*KEY_COLUMNS, *names]]
    intensities = corpus.intensities
    unknown = labels[list(names)] == UNKNOWN
    dropped = unknown.all(axis=1)
    if settings.incomplete == "drop":
        dropped = (corpus.labels[corpus.label_names] == UNKNOWN).any(axis=1)
    rows_by_reason = {"Frames dropped: their labels are unknown.": dropped} | {
        f"{name} is unknown and masked; the frames' other labels count.": unknown[name] & ~dropped
        for name in names
    }
    exclusions = [
        Exclusion(str(performance), reason, count)
        for reason, rows in rows_by_reason.items()
        for performance, count in labels[rows].groupby("performance", observed=True).size().items()
    ]
    labels = labels[~dropped].reset_index(drop=True)
    if settings.shuffle:
        order = np.random.default_rng(seed).permutation(len(labels))
        labels = labels.assign(**{name: labels[name].to_numpy()[order] for name in names})
        if intensities is not None:
            # Each frame keeps the intensities that go with its labels, or those would leak.
            kept = labels[KEY_COLUMNS].merge(intensities, how="left", on=KEY_COLUMNS)
            intensities = kept.assign(
                **{name: kept[name].to_numpy()[order] for name in kept.columns.drop(KEY_COLUMNS)}
            )
    return replace(corpus.replace_labels(labels, exclusions), intensities=intensities)


def exclude_unreadable_videos(corpus: Corpus) -> Corpus:
    """Open every video's header, so that a missing or broken file is known before long work."""

    def get_read_error(media: Media) -> str:
        try:
            media.get_frame_rate()
        except MediaError as error:
            return str(error)
        return ""

    videos = replace(corpus, clips=corpus.clips[corpus.clips["kind"] == "video"])
    clips = corpus.clips.assign(fault="")
    clips.loc[videos.clips.index, "fault"] = list(
        map_in_threads(get_read_error, videos.iter_media())
    )
    unreadable, readable = (
        clips[clips["fault"] != ""],
        clips[clips["fault"] == ""].drop(columns="fault"),
    )
    if len(unreadable) and readable.empty:
        raise InputError(
            f"None of the {len(unreadable)} clips can be read. {unreadable['fault'].iloc[0]}"
        )
    frame_counts = corpus.labels["performance"].value_counts()
    exclusions = [
        Exclusion(clip, reason, int(frame_counts[performance]))
        for clip, reason, performance in unreadable[["clip", "fault", "performance"]].to_numpy()
    ]
    labels = corpus.labels[corpus.labels["performance"].isin(readable["performance"])]
    return replace(
        corpus, clips=readable, labels=labels, exclusions=(*corpus.exclusions, *exclusions)
    )


def select_learnable_labels(corpus: Corpus, names: Sequence[str]) -> tuple[Corpus, list[str]]:
    """Of labels that the user did not name, those that enough subjects have present and absent."""
    counts = find_classes_by_subject(corpus).sum()
    kept = [name for name in names if counts[name].min() >= MIN_SUBJECTS_PER_CLASS] or list(names)
    reason = (
        f"is not learned: fewer than {MIN_SUBJECTS_PER_CLASS} subjects show it, or lack it. To "
        "train it anyway, name it in corpus.aus."
    )
    exclusions = [Exclusion(name, f"{name} {reason}") for name in names if name not in kept]
    return replace(corpus, exclusions=(*corpus.exclusions, *exclusions)), kept


def check_both_classes(corpus: Corpus) -> None:
    """Raise `InputError` if a label is never present or never absent."""
    for name, reason, _ in corpus.find_constant_labels(corpus.label_names):
        raise InputError(
            f"{name} {reason.rstrip('.')} in the usable labels of {corpus.name}, so it cannot be "
            "learned. Choose others with corpus.aus; `fera stats` counts each."
        )


def build_exclusion_table(exclusions: Sequence[Exclusion]) -> pd.DataFrame:
    return pd.DataFrame(exclusions, columns=Exclusion._fields)
