"""Splits by subject. No subject is in two splits, except under a paper's named protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import BaseConfig
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.labels.split_file import FoldAssignment, read_split_file

SPLIT_NAMES = ("train", "validation", "test")
OFFICIAL_SPLIT = "the corpus's own partition"
FRAME_SPLIT_BOUNDS = (0.7, 0.85)  # cumulative shares of the splits in a split by frame


class SplitSettings(BaseConfig):
    folds: int | None = Field(None, ge=2)
    file: str | None = None
    fold: int | None = Field(None, ge=1)
    seed: int = Field(0, ge=0)
    stratified: bool = False
    test_share: float = Field(0.2, gt=0, lt=1)
    validation_share: float = Field(0.2, gt=0, lt=1)
    protocol: Literal["held_out", "select_on_test"] = "held_out"


@dataclass(frozen=True)
class Fold:
    """Subjects by split. Folds count from 1; fold 0 has no test split and gives the final model.

    With a `frame_seed`, the splits share subjects, whose frames are assigned at random.
    """

    number: int
    train: tuple[str, ...]
    validation: tuple[str, ...]
    test: tuple[str, ...]
    frame_seed: int | None = None

    @property
    def tests_training_subjects(self) -> bool:
        return self.frame_seed is not None and self.test == self.train


@dataclass(frozen=True)
class Splits:
    """The tested folds, how they were made, and the split whose model is the one to use."""

    method: str
    folds: tuple[Fold, ...]
    final: Fold

    @property
    def training_folds(self) -> tuple[Fold, ...]:
        return self.folds if self.final in self.folds else (*self.folds, self.final)

    @property
    def is_official(self) -> bool:
        return self.method == OFFICIAL_SPLIT

    @property
    def selects_on_test(self) -> bool:
        by_subject = (fold for fold in self.folds if fold.frame_seed is None)
        return any(set(fold.validation) & set(fold.test) for fold in by_subject)

    def merge_final_validation(self) -> Splits:
        """After cross-validation, the folds' test splits replace the validation split."""
        if self.final.test:
            return self
        subjects = tuple(sorted(self.final.train + self.final.validation))
        return replace(self, final=Fold(0, subjects, (), ()))

    def exclude_selection_subjects(self) -> Splits:
        """Stop later folds from testing the first fold's validation subjects, who chose a model."""
        first, *others = self.folds
        if not others or self.selects_on_test:
            return self
        selectors = set(first.validation)
        others = [replace(fold, test=tuple(sorted(set(fold.test) - selectors))) for fold in others]
        method = f"{self.method}, less the first fold's validation subjects"
        return Splits(method, (first, *(fold for fold in others if fold.test)), self.final)

    def to_table(self) -> pd.DataFrame:
        """`fold`, `split` and `subject`, a row for each subject of each fold."""
        rows = [
            (fold.number, split, subject)
            for fold in self.training_folds
            for split in SPLIT_NAMES
            for subject in getattr(fold, split)
        ]
        return pd.DataFrame(rows, columns=["fold", "split", "subject"])


def split_by_subject(
    corpus: Corpus, settings: SplitSettings, needs_validation: bool = True
) -> Splits:
    """Use `split.file`, `split.folds`, the corpus's partition, its folds, or a random hold-out.

    Subjects with only `train_only` clips are neither tested nor validated on. If no others are
    left for a fold, its validation split is empty, which is an error with `needs_validation`.
    """
    clips = corpus.clips
    subjects = sorted(clips["subject"].unique())
    rng = np.random.default_rng(settings.seed)
    classes = find_classes_by_subject(corpus)
    method, test_groups, validation_groups = (
        read_split_file(Path(settings.file).expanduser(), clips)
        if settings.file
        else _assign_folds(clips[~clips["train_only"]], classes, settings, rng)
    )
    if settings.fold not in (None, *test_groups):
        raise InputError(
            f"split.fold is {settings.fold}, but with {method} it must be one of "
            f"{', '.join(map(str, test_groups))}. For more folds, set split.folds."
        )
    eligible = set(clips.loc[~clips["train_only"], "subject"])
    official = eligible & set(clips.loc[clips["partition"] == "validation", "subject"])

    def build_fold(number: int, test: Sequence[str]) -> Fold:
        remaining = sorted(set(subjects) - set(test))
        if len(remaining) < 2 or (number and not len(test)):
            raise InputError(
                f"{corpus.name} has {len(subjects)} usable subjects, too few for {method}: every "
                "fold needs one to test, one to validate and one to train on. Add subjects or "
                "change split.folds."
            )
        if settings.protocol == "select_on_test" and len(test):
            validation = list(test)
        elif number in validation_groups:
            validation = validation_groups[number]
        elif len(test_groups) == 1 and official & set(remaining):
            validation = [subject for subject in remaining if subject in official]
        else:
            validation = _select_validation_subjects(
                remaining, eligible, classes, settings.validation_share, rng
            )
        if needs_validation and not validation:
            raise InputError(
                f"In fold {number}, only subjects that were added for training are left to "
                f"validate on, and they do not represent {corpus.name}. Add subjects to the main "
                "corpus, or test fewer at a time with split.folds."
            )
        train = sorted(set(remaining) - set(validation))
        missing_classes = classes.columns[~classes.loc[train].any()]
        if len(missing_classes):
            name, state = missing_classes[0]
            raise InputError(
                f"In fold {number}, {name} is never {state} among the training subjects. Add "
                "subjects who show it, change split.folds, or leave it out of corpus.aus."
            )
        return Fold(number, tuple(train), tuple(sorted(validation)), tuple(sorted(test)))

    # A single fold is drawn after those before it, so that it equals that fold of a full run.
    last_number = settings.fold or max(test_groups)
    folds = tuple(build_fold(*group) for group in test_groups.items() if group[0] <= last_number)
    if settings.fold and len(test_groups) > 1:
        method, folds = f"fold {settings.fold} of {method}", folds[-1:]
    return Splits(method, folds, folds[0] if len(folds) == 1 else build_fold(0, ()))


