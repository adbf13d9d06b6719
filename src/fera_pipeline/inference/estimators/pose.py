"""Head pose."""

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator
from fera_pipeline.results.schema import ANGLE


class HeadPose(FaceEstimator):
    columns = dict.fromkeys(("yaw", "pitch", "roll"), ANGLE)
    needs_mesh = True

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        return batch.geometry.angles
