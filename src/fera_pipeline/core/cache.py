"""The one store: a directory for each entry, named by a hash of its inputs, written atomically."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_json

from fera_pipeline.core.atomic import get_partial_path, write_directory
from fera_pipeline.core.cluster import Cluster
from fera_pipeline.core.entry_kinds import ENTRY_KINDS
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.core.workers import print_warning

MANIFEST_FILE = "seal.json"
# Each memory map holds a file descriptor; use half of the limit. Opening one takes 0.1 ms.
MAX_OPEN_ENTRIES = (
    min(max(os.sysconf("SC_OPEN_MAX") // 2, 128), 16_384) if os.name == "posix" else 128
)


def compute_fingerprint(*parts: Any) -> str:
    """A hash of arrays, settings and plain values."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        data = np.ascontiguousarray(part).data if is_array else memoryview(to_json(part))
        digest.update(data.nbytes.to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()[:32]


@dataclass(frozen=True)
class Store:
    """A cache under `root`, which `cluster` fills. It may be deleted whenever no run uses it."""

    root: Path
    cluster: Cluster = field(default_factory=Cluster)

    def get_entry_path(self, kind: str, *key_parts: Any) -> Path:
        """Return the entry's directory, which exists only if the entry is complete and intact."""
        entry = self.root / kind / compute_fingerprint(ENTRY_KINDS[kind].version, *key_parts)
        if entry.exists():
            if _is_intact(entry):
                os.utime(entry)  # pruning uses the modification time
            else:
                print_warning(f"{entry} is damaged, and is recomputed.")
                delete_entry(entry)
        return entry


@dataclass(frozen=True)
class StoredClips:
    """The store's entry for each clip, by clip name, and the clips that were excluded.

    Attributes:
        content: a hash of the media that the entries came from, whatever the settings.
        stills: for each still, its row in an entry that it shares, and a hash of its pixels.
    """

    entries: dict[str, Path]
    exclusions: tuple[Exclusion, ...] = ()
    content_hash: str = ""
    stills: dict[str, tuple[int, int]] = field(default_factory=dict)


@contextmanager
def write_entry(entry: Path) -> Iterator[Path]:
    """`write_directory`, for a store's entry: adds a manifest of checksums."""
    with write_directory(entry, exist_ok=True) as directory:
        yield directory
        manifest = {
            file.name: (_get_size_and_mtime(file), hash_file(file)) for file in directory.iterdir()
        }
        (directory / MANIFEST_FILE).write_text(json.dumps(manifest))


def _get_size_and_mtime(file: Path) -> list[int]:
    return [(status := file.stat()).st_size, status.st_mtime_ns]


def _is_intact(entry: Path) -> bool:
    """Hash only the files whose size or modification time differs from the manifest's."""
    try:
        for name, (size_and_mtime, digest) in json.loads(
            (entry / MANIFEST_FILE).read_bytes()
        ).items():
            if _get_size_and_mtime(entry / name) != size_and_mtime:
                if hash_file(entry / name) != digest:
                    return False
                os.utime(
                    entry / name, ns=(size_and_mtime[1], size_and_mtime[1])
                )  # a copy: restore the time
    except FileNotFoundError, ValueError:
        return False
    return True


def delete_entry(entry: Path) -> None:
    """Remove a directory of the store atomically."""
    read_rows.cache_clear()  # on Windows, a mapped file cannot be renamed
    with suppress(FileNotFoundError):
        shutil.rmtree(entry.rename(get_partial_path(entry)))


def write_rows(
    directory: Path, blocks: Iterable[np.ndarray], advance: Callable[[int], None]
) -> None:
    """Stream (frames, ...) blocks to disk, so that memory does not grow with the clip."""
    row_count = 0
    with (directory / "rows.bin").open("wb") as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block).data)
            row_count += len(block)
            advance(len(block))
    layout = {"dtype": block.dtype.name, "shape": [row_count, *block.shape[1:]]}
    (directory / "rows.json").write_text(json.dumps(layout))


@lru_cache(maxsize=MAX_OPEN_ENTRIES)
def read_rows(entry: Path) -> np.ndarray:
    """The entry's rows, memory-mapped and read-only."""
    layout = json.loads((entry / "rows.json").read_text())
    return np.asarray(
        np.memmap(entry / "rows.bin", layout["dtype"], "r", 0, tuple(layout["shape"]))
    )
