"""The table of `split.file`, which fixes the fold of each subject."""

import logging
from collections import defaultdict
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.recordings import PARTITIONS, SUBJECT_HEADINGS
from fera_pipeline.corpora.folds import number_folds, parse_fold
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.corpora.tables.text_table import TableLayout, normalize_heading, read_table

logger = logging.getLogger(__name__)

_LAYOUT = TableLayout(
    "the headings subject and fold",
    lambda row: (
        "fold" in map(normalize_heading, row)
        and any(normalize_heading(text) in SUBJECT_HEADINGS for text in row)
    ),
)


class FoldAssignment(NamedTuple):
    """The subjects by fold number. A fold that `validation` omits draws its own."""

    method: str
    test: dict[int, list[str]]
    validation: dict[int, list[str]]


def read_split_file(path: Path, clips: pd.DataFrame) -> FoldAssignment:
    """Read a table of `subject` and `fold`, or the `splits.csv` of an earlier run.

    A fold may also be `train`, `validation` or `test`. `clips` are the corpus's.
    """
    if not path.is_file():
        raise InputError(f"split.file: there is no file {path.resolve()}. Correct the path.")
    table = read_table(path, _LAYOUT)
    names, folds, splits = (
        np.full(len(table.lines), "")
        if column is None
        else table.parse_column(column, parse, object)
        for column, parse in (
            (table.find_column(*SUBJECT_HEADINGS), str),
            (table.find_column("fold"), parse_fold),
            (table.find_column("split", "partition"), str.lower),
        )
    )
    if (is_incomplete := (names == "") | (folds == "")).any():
        raise InputError(
            f"{path}, line {table.lines[is_incomplete][0]}: the subject or the fold is empty. Give "
            "the fold train to a subject who is never tested."
        )
    if invalid := set(splits) - PARTITIONS.keys():
        raise InputError(f"{path}: the split '{min(invalid)}' is not train, validation or test.")
    rows = pd.DataFrame({"subject": _match_subjects(path, names, clips), "fold": folds})
    rows["split"] = [
        PARTITIONS.get(fold) or PARTITIONS[split] or "test"
        for fold, split in zip(folds, splits, strict=True)
    ]
    numbers = number_folds(rows.loc[rows["split"] == "test", "fold"])
    rows = rows.dropna().drop_duplicates()
    # A fold that is a split's name holds in every fold.
    rows["numbers"] = [
        list(numbers.values()) if fold in PARTITIONS and split != "test" else [numbers.get(fold, 0)]
        for fold, split in zip(rows["fold"], rows["split"], strict=True)
    ]
    rows = rows.explode("numbers", ignore_index=True)
    test_rows = rows[rows["split"] == "test"]
    for selected, key in ((rows, ["subject", "numbers"]), (test_rows, ["subject"])):
        for subject in selected.loc[selected.duplicated(key), "subject"]:
            raise InputError(f"{path}: {subject} is in two folds or splits. Keep one row.")
    if test_rows.empty:
        raise InputError(f"{path}: no subject of the corpus is tested. Give some a fold number.")
    test, validation = (
        rows[rows["split"] == split].groupby("numbers")["subject"].agg(list).to_dict()
        for split in ("test", "validation")
    )
    method = f"the {len(test)} folds of {path.name}" if len(test) > 1 else f"the split {path.name}"
    return FoldAssignment(method, test, validation)


def _match_subjects(path: Path, names: np.ndarray, clips: pd.DataFrame) -> list[str | None]:
    """The corpus's subject for each of `names`, or None. Raises if a subject is not named."""
    subjects = set(clips.loc[~clips["train_only"], "subject"])
    # In combined corpora a subject has a prefix, which the file may omit.
    by_name = defaultdict(list)
    for subject in subjects:
        by_name[fold_name(subject.rpartition("/")[2])].append(subject)
    aliases = {name: matches[0] for name, matches in by_name.items() if len(matches) == 1}
    aliases |= {fold_name(subject): subject for subject in subjects}
    matched = [aliases.get(fold_name(name)) for name in names]
    unmatched = {name for name, subject in zip(names, matched, strict=True) if subject is None}
    if missing := sorted(subjects.difference(matched)):
        nearest = get_close_matches(missing[0], unmatched, 1)
        raise InputError(
            f"{path}: {len(missing)} subjects of the corpus have no row: {', '.join(missing[:5])}. "
            + (f"Is '{nearest[0]}' meant to be '{missing[0]}'? " if nearest else "")
            + "Add them, with the fold train if they are never tested."
        )
    if unused := sorted(unmatched - set(clips["subject"])):
        logger.warning("%s: no usable clip has the subject %s.", path, ", ".join(unused))
    return matched
