"""The declared columns of a results table, which drive every writer and the reader."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

FACE_PRODUCER = "faces"
LABEL_SUFFIXES = ("", "_c", "_r")
type Arrays = dict[str, np.ndarray]
"""Rows by column name: float64, or objects for text, with NaN for a missing value."""


@dataclass(frozen=True)
class Column:
    """One column of the rows.

    Attributes:
        type: a `probability` is from 0 to 1, a `decision` is 0 or 1, and an `intensity` is from 0
            to 5. A `number` is any other measure that can be averaged, and a `coordinate` is one
            that summaries and the reader skip by default.
        threshold: of a probability; None for one class among several, or if it is unknown.
        producer: a key of `Record.producers`; empty if it is unknown.
        digits: the decimal places that are stored.
    """

    type: Literal["probability", "decision", "intensity", "number", "coordinate", "integer", "text"]
    unit: str = ""
    threshold: float | None = None
    producer: str = ""
    digits: int = 6

    @property
    def is_integer(self) -> bool:
        return self.type in ("decision", "integer")


FACE_COLUMNS = {
    "frame": Column("integer", producer=FACE_PRODUCER),
    "timestamp": Column("number", "seconds", producer=FACE_PRODUCER),
    "face_id": Column("integer", producer=FACE_PRODUCER),
    "success": Column("integer", producer=FACE_PRODUCER),
    "confidence": Column("number", producer=FACE_PRODUCER, digits=3),
} | dict.fromkeys(("x", "y", "width", "height"), Column("number", "pixels", None, FACE_PRODUCER, 1))
FRAME_COLUMNS = ("frame", "timestamp", "success")
"""The columns that have a value in every row."""
ANGLE = Column("number", "degrees", digits=2)
_KNOWN_COLUMNS = (
    FACE_COLUMNS
    | dict.fromkeys(("yaw", "pitch", "roll", "gaze_yaw", "gaze_pitch"), ANGLE)
    | {"valence": Column("number"), "quality_ok": Column("integer")}
    | {"quality_issue": Column("text")}
)


def list_labels(columns: Mapping[str, Column]) -> list[str]:
    """Return the names that have a probability, and a decision under `<name>_c`."""
    return [name for name, column in columns.items() if column.type == "probability"]


def list_measures(columns: Mapping[str, Column]) -> list[str]:
    """Return the numeric measures of a face that are not labels, such as `valence` and `yaw`."""
    return [n for n, column in columns.items() if column.type == "number" and n not in FACE_COLUMNS]


def infer_columns(header: Iterable[str]) -> dict[str, Column]:
    """Return the columns of a table whose record does not declare them."""
    names = dict.fromkeys(header)
    types_by_suffix = {"_c": Column("decision"), "_r": Column("intensity")}
    return {
        name: Column("probability")
        if f"{name}_c" in names
        else _KNOWN_COLUMNS.get(name) or types_by_suffix.get(name[-2:], Column("coordinate"))
        for name in names
    }
