"""Crops of still images, packed by the thousand, since a directory for each would be slow.

An entry looks like a clip in which every frame shows another face, so no window, flow or 3D stage
joins two stills.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fera_pipeline.core.cache import Store, write_entry, write_rows
from fera_pipeline.core.errors import MediaError
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.vision.cropping import CROP_VERSION, NO_FACE, crop_still
from fera_pipeline.vision.formats import DECODER_VERSION
from fera_pipeline.vision.media import Media
from fera_pipeline.vision.settings import FaceSettings

PROGRESS_TITLE = "Cropping faces"
STILL_KINDS = ("still", "pixels")
PACK_SIZE = 4096
BLOCK_SIZE = 128
UNREADABLE = 0


class Still(NamedTuple):
    """The location of a still's crop, and a 64-bit hash of the image's pixels, or `UNREADABLE`."""

    entry: Path
    row: int
    digest: int


Pack = Sequence[tuple[Media, str]]
"""Stills, each with its face method."""


def store_stills(stills: Pack, settings: FaceSettings, store: Store) -> Iterator[Still]:
    """Crop each still, unless its pack is stored."""
    store_packs = partial(_store_packs, settings, store)
    for entry in store.cluster.map_chunks(PROGRESS_TITLE, store_packs, split_packs(stills)):
        digests = np.load(entry / "digests.npy").tolist()
        yield from (Still(entry, row, digest) for row, digest in enumerate(digests))


def split_packs(stills: Pack) -> list[Pack]:
    return [stills[start : start + PACK_SIZE] for start in range(0, len(stills), PACK_SIZE)]


def get_pack_entry(pack: Pack, settings: FaceSettings, store: Store) -> Path:
    sources = [(try_fingerprint(media), method) for media, method in pack]
    return store.get_entry_path(
        "frames", sources, DECODER_VERSION, CROP_VERSION, settings.size, settings.framing
    )


def _store_packs(settings: FaceSettings, store: Store, packs: Sequence[Pack]) -> list[Path]:
    cv2.setNumThreads(1)  # blocks run in parallel instead
    entries = []
    with show_progress(PROGRESS_TITLE, sum(map(len, packs)), "frames") as advance:
        for pack in packs:
            entries.append(get_pack_entry(pack, settings, store))
            if not entries[-1].exists():
                _write_pack(entries[-1], pack, settings, advance)
    return entries


def try_fingerprint(media: Media) -> str | None:
    try:
        return media.compute_fingerprint()
    except MediaError:
        return None


def hash_pixels(image: np.ndarray) -> int:
    """A 64-bit hash of a decoded (height, width, 3) uint8 BGR image."""
    return int.from_bytes(hashlib.sha256(np.ascontiguousarray(image).data).digest()[:8])


def _write_pack(
    entry: Path,
    pack: Pack,
    settings: FaceSettings,
    advance: Callable[[int], None],
) -> None:
    digests, has_face = np.full(len(pack), UNREADABLE, np.uint64), np.zeros(len(pack), bool)
    to_frame = np.tile(np.eye(2, 3), (len(pack), 1, 1))

    def crop_block(start: int) -> np.ndarray:
        block = pack[start : start + BLOCK_SIZE]
        crops = np.zeros((len(block), settings.size, settings.size, 3), np.uint8)
        for index, (media, method) in enumerate(block):
            try:
                frame = next(media.read_frames())
            except MediaError, OSError:
                continue
            if frame.image is None:
                continue
            digests[start + index] = hash_pixels(frame.image)
            crop = crop_still(frame.image, settings, method)
            if crop.image is not None:
                crops[index], has_face[start + index] = crop.image, True
                to_frame[start + index] = crop.to_frame
        return crops

    with write_entry(entry) as directory:
        write_rows(directory, map_in_threads(crop_block, range(0, len(pack), BLOCK_SIZE)), advance)
        np.save(directory / "digests.npy", digests)
        rows = np.arange(len(pack), dtype=np.int32)
        np.savez(
            directory / "track.npz",
            time=rows.astype(float),
            track=np.where(has_face, rows, NO_FACE),
            to_frame=to_frame,
        )
