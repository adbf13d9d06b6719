"""The layout that `--openface` writes: OpenFace's columns in its order, and then ours."""

from collections.abc import Mapping

import numpy as np

from fera_pipeline.core.label_names import format_au_names
from fera_pipeline.results.rows import DETECTOR_SCORE, OPENFACE_ANGLES, get_openface_name
from fera_pipeline.results.schema import Arrays, Column

GAZE_NAMES = [
    *(f"gaze_{eye}_{axis}" for eye in "01" for axis in "xyz"),
    "gaze_angle_x",
    "gaze_angle_y",
]
POSE_NAMES = [f"pose_{kind}{axis}" for kind in "TR" for axis in "xyz"]
_AUS = format_au_names((1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 25, 26, 28, 45))
AU_COLUMNS = {f"{name}_r": Column("intensity") for name in _AUS if name != "AU28"} | {
    f"{name}_c": Column("decision") for name in _AUS
}
_NAMES = [
    *("frame", "face_id", "timestamp", "confidence", "success"),
    *GAZE_NAMES,
    *POSE_NAMES,
    *(f"{axis}_{index}" for axis in "xy" for index in range(68)),
    *AU_COLUMNS,
]
# Scripts keep the frames whose confidence is over a limit from 0.5 to 0.9.
TRUSTED_CONFIDENCE, MAX_UNTRUSTED_CONFIDENCE = 0.98, 0.5


def list_empty_columns(columns: Mapping[str, Column]) -> list[str]:
    """Return OpenFace's AU columns that have no value for any face."""
    return [
        n for n in AU_COLUMNS if n not in columns and not (n == "AU45_r" and _has_blinks(columns))
    ]


def _has_blinks(columns: Mapping[str, Column]) -> bool:
    return "AU45" in columns and columns["AU45"].unit == "blink"


def convert_to_openface(
    arrays: Arrays, columns: Mapping[str, Column]
) -> tuple[Arrays, dict[str, Column]]:
    """A row without a face has zeros in OpenFace's columns, as OpenFace writes it."""
    is_failed = arrays["success"] == 0
    declared = AU_COLUMNS | dict(columns)
    arrays = dict.fromkeys(AU_COLUMNS, np.full(len(is_failed), np.nan)) | arrays
    arrays["frame"] = arrays["frame"] + 1
    if _has_blinks(columns):  # that score is the share of the eyes' closure, not a probability
        arrays["AU45_r"] = (5 * arrays["AU45"]).round(2)
    if "quality_ok" in columns:
        arrays[DETECTOR_SCORE], declared[DETECTOR_SCORE] = (
            arrays["confidence"],
            columns["confidence"],
        )
        untrusted = np.minimum(arrays["confidence"], MAX_UNTRUSTED_CONFIDENCE)
        arrays["confidence"] = np.where(arrays["quality_ok"] > 0, TRUSTED_CONFIDENCE, untrusted)
    standard = [name for name in _NAMES if name in declared]
    for name in standard:
        arrays[name] = np.where(is_failed & np.isnan(arrays[name]), 0, arrays[name])
    # A script that selects every gaze_ column must get only OpenFace's, which hold these angles.
    omitted = {
        n for n, (other, _) in OPENFACE_ANGLES.items() if n[:4] == "gaze" and other in columns
    }
    names = {
        get_openface_name(name): name for name in [*standard, *declared] if name not in omitted
    }
    return {k: arrays[n] for k, n in names.items()}, {k: declared[n] for k, n in names.items()}
