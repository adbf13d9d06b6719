"""Normalisation of label names, and FACS strings such as `1A+2B+12C`."""

import re
from collections.abc import Iterable, Sequence

EXPRESSIONS = ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral")
GRADES = {letter: level for level, letter in enumerate("abcde", start=1)}

_SYNONYMS = {
    "anger": "angry",
    "disgusted": "disgust",
    "fearful": "fear",
    "happiness": "happy",
    "sadness": "sad",
    "surprised": "surprise",
}
# Head turn, head tilt and gaze have a number for each side.
_OPPOSITES = {"AU51": "AU52", "AU55": "AU56", "AU61": "AU62"}
_SIDE = "(left|right|l|r)?"
_AU = re.compile(rf"(?:unilateral)?{_SIDE}(?:au|ad|actionunit)?{_SIDE}0*([1-9]\d?){_SIDE}")
_FACS_PREFIX = re.compile(r"^(?:au)?[tbuam](?=\d)")
"""Top or bottom lip, unilateral, asymmetric, and a head or eye movement."""
_REMARK = re.compile(r"\(.*\)|intensity|occurrence|[.,]0$")


def format_au_names(numbers: Iterable[int]) -> tuple[str, ...]:
    return tuple(f"AU{number:02d}" for number in numbers)


def parse_au_name(text: str) -> str | None:
    """`AU12` for `au_12` or `12`, `AU12L` for `L12` or `AU12 left`, None for what is no AU."""
    match = _AU.fullmatch(re.sub(r"[\s_]|(?<=\D)[-.]|-(?=\D)", "", _REMARK.sub("", text.lower())))
    if not match:
        return None
    side = match[1] or match[2] or match[4] or ""
    return f"AU{int(match[3]):02d}{side[:1].upper()}"


def normalize_label_name(text: str) -> str:
    """The canonical spelling of an AU or an expression. Any other name is put in lower case."""
    word = text.strip().lower()
    return parse_au_name(word) or _SYNONYMS.get(word, word)


def get_mirrored_indices(*groups: Sequence[str]) -> list[int] | None:
    """For the labels of all `groups` in a row, the index of each one's mirror image in its group.

    None where a one-sided label lacks its opposite, so that a mirrored face could not be labelled.
    """
    opposites = _OPPOSITES | {right: left for left, right in _OPPOSITES.items()}
    indices: list[int] = []
    for names in groups:
        mirrored_names = [
            opposites.get(
                name, name.translate(str.maketrans("LR", "RL")) if parse_au_name(name) else name
            )
            for name in names
        ]
        if not set(mirrored_names) <= set(names):
            return None
        indices += [len(indices) + names.index(mirrored_name) for mirrored_name in mirrored_names]
    return indices


def parse_facs(text: str) -> dict[str, int | None]:
    """Each AU of a FACS string with its intensity from 1 to 5, or None where none is given.

    A one-sided action (`R12B`) counts as its own label and as the AU. `0` is a neutral face.

    Raises:
        ValueError: if a part is no AU.
    """
    compact = re.sub(r"(?<=au)\s+|(?<=\d)\s+(?=[a-e]\b)", "", text.strip().lower())
    if compact in {"0", "au0", "au00", "neutral"}:
        return {}
    actions: dict[str, int | None] = {}
    for part in re.split(r"[+,;\s]+", compact.strip("+") or compact):
        part = _FACS_PREFIX.sub("", part)
        grade = GRADES.get(part[-1:])
        name = parse_au_name(part[:-1] if grade else part)
        if name is None:
            raise ValueError(f"'{text}' is not a FACS string such as 1A+2B+12C")
        for label in {name, name.rstrip("LR")}:
            actions[label] = max(grade or 0, actions.get(label) or 0) or None
    return actions
