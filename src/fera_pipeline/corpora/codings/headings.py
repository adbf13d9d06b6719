"""The role of a column, tier or behavior, from its name."""

import re
from collections.abc import Iterable

from fera_pipeline.core.label_names import normalize_label_name, parse_au_name
from fera_pipeline.corpora.tables.text_table import normalize_heading

CODED = "coded"
"""Spans that a coder examined. Within them, what is not marked is absent."""
VISIBLE = "visible"
OCCLUDED = "occluded"
FACS = "facs"
"""Each value describes the whole face."""
EVENTS = "au"
"""Each value names AUs that occur, and says nothing of the others."""
INTENSITY = "intensity"
COVERAGE_ROLES = (CODED, VISIBLE, OCCLUDED)
LIST_ROLES = (FACS, EVENTS)
LABEL_PREFIX = "label:"
"""Marks a name that is no AU as a label, as in `corpus.rename.smile=label:smile`."""
BEHAVIOR_HEADINGS = ("behavior", "behaviour")

_ROLE_PATTERNS = {
    CODED: r"(is)?coded",
    VISIBLE: r"(is|face)?(visible|codable|codeable|scorable)",
    OCCLUDED: (
        r"(face)?(occluded|occlusion|(not|non|un|in)(visible|codable|codeable|scorable|coded)"
        r"|outof(view|frame|sight))"
    ),
    FACS: r"facs(codes?)?|aus|actionunits",
    EVENTS: r"au|actionunit|behaviou?r",
    INTENSITY: r"(au|facs|max|peak)?intensit(y|ies)(ae|atoe|[01]5|[01]to5|level|score|\d*)",
}
# The words of the AUs' names in the FACS manual. Any other word may qualify the AU: P1, not, rater.
_NAME_WORDS = re.compile(
    r"inner|outer|upper|lower(er)?|(eye)?brows?|(eye)?lids?|eyes?|cheeks?|nose|lips?|corner|chin"
    r"|jaw|mouth|tongue|neck|nasolabial|furrow|raiser?|tighten(er)?|wrinkler?|deepener|pull(er)?"
    r"|sharp|dimpler?|depress(or)?|pucker(er)?|show|stretch(er)?|funnel(er)?|press(or|er)?|part"
    r"|drop|suck|droop|slit|clos(ed|ure)|squint|blink|wink|smile|frown|intensity|left|right"
)
_AU_TOKEN = re.compile(r"(?<![a-z])au[\s_-]?\d+[lr]?(?![a-z\d])")
_LABEL_LIKE = re.compile(
    r"(?<![a-z])(au[\s_-]?\d|side\b|valid\b)|facs|intens|visib|occlu|presen[tc]\b|occur|certain"
    r"|confiden|exclu|lateral|coded|review"
)


def parse_role(name: str) -> str:
    """A label such as `AU12`, one of this module's roles, or "" if `name` is none of those."""
    if label := parse_au_heading(name):
        return label
    key = normalize_heading(name)
    return next((role for role, regex in _ROLE_PATTERNS.items() if re.fullmatch(regex, key)), "")


def is_label(role: str) -> bool:
    return bool(role) and role not in _ROLE_PATTERNS


def parse_au_heading(name: str) -> str | None:
    """As `parse_au_name`, also for `AU12 Lip Corner Puller`, `AU12 (left)` and `label:smile`."""
    name = name.lower()
    if name.startswith(LABEL_PREFIX):
        return normalize_label_name(name.removeprefix(LABEL_PREFIX))
    words = re.findall(r"[^\W_]+", _AU_TOKEN.sub(" ", name))
    tokens = _AU_TOKEN.findall(name)
    if len(tokens) == 1 and all(map(_NAME_WORDS.fullmatch, words)):
        return parse_au_name(
            tokens[0] + "".join(word for word in words if word in ("left", "right"))
        )
    return parse_au_name(name)


def is_intensity_heading(name: str) -> bool:
    return "intensit" in name.lower()


def mentions_au(values: Iterable[str]) -> bool:
    """Whether any of an unused column's or tier's values begins like `AU12`."""
    return any(_AU_TOKEN.match(value.lower()) for value in set(values))


def resembles_label(name: str) -> bool:
    """Whether an unused column, tier or behavior of this name may affect the labels."""
    return bool(parse_role(name) or _LABEL_LIKE.search(name.lower()))
