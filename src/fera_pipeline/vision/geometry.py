"""Face boxes, and the affine maps between a frame and its crop."""

import math
from typing import NamedTuple

import cv2
import numpy as np

MAX_DOWNSCALE = 4.5  # frame pixels for each crop pixel; a larger face is downsampled first


class FaceBox(NamedTuple):
    """A square face box: centre and side in pixels, and roll in radians, clockwise.

    Attributes:
        keypoints: from YuNet only; x and y of both eyes, the nose tip and both mouth corners.
    """

    x: float
    y: float
    size: float
    roll: float = 0.0
    confidence: float = 1.0
    keypoints: tuple[float, ...] = ()

    def compute_transform(self, size: int, region_scale: float = 1.0) -> np.ndarray:
        """(2, 3) map from the pixels of an upright `size` x `size` crop to those of the frame."""
        scale = self.size * region_scale / size
        cos, sin = scale * math.cos(self.roll), scale * math.sin(self.roll)
        centre = (size - 1) / 2
        return np.array(
            [
                [cos, -sin, self.x - (cos - sin) * centre],
                [sin, cos, self.y - (sin + cos) * centre],
            ]
        )

    def apply_framing(self, framing: str) -> FaceBox:
        """The square to crop. `tight` is FER-2013's, as measured against both detectors."""
        if framing == "usual":
            return self
        lift = 0.05 * self.size
        x, y = self.x + lift * math.sin(self.roll), self.y - lift * math.cos(self.roll)
        return self._replace(x=x, y=y, size=0.9 * self.size)

    def unwrap_roll(self, previous_roll: float) -> FaceBox:
        """This box with its roll within half a turn of `previous_roll`."""
        turn_count = round((previous_roll - self.roll) / math.tau)
        return self._replace(roll=self.roll + turn_count * math.tau)

    def measure_distance(self, other: FaceBox) -> float:
        """The distance between the centres, over this box's side."""
        return math.hypot(self.x - other.x, self.y - other.y) / self.size

    def is_near(self, other: FaceBox) -> bool:
        """Whether `other` could be this face in the next frame."""
        return self.measure_distance(other) < 0.5 and 0.6 < other.size / self.size < 1.67


def warp_image(image: np.ndarray, to_source: np.ndarray, size: int, border: int) -> np.ndarray:
    """Sample a `size` x `size` image at the points of `image` that `to_source` gives."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, to_source, (size, size), flags=flags, borderMode=border)


def crop_box(image: np.ndarray, face: FaceBox, size: int) -> np.ndarray:
    """The upright crop of `face`. A large face is averaged down, since sampling it would alias."""
    if face.size > MAX_DOWNSCALE * size:
        image, face = _downsample_region(image, face, round(math.log2(face.size / size)) - 1)
    oversampled_size = size * min(max(round(face.size / size), 1), 8)
    crop = warp_image(
        image, face.compute_transform(oversampled_size), oversampled_size, cv2.BORDER_CONSTANT
    )
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)


def _downsample_region(
    image: np.ndarray, face: FaceBox, halving_count: int
) -> tuple[np.ndarray, FaceBox]:
    """The region around `face`, halved `halving_count` times, and the box in it."""
    step = 2**halving_count
    radius = face.size * (abs(math.cos(face.roll)) + abs(math.sin(face.roll))) / 2 + 2 * step
    # On a fixed grid, the same pixels are averaged wherever the face moves.
    (top, bottom), (left, right) = (
        [
            int(min(max(edge, 0), length) // step * step)
            for edge in (centre - radius, centre + radius)
        ]
        for centre, length in zip((face.y, face.x), image.shape, strict=False)
    )
    if not (region := image[top:bottom, left:right]).size:
        return image, face
    for _ in range(halving_count):
        region = cv2.resize(region, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    x, y = ((centre + 0.5) / step - 0.5 for centre in (face.x - left, face.y - top))
    return region, face._replace(x=x, y=y, size=face.size / step)


def shrink_image(image: np.ndarray, max_size: int) -> tuple[np.ndarray, float]:
    """The image at no more than `max_size` pixels, and the scale factor to the original."""
    factor = max(image.shape[:2]) / max_size
    if factor <= 1:
        return image, 1.0
    size = [max(round(length / factor), 1) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA), factor