def split_by_frame(corpus: Corpus, seed: int, test_on_partition: bool) -> Splits:
    """Emote's split: 70, 15 and 15% of the frames, whoever they show.

    A test partition stays out of it. With `test_on_partition`, it replaces the last 15%.
    """
    clips = corpus.clips
    test_subjects = tuple(sorted(set(clips.loc[clips["partition"] == "test", "subject"])))
    others = tuple(sorted(set(clips["subject"]) - set(test_subjects)))
    if test_subjects and test_on_partition:
        fold = Fold(1, others, others, test_subjects, frame_seed=seed)
        return Splits(OFFICIAL_SPLIT, (fold,), fold)
    fold = Fold(1, others, others, others, frame_seed=seed)
    return Splits("a random split by frame", (fold,), fold)


def _assign_folds(
    clips: pd.DataFrame, classes: pd.DataFrame, settings: SplitSettings, rng: np.random.Generator
) -> FoldAssignment:
    subjects = sorted(clips["subject"].unique())
    published = clips[clips["fold"] > 0].groupby("fold")["subject"].unique()
    all_published = len(published) > 1 and (clips["fold"] > 0).all()
    official = clips.loc[clips["partition"] == "test", "subject"].unique().tolist()
    shuffled = [subjects[index] for index in rng.permutation(len(subjects))]
    if not settings.folds and official:
        return FoldAssignment(OFFICIAL_SPLIT, {1: official}, {})
    if all_published and settings.folds in (None, len(published)):
        method = f"the {len(published)} published folds"
        return FoldAssignment(method, published.map(list).to_dict(), {})
    if folds := settings.folds:
        # One group past the number of subjects is enough to be refused as empty.
        groups = range(min(folds, len(subjects) + 1))
        if settings.stratified:  # round-robin over the subjects, sorted by their classes
            class_flags = classes.loc[shuffled].to_numpy()
            shuffled = [shuffled[index] for index in np.lexsort(class_flags.T)]
        kind = "stratified folds" if settings.stratified else "folds"
        test = {number: shuffled[index::folds] for number, index in enumerate(groups[::-1], 1)}
        return FoldAssignment(f"{folds} {kind} by subject", test, {})
    test_count = max(round(settings.test_share * len(subjects)), 1)
    return FoldAssignment("a random hold-out by subject", {1: shuffled[:test_count]}, {})


def find_classes_by_subject(corpus: Corpus) -> pd.DataFrame:
    """Whether each subject (row) has each (label, present or absent) column."""
    subjects_by_performance = corpus.clips.drop_duplicates("performance").set_index("performance")[
        "subject"
    ]
    labels = corpus.labels
    class_masks = {
        (name, state): labels[name] == value
        for name in corpus.label_names
        for state, value in (("present", 1), ("absent", 0))
    }
    return (
        pd.DataFrame(class_masks)
        .groupby(labels["performance"].map(subjects_by_performance).to_numpy())
        .any()
    )


def _select_validation_subjects(
    subjects: list[str],
    eligible: set[str],
    classes: pd.DataFrame,
    share: float,
    rng: np.random.Generator,
) -> list[str]:
    """The first draw of `eligible` subjects that leaves most classes to train, then validate."""
    candidates = [subject for subject in subjects if subject in eligible]
    count = min(int(np.ceil(share * len(candidates))), len(subjects) - 1)
    class_flags = classes.loc[candidates].to_numpy()
    always_trained = classes.loc[sorted(set(subjects) - eligible)].to_numpy().any(0)

    def count_classes(permutation: np.ndarray) -> tuple[int, int]:
        return (class_flags[permutation[count:]].any(0) | always_trained).sum(), class_flags[
            permutation[:count]
        ].any(0).sum()

    order = max((rng.permutation(len(candidates)) for _ in range(32)), key=count_classes)
    return [candidates[index] for index in order[:count]]
