"""Fold names as users type them, in `labels.csv` and in `split.file`."""

import re
from collections.abc import Iterable

from fera_pipeline.corpora.tables import cells


def parse_fold(text: str) -> str:
    """The canonical name of a fold: `2` for `02`, `2.0` and `Fold 2`, and "" if missing."""
    name = re.sub(r"^fold[\s_-]*", "", text.lower())
    if cells.is_missing(name):
        return ""
    if not cells.is_number(name):
        return name
    if not (number := cells.parse_number(name)).is_integer() or not 0 <= number < 10**6:
        raise ValueError(f"the fold '{text}' is not a whole number from 0")
    return str(int(number))


def number_folds(names: Iterable[str]) -> dict[str, int]:
    """Each fold's number, from 1: its own, one more if there is a fold 0, or its name's rank."""
    distinct = sorted(set(names))
    if all(name.isdecimal() for name in distinct):
        return {name: int(name) + ("0" in distinct) for name in distinct}
    return {name: number for number, name in enumerate(distinct, 1)}
