"""Several corpora as one, joined by label name, with no person in both training and test splits."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.kinds import UNKNOWN, LabelSource
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus
from fera_pipeline.corpora.formats import bp4d_plus, fera17
from fera_pipeline.corpora.settings import DEFAULT_PEOPLE
from fera_pipeline.corpora.subjects import check_subject_names

_LEAST_TRUSTED_FIRST: tuple[LabelSource, ...] = ("synthetic", "model", "given")


def check_shared_names(corpora: Mapping[str, Corpus], unstated: set[str]) -> None:
    """Raise `InputError` where equal subject names in two corpora may or may not be one person.

    Args:
        unstated: the names of the corpora without a `people` setting.
    """
    for (first, first_corpus), (second, second_corpus) in combinations(corpora.items(), 2):
        people = [set(corpus.clips["person"]) for corpus in (first_corpus, second_corpus)]
        shared = {name for name in people[0] & people[1] if name.startswith(f"{DEFAULT_PEOPLE}/")}
        if shared and {first, second} & unstated:
            raise InputError(
                f"{first} and {second} both have a subject '{min(shared).partition('/')[2]}' "
                f"({len(shared)} such). If equal names are one person, give both corpora the "
                f"`people` setting {DEFAULT_PEOPLE}. If not, give {second} its own, such as "
                f"people={second}."
            )
        if not any(
            (source.clips["kind"] != "video").any() for source in (first_corpus, second_corpus)
        ):
            check_subject_names(people[0] | people[1], f"{first} and {second}")


def combine_corpora(
    main: Corpus, train_also: Mapping[str, Corpus], test_on: Mapping[str, Corpus]
) -> Corpus:
    """Join corpora. Clips get their corpus's name in front, and `subject` becomes `person`.

    The test split is all of `test_on`, or else what `main` alone would be tested on.
    """
    names = [main.name, *train_also, *test_on]
    if len(set(names)) < len(names):
        raise InputError(f"Two of the corpora {', '.join(names)} share a name. Rename one.")
    main_partitions = main.clips["partition"]
    has_test_split = bool(test_on) or (main_partitions == "test").any()
    if test_on:
        main = _assign_clip_columns(
            main, partition=main_partitions.where(main_partitions == "validation", "train"), fold=0
        )
    training = "train" if has_test_split else ""
    parts = [
        main,
        *(
            _assign_clip_columns(corpus, partition=training, fold=0, train_only=True)
            for corpus in train_also.values()
        ),
        *(_assign_clip_columns(corpus, partition="test", fold=0) for corpus in test_on.values()),
    ]
    parts = [_prefix_names(corpus, name) for corpus, name in zip(parts, names, strict=True)]
    clips, dropped = _drop_test_subject_overlap(_concatenate_clips(parts))

    def concatenate_tables(
        tables: list[pd.DataFrame | None], keys: list[str]
    ) -> pd.DataFrame | None:
        if not (present := [table for table in tables if table is not None]):
            return None
        table = pd.concat(present)
        return table[table[keys[0]].isin(clips[keys[0]])].sort_values(keys, ignore_index=True)

    labels = sorted({label for part in parts for label in part.label_names})
    shared = [label for label in labels if all(label in part.labels for part in parts)]
    if test_on and not any(
        set(main.label_names) & set(source.label_names) for source in test_on.values()
    ):
        raise InputError(f"{main.name} has no label in common with corpus.test_on. Choose another.")
    codes = [
        part.labels.reindex(columns=KEY_COLUMNS + labels, fill_value=np.int8(UNKNOWN))
        for part in parts
    ]
    standard = tuple(label for label in main.standard_labels if label in shared) or tuple(shared)
    default = tuple(label for label in main.default_labels if label in shared)
    pixels = [part.pixels for part in parts if part.pixels is not None]
    sources = [part.label_source for part in parts]
    return Corpus(
        " + ".join(names),
        clips,
        concatenate_tables(codes, KEY_COLUMNS),
        default_labels=default or standard or main.default_labels,
        images=concatenate_tables([part.images for part in parts], ["clip", "frame"]),
        pixels=np.concatenate(pixels) if pixels else None,
        exclusions=(*(exclusion for part in parts for exclusion in part.exclusions), *dropped),
        label_source=min(sources, key=_LEAST_TRUSTED_FIRST.index),
        standard_labels=standard,
        intensities=concatenate_tables([part.intensities for part in parts], KEY_COLUMNS),
        landmarks=concatenate_tables([part.landmarks for part in parts], KEY_COLUMNS),
    )


def _assign_clip_columns(corpus: Corpus, **columns: object) -> Corpus:
    return replace(corpus, clips=corpus.clips.assign(**columns))


def _prefix_names(corpus: Corpus, name: str) -> Corpus:
    def prefix_keys(table: pd.DataFrame | None) -> pd.DataFrame | None:
        if table is None:
            return None
        keys = [key for key in ("clip", "performance") if key in table]
        return table.assign(**{key: f"{name}/" + table[key] for key in keys})

    return replace(
        corpus,
        clips=prefix_keys(corpus.clips.assign(corpus=name, subject=corpus.clips["person"])),
        labels=prefix_keys(corpus.labels),
        images=prefix_keys(corpus.images),
        intensities=prefix_keys(corpus.intensities),
        landmarks=prefix_keys(corpus.landmarks),
        exclusions=tuple(
            exclusion._replace(where=f"{name}/{exclusion.where}") for exclusion in corpus.exclusions
        ),
    )


def _concatenate_clips(parts: list[Corpus]) -> pd.DataFrame:
    tables, pixel_offset = [], 0
    for part in parts:
        tables.append(part.clips.assign(pixel_row=part.clips["pixel_row"] + pixel_offset))
        pixel_offset += 0 if part.pixels is None else len(part.pixels)
    clips = pd.concat(tables).sort_values("clip", ignore_index=True)
    # A person of the main corpus stays in their fold, or in the validation split, in all corpora.
    validation_people = clips.loc[clips["partition"] == "validation", "person"]
    is_validation = clips["person"].isin(validation_people) & (clips["partition"] != "test")
    return clips.assign(
        fold=clips.groupby("person")["fold"].transform("max"),
        partition=clips["partition"].mask(is_validation, "validation"),
    )


def _drop_test_subject_overlap(clips: pd.DataFrame) -> tuple[pd.DataFrame, list[Exclusion]]:
    """Drop the training clips of everyone who is, or may be, in the test split."""
    is_test = clips["partition"] == "test"
    is_leaked = ~is_test & clips["person"].isin(clips.loc[is_test, "person"])
    reason = (
        "this person is in the test split, so their {} other clips are left out. If these are two "
        "people with one name in your own corpora, give each corpus its own `people` setting."
    )
    counts = clips[is_leaked].groupby("person").size()
    exclusions = [Exclusion(str(person), reason.format(count)) for person, count in counts.items()]

    # FERA17's validation people were drawn from BP4D+ and renamed, and the key is unpublished.
    is_renamed = clips["person"].str.startswith(f"{fera17.VALIDATION_PEOPLE}/")
    is_bp4d_plus = clips["person"].str.startswith(f"{bp4d_plus.PEOPLE}/")
    cause = "FERA17's validation people are in BP4D+ under other names, which are not published"
    if (is_renamed & is_test).any() and (is_bp4d_plus & ~is_test).any():
        raise InputError(f"{cause}. Leave bp4d_plus out of training, or test on another corpus.")
    if is_bp4d_plus.any() and (is_renamed & ~is_test).any():
        is_leaked |= is_renamed & ~is_test
        exclusions.append(Exclusion(fera17.VALIDATION_PEOPLE, f"{cause}, so they are left out."))
    if not (~is_test & ~is_leaked).any():
        raise InputError(
            "Everyone in the training split is also in the test split. Test on other people. If "
            "your own corpora only share subject names, give each its own `people` setting."
        )
    return clips[~is_leaked].reset_index(drop=True), exclusions
