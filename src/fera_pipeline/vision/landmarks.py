"""The 68 landmarks of a stored face crop, from the mesh."""

import cv2
import numpy as np

from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.mesh import LANDMARKS_68, find_mesh


def find_landmarks(crop: np.ndarray) -> np.ndarray | None:
    """(68, 2) x and y in the pixels of the square RGB `crop`, or None if it shows no face."""
    centre = (len(crop) - 1) / 2
    points = find_mesh(cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), FaceBox(centre, centre, len(crop)))
    return None if points is None else points[LANDMARKS_68, :2]
