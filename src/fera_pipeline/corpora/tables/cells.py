"""Parsers for the text of a cell: a number, a frame, a time, or the level of a label.

A level is a float: 0 absent, 1 to 5 an intensity, `PRESENT` without an intensity, NaN unknown.
So a label occurs wherever its level reaches a threshold. Parsers raise `ValueError`.
"""

import math
import re

PRESENT = math.inf
MAX_FRAME = 2_000_000
HOURS_MINUTES_SUFFIX = " (h:mm)"
"""Marks a worksheet cell that holds hours and minutes."""

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,2})?", re.IGNORECASE)
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", ".", "unknown"}
_GROUPED = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def parse_number(text: str) -> float:
    """A number with a decimal point or a decimal comma."""
    if not is_number(text):
        raise ValueError(f"'{text}' is not a number")
    return float(text.replace(",", "."))


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def parse_optional_number(text: str) -> float:
    return math.nan if is_missing(text) else parse_number(text)


def parse_bounded_number(maximum: float, text: str) -> float:
    value = parse_optional_number(text)
    if value < 0 or value > maximum:
        raise ValueError(f"'{text}' is not a number from 0 to {maximum}")
    return value


def parse_frame_number(text: str) -> int:
    if text.isdecimal() and (frame := int(text)) <= MAX_FRAME:
        return frame
    if _GROUPED.fullmatch(text):
        raise ValueError(f"frame '{text}' seems to have a thousands separator")
    if not is_number(text) or not (value := parse_number(text)).is_integer() or value < 0:
        raise ValueError(f"'{text}' is not a frame number")
    if value > MAX_FRAME:
        raise ValueError(f"frame {text} is past the limit of {MAX_FRAME:,}")
    return int(value)


def parse_seconds(text: str) -> float:
    """Seconds, from a number, `mm:ss.ms` or `hh:mm:ss.ms`."""
    if text.endswith(HOURS_MINUTES_SUFFIX):
        original_text = text.removesuffix(HOURS_MINUTES_SUFFIX)
        raise ValueError(
            f"Excel stored '{original_text}' as hours and minutes, not as minutes and seconds. "
            f"Type times in seconds, or with their hours, as 0:{original_text:0>5}"
        )
    parts = re.sub(r"^(\d+:\d\d:\d\d):(\d{3})$", r"\1.\2", text).split(":")  # Datavyu's clock
    if len(parts) > 3 or not all(map(is_number, parts)) or text.startswith("-"):
        raise ValueError(f"'{text}' is not a time in seconds or as hh:mm:ss.ms")
    return sum(parse_number(part) * 60**power for power, part in enumerate(reversed(parts)))


def parse_milliseconds(text: str) -> float:
    """Seconds, from a number of milliseconds or from `hh:mm:ss.ms`."""
    if _GROUPED.fullmatch(text):
        raise ValueError(f"'{text}' milliseconds seems to have a thousands separator")
    return parse_seconds(text) / (1 if ":" in text else 1000)


def parse_intensity(text: str) -> float:
    """A whole number from 0 to 5. The corpora's codes 9 and -1 are unknown."""
    value = parse_optional_number(text)
    if math.isnan(value) or value in (9, -1):
        return math.nan
    if value not in range(6):
        raise ValueError(f"'{text}' is not an intensity from 0 to 5")
    return value


def parse_occurrence(text: str) -> float:
    """0 or 1, as a level."""
    value = parse_intensity(text)
    if value > 1:
        raise ValueError(f"'{text}' is not 0 or 1")
    return PRESENT if value == 1 else value
