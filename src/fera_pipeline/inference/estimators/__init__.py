"""What is measured on each face: models' scores, and the measures that are on by default."""

from fera_pipeline.inference.estimators import blinks, gaze, pose, quality, smiles
from fera_pipeline.inference.estimators.base import FaceEstimator

MEASURES: tuple[type[FaceEstimator], ...] = (
    blinks.Blinks,
    smiles.UnilateralSmiles,
    pose.HeadPose,
    gaze.Gaze,
    quality.Quality,
)
