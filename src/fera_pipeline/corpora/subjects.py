"""Subject names that may be two spellings of one person."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.tables import cells

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


def fold_name(name: str) -> str:
    """A name for comparing, whatever its letter case and the system that it was typed on."""
    # macOS stores an accented letter as two characters, and other systems as one.
    return unicodedata.normalize("NFKC", name).casefold()


def describe_ambiguous_names(names: Iterable[str]) -> str | None:
    """The message for the first two `names` that differ only as `07` and `7` do, if any."""
    first_by_key: dict[object, str] = {}
    for name in sorted(set(names)):
        for key in _get_spelling_keys(fold_name(name)):
            if fold_name(first := first_by_key.setdefault(key, name)) != fold_name(name):
                return (
                    f"'{first}' and '{name}' may be one person: a spreadsheet drops zeros and "
                    "turns names into numbers or dates. Give each person one name, and different "
                    "people names that differ in more than zeros and punctuation."
                )
    return None


def check_subject_names(names: Iterable[str], location: Path | str) -> None:
    """Raise `InputError` if two `names` may be spellings of one person."""
    if message := describe_ambiguous_names(names):
        raise InputError(f"{location}: {message}")


def _get_spelling_keys(name: str) -> list[object]:
    """Keys of which two spellings of one name share at least one."""
    tokens = [token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\W\d_]+", name)]
    keys: list[object] = [tuple(tokens) or name]
    if cells.is_number(name):
        keys.append(Decimal(name.replace(",", ".")))
    if re.fullmatch(r"\d{1,3}([ ,.']\d{3})+", name):
        keys.append(Decimal(re.sub(r"\D", "", name)))
    if date := re.fullmatch(rf"0?(\d\d?)[- ]({'|'.join(_MONTHS)})", name):
        day, month = date[1], str(_MONTHS.index(date[2]) + 1)
        keys += [(day, month), (month, day), (date[2], day)]
    return keys


def compute_person_fingerprints(people: Iterable[str]) -> list[str]:
    """The hashes under which a model's card lists the `person` values that it was trained on."""
    return [hashlib.sha256(person.encode()).hexdigest()[:16] for person in people]
