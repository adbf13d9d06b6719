"""Reading a table of rows, ours or OpenFace's, into one column layout."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import (
    TableLayout,
    find_first_row,
    normalize_heading,
    read_table,
)
from fera_pipeline.results.record import Record
from fera_pipeline.results.schema import FACE_COLUMNS, FRAME_COLUMNS, Arrays, Column

PROBABILITY_PREFIX, DETECTOR_SCORE = "probability_", "detector_score"
OPENFACE_ANGLES = {
    "yaw": ("pose_Ry", -1),
    "pitch": ("pose_Rx", -1),
    "roll": ("pose_Rz", 1),
    "gaze_yaw": ("gaze_angle_x", 1),
    "gaze_pitch": ("gaze_angle_y", -1),
}
"""For each of our angles, OpenFace's column in radians, and its sign."""
_FACE_HEADINGS = {normalize_heading(name): name for name in FACE_COLUMNS}
_AU_HEADING = re.compile(r"(?i)AU(\d\d)[_ ]([cr])")
_LAYOUT = TableLayout(
    "the headings frame, timestamp and success, which fera analyze and OpenFace write for a video",
    lambda row: set(FRAME_COLUMNS) <= set(map(normalize_heading, row)),
    max_megabytes=16_384,
)


def read_header(path: Path) -> list[str]:
    """Return the normalised column names, or raise `InputError` if `path` has no rows of faces."""
    if path.suffix == ".parquet":
        return pyarrow.parquet.read_schema(path).names
    return [_normalize_heading(heading) for heading in find_first_row(path, _LAYOUT)[2]]


def _normalize_heading(heading: str) -> str:
    name = re.sub(r"^'(?=[=@+\t\r-])", "", heading.strip())
    if match := _AU_HEADING.fullmatch(name):
        return f"AU{match[1]}_{match[2].lower()}"
    return _FACE_HEADINGS.get(normalize_heading(name), name)


def get_openface_name(name: str) -> str:
    """Scripts take any column with AU in its name for OpenFace's, so a probability is renamed."""
    is_probability = name.startswith("AU") and not name.endswith(("_c", "_r"))
    return PROBABILITY_PREFIX + name.removeprefix("AU") if is_probability else name


def read_rows(
    path: Path, record: Record, names: Collection[str] | None = None, strict: bool = False
) -> pd.DataFrame:
    """Return the rows in frame order, with the columns that `fera_pipeline.analyze` returns.

    Args:
        names: the columns to read besides `FACE_COLUMNS`; by default, all in `record`.
        strict: raise `InputError` if the file has a column that `record` does not declare.
    """
    columns = {
        name: column
        for name, column in record.columns.items()
        if names is None or name in names or name in FACE_COLUMNS
    }
    is_openface = record.made_from.openface
    try:
        header = read_header(path)
        stored_names = {name: _find_heading(name, header, is_openface) for name in columns}
        if strict and len(header) != len(columns):
            raise ValueError("it has other columns than its record")
        stored_columns = {key: columns[name] for name, key in stored_names.items() if key in header}
        stored = _read_arrays(path, header, stored_columns)
        stored.setdefault("face_id", np.zeros(len(stored["frame"])))  # older OpenFace has none
        arrays = {name: stored[key] for name, key in stored_names.items()}
        if is_openface:
            arrays = _convert_openface(arrays, stored_names, record)
        has_empty_cell = any(np.isnan(arrays[name]).any() for name in FRAME_COLUMNS)
        if not len(arrays["frame"]) or has_empty_cell:
            raise ValueError("it has no rows, or a row without a frame, timestamp or success")
    except (ValueError, KeyError) as error:
        cause = f"it lacks the column {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} was changed since it was written: {cause}. Restore it, or move it and run "
            "the analysis again."
        ) from None
    rows = build_table(arrays, columns)
    is_sorted = rows["frame"].is_monotonic_increasing
    return rows if is_sorted else rows.sort_values("frame", kind="stable", ignore_index=True)


