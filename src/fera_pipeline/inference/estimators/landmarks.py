"""Landmarks, and the columns that only `--openface` writes."""

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator
from fera_pipeline.results.openface import GAZE_NAMES, POSE_NAMES
from fera_pipeline.results.schema import Column
from fera_pipeline.vision.gaze import compute_gaze_vectors, estimate_gaze
from fera_pipeline.vision.mesh import LANDMARKS_68, POINT_COUNT
from fera_pipeline.vision.pose import compute_openface_pose


class Landmarks(FaceEstimator):
    needs_mesh = True

    def __init__(self, point_count: int) -> None:
        if point_count not in (68, POINT_COUNT):
            raise InputError(f"landmarks must be 68 or {POINT_COUNT}, but it is {point_count!r}.")
        self._indices = LANDMARKS_68 if point_count == 68 else np.arange(POINT_COUNT)
        names = (f"{axis}_{index}" for axis in "xy" for index in range(point_count))
        self.columns = dict.fromkeys(names, Column("coordinate", "pixels", digits=2))

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        points: np.ndarray = batch.geometry.meshes[:, self._indices, :2]
        return points.swapaxes(1, 2).reshape(len(points), -1)


class OpenFaceGeometry(FaceEstimator):
    """Gaze and head pose in OpenFace's axes. Both eyes get the same direction."""

    columns = (
        dict.fromkeys(GAZE_NAMES[:6], Column("coordinate"))
        | dict.fromkeys(GAZE_NAMES[6:], Column("coordinate", "radians"))
        | dict.fromkeys(POSE_NAMES[:3], Column("coordinate", "millimetres", digits=1))
        | dict.fromkeys(POSE_NAMES[3:], Column("coordinate", "radians", digits=4))
    )
    needs_mesh = True

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        gaze = estimate_gaze(batch.geometry)
        vectors = compute_gaze_vectors(gaze)
        pose = compute_openface_pose(batch.geometry, batch.faces[0].frame_size)
        return np.hstack([vectors, vectors, np.radians(gaze) * (1, -1), pose])
