"""Stills whose pixels are the same, under different names."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.labels.splits import Fold


def get_image_digests(
    clips: pd.DataFrame, crops: StoredClips, subjects: Collection[str]
) -> set[int]:
    """The hashes of the stills of `subjects`."""
    names = clips.loc[clips["subject"].isin(subjects), "clip"]
    return {crops.stills[name][1] for name in names if name in crops.stills}


def find_copies(digests: Collection[int], crops: StoredClips) -> set[str]:
    """The stills that have one of these hashes."""
    return {name for name, (_, digest) in crops.stills.items() if digest in digests}


def find_leaked_copies(folds: Sequence[Fold], clips: pd.DataFrame, crops: StoredClips) -> set[str]:
    """The test stills that repeat an image of their fold's training or validation split."""
    leaked: set[str] = set()
    for fold in folds if crops.stills else ():
        copies = find_copies(
            get_image_digests(clips, crops, {*fold.train, *fold.validation}), crops
        )
        leaked |= copies.intersection(clips.loc[clips["subject"].isin(fold.test), "clip"])
    return leaked


def move_validation_copies(fold: Fold, clips: pd.DataFrame, crops: StoredClips) -> Fold:
    """Move each validation still that duplicates a training image to the training split."""
    moved = find_copies(get_image_digests(clips, crops, fold.train), crops) & set(fold.validation)
    validation = tuple(name for name in fold.validation if name not in moved)
    if not validation:
        return fold
    return replace(fold, train=tuple(sorted({*fold.train, *moved})), validation=validation)