def _find_heading(name: str, header: Sequence[str], is_openface: bool) -> str:
    if is_openface and name in OPENFACE_ANGLES and name not in header:
        return OPENFACE_ANGLES[name][0]
    if is_openface and name == "confidence" and DETECTOR_SCORE in header:
        return DETECTOR_SCORE
    return get_openface_name(name) if is_openface else name


def _read_arrays(path: Path, header: list[str], columns: dict[str, Column]) -> Arrays:
    """Return float64 arrays with NaN for an empty cell, and object arrays for text."""
    schema = pa.schema(
        (name, pa.string() if column.type == "text" else pa.float64())
        for name, column in columns.items()
    )
    if path.suffix == ".parquet":
        table = pyarrow.parquet.read_table(path, columns=schema.names).cast(schema)
        return {name: table[name].to_numpy() for name in columns}
    with suppress(pa.ArrowInvalid):
        # Arrow's own pool would keep the parser's memory, which doubles that of a long video.
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(column_names=header, skip_rows=1, use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(
                column_types=schema, include_columns=schema.names, strings_can_be_null=True
            ),
            memory_pool=pa.system_memory_pool(),
        )
        if table.num_rows and not table["frame"].null_count:
            chunks, table = dict(zip(columns, table.columns, strict=True)), None
            return {
                name: np.concatenate([c.to_numpy(False) for c in chunks.pop(name).chunks])
                for name in columns
            }
    # A file that a spreadsheet saved takes the slower reader, which also names an invalid line.
    sheet = read_table(
        path, _LAYOUT._replace(is_needed_column=lambda key: _normalize_heading(key) in columns)
    )
    return {
        name: sheet.parse_column(index, lambda text: text or None, object)
        if columns[name].type == "text"
        else sheet.parse_column(index, cells.parse_optional_number)
        for index, name in enumerate(map(_normalize_heading, sheet.header))
        if name in columns
    }


def _convert_openface(arrays: Arrays, stored_names: dict[str, str], record: Record) -> Arrays:
    """Count frames from 0, give angles in degrees, and mask the zeros of a row without a face."""
    frames, is_failed = arrays["frame"], arrays["success"] == 0
    # OpenFace numbers a camera's frames 0 throughout.
    frames = frames - 1 if frames.any() else np.unique(arrays["timestamp"], return_inverse=True)[1]
    frames = frames - min(frames.min(initial=0), 0)
    converted = {
        name: values if name in FRAME_COLUMNS else np.where(is_failed, np.nan, values)
        for name, values in arrays.items()
    }
    for name, (heading, sign) in OPENFACE_ANGLES.items():
        if stored_names.get(name) == heading:
            converted[name] = sign * np.degrees(converted[name]).round(3)
    # We write face_id 0 for a hidden person 0, and also for a frame without any person.
    has_id = ~is_failed | (arrays["face_id"] > 0) | (not record.files)
    for person in (person for person in record.people if person.face_id == 0):
        has_id |= (arrays["timestamp"] >= person.start_time) & (
            arrays["timestamp"] <= person.end_time
        )
    return converted | {"frame": frames, "face_id": np.where(has_id, arrays["face_id"], np.nan)}


def build_table(arrays: Arrays, columns: Mapping[str, Column]) -> pd.DataFrame:
    """Return `columns` of `arrays`, in which NaN is missing, with nullable integer types."""

    def convert_values(name: str, values: np.ndarray) -> object:
        if columns[name].type == "text":
            return pd.array(values, "str")
        if not columns[name].is_integer:
            return values if values.flags.writeable else values.copy()
        if name in FRAME_COLUMNS:
            return values.astype(np.int64)
        is_missing = np.isnan(values)
        return pd.arrays.IntegerArray(np.where(is_missing, 0, values).astype(np.int32), is_missing)

    return pd.DataFrame({name: convert_values(name, arrays[name]) for name in columns}, copy=False)


def extract_arrays(rows: pd.DataFrame, columns: Mapping[str, Column]) -> Arrays:
    """The inverse of `build_table`."""
    return {
        name: rows[name].to_numpy(object if column.type == "text" else float, na_value=np.nan)
        for name, column in columns.items()
    }
