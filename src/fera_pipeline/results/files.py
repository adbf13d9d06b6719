"""The files of one source's results: their names, their record, and their safe replacement."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.results.record import RECORD_VERSION, Record
from fera_pipeline.results.rows import read_rows

RECORD, EVENTS, ELAN, PAGE = ".fera.json", ".events.csv", ".eaf", ".report.html"
OVERLAY, THUMBNAILS = ".overlay.mp4", ".faces.jpg"
ROW_SUFFIXES = (".csv", ".parquet")
SUFFIXES = (*ROW_SUFFIXES, EVENTS, ELAN, PAGE, THUMBNAILS, OVERLAY)
LOCK_NAME = ".fera.lock"
# Records of 0.2.0 hash only the ELAN file, so the others are recognised by their first bytes.
_SIGNATURES = {
    EVENTS: b"face_id,label,onset,apex,offset,onset_frame,apex_frame,offset_frame,peak",
    PAGE: b"default-src 'none'; img-src data:",
    OVERLAY: b"avc1",
}


def lock_directory(directory: Path) -> BaseFileLock:
    """Return the lock that a run holds while it checks and renames files in `directory`."""
    return FileLock(directory / LOCK_NAME, poll_interval=0.002)


@dataclass(frozen=True)
class ResultFiles:
    """The files whose paths are `stem` and one of `SUFFIXES` or `RECORD`."""

    stem: Path

    def get_path(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)

    def list_suffixes(self) -> list[str]:
        return [suffix for suffix in (*SUFFIXES, RECORD) if os.path.lexists(self.get_path(suffix))]

    def read_record(self) -> Record | None:
        """Return the record of the stored rows, or None if it is missing or invalid."""
        path = self.get_path(RECORD)
        with suppress(OSError, ValueError, TypeError, KeyError):
            fields = json.loads(path.read_bytes())
            if fields["format_version"] > RECORD_VERSION:
                raise InputError(f"{path} is from {fields['written_by']}. Upgrade fera_pipeline.")
            # A run that adds columns can be killed between replacing the record and the rows.
            previous = fields.get("previous") and Record.model_validate(fields["previous"])
            if previous and self.is_unchanged(self.find_row_suffix(previous), previous):
                return previous
            return Record.model_validate(fields)
        return None

    def find_row_suffix(self, record: Record) -> str:
        """Return the suffix of a file of rows that `record` lists and that exists, or ''."""
        suffixes = (suffix for suffix in reversed(ROW_SUFFIXES) if suffix in record.files)
        return next((suffix for suffix in suffixes if self.get_path(suffix).is_file()), "")

    def is_unchanged(self, suffix: str, record: Record | None) -> bool:
        """Return whether the file is as a run wrote it, so that replacing it loses no edit."""
        path = self.get_path(suffix)
        if not (record and suffix in record.files and path.is_file()):
            return False
        if suffix in record.file_hashes:
            return hash_file(path) == record.file_hashes[suffix]
        if suffix in ROW_SUFFIXES:
            with suppress(InputError):
                return read_rows(path, record, strict=True)["frame"].nunique() == record.frames
            return False
        with path.open("rb") as file:
            return _SIGNATURES[suffix] in file.read(1024)

    def publish_files(self, staged: Mapping[str, Path], obsolete: Sequence[str]) -> None:
        """Delete the `obsolete` files, and rename the `staged` ones, the record first.

        So after a kill, `read_record` describes every file that exists.
        """
        for suffix in obsolete:
            self.get_path(suffix).unlink()
        for suffix in (RECORD, *SUFFIXES):
            if suffix in staged:
                staged[suffix].replace(self.get_path(suffix))
