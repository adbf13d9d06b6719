"""One face's values over all frames of a recording."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.intervals import Intervals


class FaceSeries(NamedTuple):
    """All arrays are (frames,).

    Attributes:
        numbers: the frame numbers.
        frames: valid where the face was detected.
        values: by column; NaN where the face was not detected.
    """

    numbers: np.ndarray
    frames: Intervals
    values: dict[str, np.ndarray]


def extract_face_series(
    rows: pd.DataFrame, face_id: int | None, names: Iterable[str] = ()
) -> FaceSeries:
    """Align the numeric columns `names` of `face_id` with the frames. None selects no face."""
    numbers, first_rows, frame_indices = np.unique(rows["frame"], True, True)
    is_selected = rows["face_id"].to_numpy(float, na_value=np.nan) == face_id
    is_selected &= rows["success"].to_numpy() > 0
    row_indices = np.full(len(numbers), -1)
    row_indices[frame_indices[is_selected]] = np.flatnonzero(is_selected)
    frames = Intervals.from_timestamps(rows["timestamp"].to_numpy()[first_rows])
    values = {
        name: np.append(rows[name].to_numpy(float, na_value=np.nan), np.nan)[row_indices]
        for name in names
    }
    return FaceSeries(numbers, frames.restrict_validity(row_indices >= 0), values)
