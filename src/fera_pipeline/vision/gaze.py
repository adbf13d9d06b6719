"""Gaze, from each iris's position on a spherical eyeball that turns with the head."""

import numpy as np

from fera_pipeline.vision.pose import FaceGeometry

IRIS_CENTRES = [468, 473]  # of the person's right eye, then left
EYE_CORNERS = [33, 133, 263, 362]
# In millimetres. The offset leads from the mean of `EYE_CORNERS` to that of the eyeballs' centres.
EYEBALL_RADIUS = 7.0
EYEBALL_OFFSET = np.array([0.0, -2.0, 2.2])


def estimate_gaze(geometry: FaceGeometry) -> np.ndarray:
    """(n, 2) yaw and pitch in degrees: positive is right and up, and 0 is into the camera.

    Both eyes are averaged. The irises' depth is not used, since the mesh hardly measures it.
    """
    irises, corners = (geometry.meshes[:, i].mean(axis=1) for i in (IRIS_CENTRES, EYE_CORNERS))
    offsets = (irises - corners) / geometry.scales[:, None] - geometry.rotations @ EYEBALL_OFFSET
    x, y = (offsets[:, :2] / EYEBALL_RADIUS).clip(-1, 1).T
    depth = np.sqrt((1 - x**2 - y**2).clip(0))
    return np.degrees(np.column_stack([np.arctan2(x, depth), np.arcsin(-y)]))


def compute_gaze_vectors(gaze: np.ndarray) -> np.ndarray:
    """(n, 3) unit vectors from `estimate_gaze`: x right, y down, z away from the camera."""
    yaw, pitch = np.radians(gaze).T
    cos_pitch = np.cos(pitch)
    return np.column_stack([np.sin(yaw) * cos_pitch, -np.sin(pitch), -np.cos(yaw) * cos_pitch])
