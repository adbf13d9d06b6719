"""Measuring and pruning a store."""

import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from fera_pipeline.core.cache import delete_entry
from fera_pipeline.core.entry_kinds import ENTRY_KINDS
from fera_pipeline.core.errors import InputError

LOCK_DIRECTORY = ".claims"
# Nothing else is touched, so pointing at the wrong directory is harmless.
_ENTRY_PATTERNS = ("[0-9a-f]" * 32 + "*", ".*.partial")
SECONDS_PER_DAY = 86_400


class EntryInfo(NamedTuple):
    kind: str
    path: Path
    size: int
    idle_days: float


def lock_store(root: Path) -> BaseFileLock:
    """Mark the store as in use, until the lock is dropped or the process dies."""
    (root / LOCK_DIRECTORY).mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / LOCK_DIRECTORY / uuid.uuid4().hex, thread_local=False)
    lock.acquire()
    return lock


def list_entries(root: Path) -> Iterator[EntryInfo]:
    """The entries, checkpoints, and partial writes of killed runs."""
    for kind in ENTRY_KINDS:
        for path in (match for pattern in _ENTRY_PATTERNS for match in (root / kind).glob(pattern)):
            files = [path] if path.is_file() else path.iterdir()
            idle_days = (time.time() - path.stat().st_mtime) / SECONDS_PER_DAY
            yield EntryInfo(kind, path, sum(file.stat().st_size for file in files), idle_days)


def prune_store(root: Path, idle_days: float) -> int:
    """Delete partial entries and those unused for `idle_days`. Return the bytes freed."""
    for path in (root / LOCK_DIRECTORY).glob("*"):
        try:
            FileLock(path, blocking=False).acquire().lock.release()
        except Timeout:
            raise InputError(f"A run is using {root}. Prune it when that has ended.") from None
        path.unlink(missing_ok=True)
    expired = [
        entry
        for entry in list_entries(root)
        if entry.idle_days >= idle_days or entry.path.suffix == ".partial"
    ]
    for entry in expired:
        entry.path.unlink() if entry.path.is_file() else delete_entry(entry.path)
    return sum(entry.size for entry in expired)
