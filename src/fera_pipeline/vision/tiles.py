"""Which part of a frame to search for new faces, since the whole frame is slow."""

from collections import deque
from itertools import product

import cv2
import numpy as np

from fera_pipeline.vision.geometry import FaceBox

GRID_SIZE = 4
SMALL_FACE_RATIO = 0.04  # of the frame's longest side; tiles overlap by as much
THUMBNAIL_TILE_SIZE = 40
CHANGE_MARGIN_RATIO = 0.06  # of the frame's longest side
MIN_CHANGE = 24  # of 255, in any pixel of the thumbnail

type Tile = tuple[slice, slice]
"""The rows and columns of a part of a frame."""


class TileScheduler:
    """Round robin over the tiles that have changed since they were last searched."""

    def __init__(self, image: np.ndarray) -> None:
        """`image` is a frame that has been searched in full."""
        self._reference = _make_thumbnail(image)
        self._queue = deque(product(range(GRID_SIZE), repeat=2))

    def pop_changed_tile(self, image: np.ndarray) -> Tile | None:
        """The changed tile that has waited longest. It then counts as searched."""
        thumbnail = _make_thumbnail(image)
        for cell in self._queue:
            area = _get_tile(cell, thumbnail.shape, 0)
            if cv2.absdiff(thumbnail[area], self._reference[area]).max() >= MIN_CHANGE:
                self._reference[area] = thumbnail[area]
                self._queue.remove(cell)
                self._queue.append(cell)
                return _get_tile(cell, image.shape, round(SMALL_FACE_RATIO / 2 * max(image.shape)))
        return None


class ChangeDetector:
    """Finds where frames differ from a reference frame, since only there can a face be new."""

    def __init__(self, reference: np.ndarray) -> None:
        self._reference = _make_thumbnail(reference)

    def find_changed_area(self, image: np.ndarray, known: list[FaceBox]) -> Tile | None:
        """The bounding box, with a margin, of the changes outside the `known` faces."""
        changes = cv2.absdiff(_make_thumbnail(image), self._reference)
        mask = ~cv2.inRange(changes, (0,) * 3, (MIN_CHANGE - 1,) * 3)
        scale = np.divide(image.shape[1::-1], len(mask))
        for box in known:
            corners = np.add((box.x, box.y), [[-0.6 * box.size], [0.6 * box.size]]) / scale
            cv2.rectangle(mask, *corners.astype(int).tolist(), 0, cv2.FILLED)
        if not mask.any():
            return None
        start, size = np.reshape(cv2.boundingRect(mask), (2, 2)) * scale
        margin = CHANGE_MARGIN_RATIO * max(image.shape)
        bounds = np.array([start - margin, start + size + margin]).clip(0).astype(int)
        (left, top), (right, bottom) = bounds.tolist()
        return slice(top, bottom), slice(left, right)


def _get_tile(cell: tuple[int, ...], shape: tuple[int, ...], margin: int) -> Tile:
    rows, columns = (
        slice(
            max(index * length // GRID_SIZE - margin, 0), (index + 1) * length // GRID_SIZE + margin
        )
        for index, length in zip(cell, shape, strict=False)
    )
    return rows, columns


def _make_thumbnail(image: np.ndarray) -> np.ndarray:
    size = GRID_SIZE * THUMBNAIL_TILE_SIZE
    sampled = cv2.resize(image, (2 * size, 2 * size), interpolation=cv2.INTER_NEAREST)
    return cv2.resize(sampled, (size, size), interpolation=cv2.INTER_AREA)
