"""Corpora of still images with one class each, built by column since they are large."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.corpus import Corpus, build_clip_table


def build_still_corpus(
    builder: CorpusBuilder, name: str, stills: pd.DataFrame, classes: Sequence[str], **fields: Any
) -> Corpus:
    """The corpus of `stills`: columns of `build_clip_table`, and `label`, an index into `classes`.

    Any other label is unknown. Without a `subject` column, each image counts as a person.
    """
    if stills.empty:
        raise builder.create_empty_error()
    if (repeated := stills["clip"].duplicated()).any():
        reason = "this image and any other repeats are listed twice, and read once. Remove them."
        builder.add_exclusion(stills["clip"][repeated].iloc[0], reason, repeated.sum())
        stills = stills[~repeated]
    names = stills["clip"]
    defaults = {"subject": names, "person": f"{name}/" + names, "kind": "still", "face": "none"}
    clips = build_clip_table(
        stills.assign(**{key: value for key, value in defaults.items() if key not in stills})
    )
    label = clips.pop("label").to_numpy()
    is_known = np.isin(label, range(len(classes)))
    if not is_known.all():
        builder.add_exclusion(
            name, "images without one of its classes have unknown labels.", (~is_known).sum()
        )
    codes = {
        column: np.where(is_known, label == index, UNKNOWN).astype(np.int8)
        for index, column in enumerate(classes)
    }
    labels = pd.DataFrame({"performance": clips["clip"], "frame": 0, **codes})
    exclusions = builder.get_exclusions()
    return Corpus(
        name, clips, labels, exclusions=exclusions, standard_labels=tuple(classes), **fields
    )


def parse_numbers(texts: pd.Series) -> np.ndarray:
    """(rows,) floats, NaN where a cell is no number."""
    return pd.to_numeric(texts.str.replace(",", "."), errors="coerce").to_numpy(np.float32)


def build_landmark_table(keys: pd.DataFrame, points: np.ndarray) -> pd.DataFrame:
    """`Corpus.landmarks` from its key columns and (rows, 2 x points) alternating x and y."""
    names = [f"{axis}_{index}" for index in range(points.shape[1] // 2) for axis in "xy"]
    table = pd.DataFrame(points, columns=names, copy=False)
    table.insert(0, "performance", keys["performance"].array)
    table.insert(1, "frame", keys["frame"].array)
    return table
