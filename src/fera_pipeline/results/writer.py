"""Writing rows chunk by chunk, as their declared columns say."""

import csv
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fera_pipeline.reporting.report import escape_formula
from fera_pipeline.results.openface import convert_to_openface
from fera_pipeline.results.record import Record
from fera_pipeline.results.rows import build_table
from fera_pipeline.results.schema import Arrays, Column, list_labels


def convert_to_cells(arrays: Arrays, columns: Mapping[str, Column]) -> np.ndarray:
    """Return (rows, columns) Python numbers and strings, with None for a missing value."""
    cells = np.array([arrays[name] for name in columns], object).T
    is_missing = cells != cells  # only NaN differs from itself
    is_integer = np.array([column.is_integer for column in columns.values()]) & ~is_missing
    cells[is_integer], cells[is_missing] = cells[is_integer].astype(int), None
    return cells


def write_csv_lines(file: TextIO, lines: Iterable[Iterable[object]]) -> None:
    csv.writer(file, lineterminator="\n").writerows(lines)  # pandas's writer is slow to start


def write_rows(chunks: Iterable[Arrays], record: Record, path: Path) -> None:
    """Write CSV or Parquet, by the suffix of `path`."""
    with ExitStack() as stack:
        for index, chunk in enumerate(chunks):
            arrays, columns = chunk, record.columns
            if record.made_from.openface:
                arrays, columns = convert_to_openface(arrays, columns)
            if path.suffix == ".parquet":
                table = pa.Table.from_pandas(build_table(arrays, columns), preserve_index=False)
                if not index:
                    writer = stack.enter_context(pyarrow.parquet.ParquetWriter(path, table.schema))
                writer.write_table(table)
                continue
            if not index:
                file = stack.enter_context(path.open("w", encoding="utf-8", newline=""))
                write_csv_lines(file, [map(escape_formula, columns)])
            write_csv_lines(file, convert_to_cells(arrays, columns).tolist())


class RowTotals:
    """Accumulates the record's counts over chunks of whole frames."""

    def __init__(self, record: Record) -> None:
        self._record, self._labels = record, list_labels(record.columns)
        self._frame_count = self._covered_count = 0
        self._face_ids: set[float] = set()
        self._present, self._known = np.zeros((2, len(self._labels)))

    def add_rows(self, arrays: Arrays) -> Arrays:
        has_face = arrays["success"] > 0
        self._frame_count += len(set(arrays["frame"].tolist()))
        self._covered_count += len(set(arrays["frame"][has_face].tolist()))
        self._face_ids.update(arrays["face_id"][has_face].tolist())
        is_main = arrays["face_id"] == self._record.main_face_id
        decisions = np.array([arrays[f"{label}_c"][is_main] for label in self._labels])
        self._present += (decisions > 0).sum(axis=-1)
        self._known += (decisions >= 0).sum(axis=-1)
        return arrays

    def update_record(self) -> None:
        record = self._record
        record.frames, record.faces = self._frame_count, len(self._face_ids)
        record.coverage = self._covered_count / self._frame_count
        record.main_face_present = {
            label: round(float(present / known), 4)
            for label, present, known in zip(self._labels, self._present, self._known, strict=True)
            if known
        }
