"""Finding and opening stored results: those of `fera analyze` and `fera live`, and OpenFace's."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fera_pipeline.core.atomic import PARTIAL_SUFFIX
from fera_pipeline.core.errors import InputError
from fera_pipeline.results.files import EVENTS, PAGE, RECORD, ROW_SUFFIXES, ResultFiles
from fera_pipeline.results.record import Origin, Producer, Record, Source
from fera_pipeline.results.rows import OPENFACE_ANGLES, PROBABILITY_PREFIX, read_header, read_rows
from fera_pipeline.results.schema import FACE_COLUMNS, FRAME_COLUMNS, infer_columns, list_labels

OPENFACE = "OpenFace"
_OWN_TABLE = re.compile(r"(?:by_scene|time_course|.+\.events)\.csv")


@dataclass(frozen=True)
class StoredResult:
    """One source's stored rows.

    Attributes:
        path: the file of rows.
        stem: that path without its suffix, relative to the results directory, as in `day1/p01`.
        record: without a `.fera.json`, one inferred from the header, which lists no `files`.
    """

    path: Path
    stem: str
    record: Record

    @property
    def files(self) -> ResultFiles:
        return ResultFiles(self.path.with_suffix(""))

    @property
    def source(self) -> Source:
        """The video or image. Its path need not exist: it may have moved, or be unknown."""
        relative_path = self.record.source_path or Path(self.record.source).name
        return Source((self.path.parent / relative_path).resolve(), self.record.source, self.stem)

    @property
    def is_still(self) -> bool:
        return bool(self.record.files) and EVENTS not in self.record.files

    @property
    def link(self) -> str:
        """Its page, or else its rows, relative to the results directory."""
        return self.stem + (PAGE if PAGE in self.record.files else self.path.suffix)

    @property
    def labels(self) -> list[str]:
        """Each has `<label>_c` or `<label>_r`. OpenFace's have no probability under `<label>`."""
        columns = self.record.columns
        return list_labels(columns) or sorted({n[:-2] for n in columns if n[-2:] in ("_c", "_r")})

    def read_rows(self, names: Collection[str] | None = None) -> pd.DataFrame:
        """Return the face's columns and `names`; by default, all but the coordinates."""
        if names is None:
            names = {n for n, column in self.record.columns.items() if column.type != "coordinate"}
        return read_rows(self.path, self.record, names)

    def get_main_face_id(self, rows: pd.DataFrame) -> int | None:
        """Without one in the record: the largest summed area, or else the most detections."""
        if self.record.main_face_id is not None or self.record.main_face_selection:
            return self.record.main_face_id
        faces = rows[rows["success"] > 0]
        areas = faces["width"] * faces["height"] if "width" in faces else faces["success"]
        return int(areas.groupby(faces["face_id"]).sum().idxmax()) if len(faces) else None


class ResultScan(NamedTuple):
    """`skipped` gives the reason for each table or record that is left out, by relative path."""

    results: list[StoredResult]
    skipped: dict[str, str]


def open_result(path: Path, stem: str = "") -> StoredResult:
    """Open a file of rows or a `.fera.json`. `stem` defaults to the name without its suffix."""
    is_record = path.name.endswith(RECORD)
    files = ResultFiles(
        path.with_name(path.name.removesuffix(RECORD if is_record else path.suffix))
    )
    stem, record = stem or files.stem.name, files.read_record()
    if is_record and not (record and files.find_row_suffix(record)):
        raise InputError(f"{path} is damaged, or its rows are missing. Run fera analyze again.")
    if record and (is_record or path.suffix in record.files):
        suffix = files.find_row_suffix(record) if is_record else path.suffix
        return StoredResult(files.get_path(suffix), stem, record)
    try:
        header = read_header(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    if not set(FRAME_COLUMNS) <= set(header):
        raise InputError(f"{path} lacks the columns {', '.join(FRAME_COLUMNS)}.")
    return StoredResult(path, stem, _infer_record(header, stem))


def _infer_record(header: list[str], title: str) -> Record:
    is_ours = FACE_COLUMNS.keys() <= set(header)
    is_openface = not is_ours or header.index("confidence") < header.index("success")
    names = [re.sub(f"^{PROBABILITY_PREFIX}", "AU", name) for name in header]
    names += [name for name, (heading, _) in OPENFACE_ANGLES.items() if heading in header]
    writer = "fera_pipeline" if is_ours else OPENFACE
    columns = infer_columns(["frame", "timestamp", "face_id", *names])
    return Record(
        written_by=writer,
        source=title,
        made_from=Origin(openface=is_openface),
        face_method=writer,
        producers={writer: Producer(fingerprint=writer, is_model=True)},
        columns={name: replace(column, producer=writer) for name, column in columns.items()},
    )


def scan_results(root: Path, records_only: bool = False) -> ResultScan:
    """Open every result under the directory `root`, or the one file `root`. No rows are read.

    Args:
        records_only: ignore tables that have no `.fera.json`.
    """
    if not root.is_dir():
        if not root.exists():
            raise InputError(f"{root}: there is no such file or directory. Check the path.")
        return ResultScan([open_result(root)], {})
    paths = {
        title: path
        for path in sorted(root.rglob("*"))
        for title in [path.relative_to(root).as_posix()]
        if not (path.name.startswith(".") or path.parent.suffix == PARTIAL_SUFFIX)
    }
    results: dict[str, StoredResult] = {}
    skipped = {}
    # Records come first, so that the rows that they describe are not opened again.
    for suffixes in [(RECORD,)] if records_only else [(RECORD,), (*ROW_SUFFIXES, ".tsv")]:
        for title, path in paths.items():
            stem = title.removesuffix(RECORD if RECORD in suffixes else path.suffix)
            if not title.lower().endswith(suffixes) or _OWN_TABLE.fullmatch(path.name):
                continue
            try:
                results[stem] = results.get(stem) or open_result(path, stem)
            except InputError as error:
                skipped[title] = str(error)
    return ResultScan([results[stem] for stem in sorted(results)], skipped)
