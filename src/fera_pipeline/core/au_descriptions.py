"""The FACS name of each action unit, for readers who do not know the numbers."""

import re

AU_DESCRIPTIONS = {
    1: "inner brow raiser",
    2: "outer brow raiser",
    4: "brow lowerer",
    5: "upper lid raiser",
    6: "cheek raiser",
    7: "lid tightener",
    8: "lips toward each other",
    9: "nose wrinkler",
    10: "upper lip raiser",
    11: "nasolabial furrow deepener",
    12: "lip corner puller",
    13: "sharp lip puller",
    14: "dimpler",
    15: "lip corner depressor",
    16: "lower lip depressor",
    17: "chin raiser",
    18: "lip pucker",
    19: "tongue show",
    20: "lip stretcher",
    21: "neck tightener",
    22: "lip funneler",
    23: "lip tightener",
    24: "lip presser",
    25: "lips part",
    26: "jaw drop",
    27: "mouth stretch",
    28: "lip suck",
    29: "jaw thrust",
    30: "jaw sideways",
    31: "jaw clencher",
    32: "lip bite",
    33: "cheek blow",
    34: "cheek puff",
    35: "cheek suck",
    36: "tongue bulge",
    37: "lip wipe",
    38: "nostril dilator",
    39: "nostril compressor",
    43: "eyes closed",
    45: "blink",
    46: "wink",
}
_LATERALITY = {"": "", "L": ", left", "R": ", right"}


def describe_label(label: str) -> str:
    """Return `AU12 (lip corner puller)` for `AU12`, and any label that is no known AU unchanged."""
    match = re.fullmatch(r"AU(\d\d)([LR]?)", label)
    if not match or int(match[1]) not in AU_DESCRIPTIONS:
        return label
    return f"{label} ({AU_DESCRIPTIONS[int(match[1])]}{_LATERALITY[match[2]]})"
