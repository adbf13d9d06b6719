"""The nodes of `train_bundled`."""

import numpy as np

from fera_pipeline.experiments.bundled.experiment import BundledExperiment
from fera_pipeline.experiments.bundled.faces import FaceSet
from fera_pipeline.experiments.bundled.report import build_bundled_report
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report


def crop_faces(experiment: BundledExperiment) -> FaceSet:
    """Join the three data sets to the AU codes, split them, and crop each face."""
    return experiment.crop_faces()


def train_teachers(experiment: BundledExperiment, faces: FaceSet) -> list[np.ndarray]:
    """Fine-tune each large network on the labelled faces, and label every face with it."""
    return experiment.train_teachers(faces)


def train_student(
    experiment: BundledExperiment, faces: FaceSet, teacher_targets: list[np.ndarray]
) -> tuple[ModelDirectory, Report]:
    """Train the small network on the teachers' labels; calibrate, score and export its heads."""
    model = experiment.train_student(faces, teacher_targets)
    cards = model.card, model.folds["expression"].card
    return model, build_bundled_report(*cards, experiment.list_parameters())
