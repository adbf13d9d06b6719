"""Appearance descriptors that tell a clip's people apart. They are no face recognition."""

import math
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from fera_pipeline.vision.geometry import FaceBox, warp_image

WHITENING_PATH = Path(__file__).with_name("weights") / "whitening.npy"
PATCH_SIZE = 48
MIN_IDENTITY_SIMILARITY = 0.77
MIN_CONTINUATION_SIMILARITY = 0.75
MIN_LAYOUT_SIMILARITY = 0.95
MIN_COLOUR_SIMILARITY = 0.95
MIN_COLOUR_COUNT = 24  # a grey or dark face fills fewer bins of the histogram
COLOURLESS_OFFSET = 0.05
GALLERY_SIZE = 32
MAX_GALLERY_SIMILARITY = 0.9
_ORIENTATIONS = np.arange(8, dtype=np.float32) * (math.tau / 8)
_MIRRORED_ORIENTATIONS = (4 - np.arange(8)) % 8
_GRADIENT_CELLS = np.s_[7:42:3, 10:39:3]  # from the brows to the chin, without the background


class Appearance:
    """Unit vectors that describe `box` in a (height, width, 3) uint8 BGR `image`."""

    def __init__(self, image: np.ndarray, box: FaceBox) -> None:
        self._patch = patch = warp_image(
            image, box.compute_transform(PATCH_SIZE), PATCH_SIZE, cv2.BORDER_REPLICATE
        )
        counts = cv2.calcHist([patch], [0, 1, 2], None, [16] * 3, [0, 256] * 3).ravel()
        self._has_colour = np.count_nonzero(counts) >= MIN_COLOUR_COUNT
        self._colours = np.sqrt(counts) / PATCH_SIZE
        self._layout = _standardise_vector(
            cv2.resize(patch, (16, 16), interpolation=cv2.INTER_AREA)
        )

    @cached_property
    def _shape(self) -> np.ndarray:
        mean, projection = _load_whitening()
        return _normalise_vector(projection @ (compute_gradient_histogram(self._patch) - mean))

    def compare_identity(self, other: Appearance) -> float:
        """A similarity for comparison with `MIN_IDENTITY_SIMILARITY`."""
        shape = _compare_vectors(self._shape, other._shape)
        if not (self._has_colour and other._has_colour):
            return shape + COLOURLESS_OFFSET
        return (shape + _compare_vectors(self._colours, other._colours)) / 2

    def compare_layout(self, other: Appearance) -> float:
        """A cheap similarity, which is high only between nearly equal frames."""
        return _compare_vectors(self._layout, other._layout)

    def has_same_layout(self, other: Appearance) -> bool:
        return self.compare_layout(other) > MIN_LAYOUT_SIMILARITY

    def is_continuation(self, previous: Appearance, is_moving: bool = False) -> bool:
        """Whether this can be the face `previous` in the next frame.

        Colours suffice only if the face `is_moving` fast already: two people can share them.
        """
        colours = _compare_vectors(self._colours, previous._colours) if self._has_colour else 0
        return (
            self.has_same_layout(previous)
            or (is_moving and colours > MIN_COLOUR_SIMILARITY)
            or self.compare_identity(previous) > MIN_CONTINUATION_SIMILARITY
        )


class Person:
    """A bounded gallery of one person's distinct appearances.

    Attributes:
        companions: the `index` of each person who was visible in a frame with this one.
    """

    def __init__(self, index: int, appearance: Appearance, start_time: float) -> None:
        self.index, self.start_time, self.frame_count = index, start_time, 0
        self.companions: set[int] = set()
        self._indices, self._gallery = {index}, [appearance]

    def compare_identity(self, appearance: Appearance) -> float:
        return max(map(appearance.compare_identity, self._gallery))

    def could_be(self, other: Person) -> bool:
        return self.companions.isdisjoint(other._indices)

    def add_appearance(self, appearance: Appearance) -> None:
        if self.compare_identity(appearance) < MAX_GALLERY_SIMILARITY:
            self._gallery.append(appearance)
        if len(self._gallery) > GALLERY_SIZE:
            self._gallery = self._gallery[::2]

    def merge_person(self, other: Person) -> None:
        self.frame_count += other.frame_count
        self.companions |= other.companions
        self._indices |= other._indices
        self._gallery += other._gallery


def compute_gradient_histogram(patch: np.ndarray) -> np.ndarray:
    """(480,) oriented gradients of a (48, 48, 3) uint8 BGR face, averaged with its mirror image's.

    The average depends less on the direction of the light and of the head.
    """
    grey = np.sqrt(cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY), dtype=np.float32)
    lengths, angles = cv2.cartToPolar(*(cv2.Sobel(grey, -1, x, 1 - x, ksize=1) for x in (1, 0)))
    weights = np.square(np.square(np.cos(angles[..., None] - _ORIENTATIONS).clip(0)))
    cells = cv2.GaussianBlur(weights * lengths[..., None], (0, 0), 1.5)[_GRADIENT_CELLS]
    totals = cells.sum(axis=2, keepdims=True)
    cells = np.sqrt(cells / (totals + 0.1 * totals.mean() + 1e-9))
    return _standardise_vector((cells + cells[:, ::-1, _MIRRORED_ORIENTATIONS])[:, :5])


@cache
def _load_whitening() -> tuple[np.ndarray, np.ndarray]:
    """The (480,) mean histogram and a (200, 480) PCA whitening, which stresses what is unusual."""
    weights = np.load(WHITENING_PATH).astype(np.float32)
    return weights[0], weights[1:]


def _standardise_vector(values: np.ndarray) -> np.ndarray:
    vector = values.astype(np.float32).ravel()
    return _normalise_vector(vector - vector.mean())


def _normalise_vector(vector: np.ndarray) -> np.ndarray:
    return vector / (np.sqrt(vector @ vector) + 1e-9)


def _compare_vectors(first: np.ndarray, second: np.ndarray) -> float:
    """The cosine similarity of unit vectors; 1 for two zero vectors."""
    return 1 - cv2.norm(first, second, cv2.NORM_L2SQR) / 2
