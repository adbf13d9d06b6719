"""Smiles on one side of the face."""

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, LabelEstimator
from fera_pipeline.vision.actions import score_unilateral_smiles


class UnilateralSmiles(LabelEstimator):
    labels = ("AU12L", "AU12R")
    needs_mesh = True

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        return score_unilateral_smiles(batch.geometry)
