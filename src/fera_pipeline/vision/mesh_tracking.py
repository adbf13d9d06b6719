"""One face's mesh from frame to frame, and the detector's box that it predicts."""

import cmath
import math

import numpy as np

from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.mesh import OUTER_EYE_CORNERS, compute_mesh_region, find_mesh, track_mesh

OFFSET_WEIGHT = 0.5  # of the latest detection, in the moving average of the box's offset
_EXTENT_POINTS = [10, 152, 234, 454]  # forehead and chin; both temples


class MeshTracker:
    """The box keeps the offset from the mesh that recent detections had.

    A fixed offset would differ from the detector's box by about 5% from person to person, and
    scores would then depend on whether the mesh is available.

    Attributes:
        points: (478, 3) the mesh in the latest frame, or None.
    """

    def __init__(self) -> None:
        self.points: np.ndarray | None = None
        self._offset: np.ndarray | None = None
        self._confidence = 0.0

    def track_points(self, image: np.ndarray) -> None:
        """Move the mesh on to the next frame, or lose it."""
        self.points = None if self.points is None else track_mesh(image, self.points)

    def predict_box(self) -> FaceBox | None:
        """The detector's box in the latest frame, or None without a mesh."""
        if self.points is None or self._offset is None:
            return None
        origin, x_axis = _compute_basis(self.points)
        shift, box_axis = (self._offset * x_axis).tolist()
        centre = origin + shift
        return FaceBox(centre.real, centre.imag, *cmath.polar(box_axis), self._confidence)

    def add_detection(self, image: np.ndarray, box: FaceBox) -> None:
        """Update the offset. A mesh that is lost, or is not within `box`, is fitted anew."""
        if self.points is None or not box.is_near(compute_mesh_region(self.points)):
            self.points, self._offset = find_mesh(image, box), None
        if self.points is None:
            return
        origin, x_axis = _compute_basis(self.points)
        offset = np.array([complex(box.x, box.y) - origin, cmath.rect(box.size, box.roll)]) / x_axis
        previous = offset if self._offset is None else self._offset
        self._offset = previous + OFFSET_WEIGHT * (offset - previous)
        self._confidence = box.confidence


def _compute_basis(points: np.ndarray) -> tuple[complex, complex]:
    """In complex pixels: the eyes' midpoint, and their direction times the face's size."""
    right_eye, left_eye = (complex(x, y) for x, y, _ in points[OUTER_EYE_CORNERS].tolist())
    top, bottom, right, left = points[_EXTENT_POINTS].tolist()
    size = math.sqrt(math.dist(top[:2], bottom[:2]) * math.dist(right, left))
    return (right_eye + left_eye) / 2, cmath.rect(size, cmath.phase(left_eye - right_eye))
