"""Gaze direction."""

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator
from fera_pipeline.results.schema import ANGLE
from fera_pipeline.vision.gaze import estimate_gaze


class Gaze(FaceEstimator):
    columns = dict.fromkeys(("gaze_yaw", "gaze_pitch"), ANGLE)
    needs_mesh = True

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        return estimate_gaze(batch.geometry)
