"""Training the small network, on the labels and on the soft targets of any large teachers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.core.devices import get_autocast_dtype
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.evaluation.held_out import EpochScores
from fera_pipeline.experiments.bundled.faces import FaceSet
from fera_pipeline.experiments.bundled.networks import build_student, build_teacher
from fera_pipeline.experiments.bundled.settings import (
    STUDENT_AUGMENTATION,
    TEACHER_AUGMENTATION,
    BundledSettings,
)
from fera_pipeline.experiments.bundled.targets import (
    EXPRESSION,
    PRESENCE,
    SoftTargets,
    blend_targets,
    build_targets,
    convert_outputs,
)
from fera_pipeline.labels.splits import Fold
from fera_pipeline.models.config import ModelConfig, Precision
from fera_pipeline.models.directory import WEIGHTS
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.weights import save_weights
from fera_pipeline.store.volumes import Volumes, WindowChunks
from fera_pipeline.training.loop import predict_outputs
from fera_pipeline.training.recipes import Recipe
from fera_pipeline.training.results import TrainingResult
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.training.trainer import Trainer, TrainingJob

CODED_REPEATS, MAX_REPEATS = 2, 4
# Each split of the faces counts as one subject.
_SUBJECTS = ("train", "validation", "unused")
_FOLD = Fold(1, ("train",), ("validation",), ())


class DistillationRecipe(Recipe):
    """A teacher if it has a `teacher_size`, and else the student."""

    backbone: str
    teacher_size: int | None = None

    def build_config(self) -> ModelConfig:
        return self.student_settings.au_config

    @property
    def student_settings(self) -> BundledSettings:
        return BundledSettings(backbone=self.backbone, crop_size=self.face.size)

    @property
    def backbones(self) -> tuple[str, ...]:
        return (self.backbone,)


class SoftTargetTrainer(Trainer[DistillationRecipe]):
    """`volumes.targets` are soft targets. `repeats` is how often an epoch draws each face."""

    repeats: np.ndarray

    def get_key_parts(self) -> list[Any]:
        return [*super().get_key_parts(), self.repeats]

    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        recipe, rows = self.recipe, np.arange(len(self.repeats))
        if recipe.teacher_size:
            network = build_teacher(recipe.backbone, recipe.teacher_size)
        else:
            network = build_student(recipe.student_settings, pretrained=True)
        self.add_augmentation(network, list(map(str, range(EXPRESSION.stop))))
        all_runs, objective = WindowChunks(rows, rows, 1), SoftTargets(self.volumes.targets)
        self.run_stage(job, network, objective, all_runs[rows.repeat(self.repeats)])
        if recipe.teacher_size:
            job.raw_outputs = self._label_faces(network, all_runs)
        else:
            job.raw_outputs = predict_outputs(
                network, self.batches, self.get_runs(job.fold, "validation")
            )
        return network

    def _label_faces(self, network: FaceNetwork, runs: WindowChunks) -> np.ndarray:
        """Return the mean output for each face and its mirror image, in the targets' units."""
        dtype = get_autocast_dtype(self.device)
        with torch.autocast(self.device.type, dtype, dtype != torch.float32):
            outputs = predict_outputs(network, self.batches, runs)
            with network.frames.register_forward_pre_hook(lambda _, inputs: inputs[0].flip(2)):
                mirrored_outputs = predict_outputs(network, self.batches, runs)
        return (convert_outputs(outputs) + convert_outputs(mirrored_outputs)) / 2

    def check_fold(self, fold: Fold) -> None:
        """Soft targets need not be 0 or 1, so the check for both classes does not apply."""

    def fit_calibration(self, fold: Fold, raw: np.ndarray) -> list[tuple[float, float]]:
        return []  # `package_models` calibrates each head, on the outputs of the 8-bit graph

    def export_model(self, network: Any, job: TrainingJob, directory: Path) -> Precision:
        save_weights(network.state_dict(), directory)  # the graphs follow the refit of one head
        return "float32"


@dataclass
class Distillation:
    """Trains on the `train` split alone. `on_epoch` takes a backbone's name and its scores."""

    faces: FaceSet
    settings: BundledSettings
    device_name: str
    seed: int
    store: Store
    on_epoch: Callable[[str, EpochScores], None] = lambda title, scores: None

    def __post_init__(self) -> None:
        table = self.faces.table
        self._targets = build_targets(table)
        in_split = [(table["split"] == split) & table["has_face"] for split in _SUBJECTS[:2]]
        self._subject_indices = np.select(in_split, [0, 1], 2)
        self._is_training = self._subject_indices == 0
        is_labelled = (self._targets != UNKNOWN).any(axis=1)
        self._repeats = np.where(table["is_coded"], CODED_REPEATS, 1) * is_labelled

    def train_teacher(self, name: str) -> np.ndarray:
        """Return its (faces, outputs) soft targets for every face."""
        training, size = self.settings.get_teacher_training(name), self.settings.teacher_size
        options = {"backbone": name, "teacher_size": size, "augmentation": TEACHER_AUGMENTATION}
        return self._train_network(
            self._targets, self._repeats, training, options
        ).load_raw_outputs()

    def train_student(self, teacher_targets: Sequence[np.ndarray]) -> FaceNetwork:
        """With no teacher, it trains on the labels alone."""
        targets, repeats = self._targets, self._repeats
        if teacher_targets:
            blended = blend_targets(targets, np.mean(teacher_targets, axis=0))
            targets = np.where(self._is_training[:, None], blended, targets)
            # Faces with a rare AU are oversampled.
            presence = blended[:, PRESENCE]
            rarity = (presence / presence[self._is_training].mean(axis=0)).max(axis=1)
            repeats = np.maximum(repeats, (rarity / 10).round().astype(int).clip(1, MAX_REPEATS))
        options = {"backbone": self.settings.backbone, "augmentation": STUDENT_AUGMENTATION}
        result = self._train_network(
            targets, repeats, self.settings.get_student_training(), options
        )
        student = build_student(self.settings, pretrained=False)
        student.load_state_dict(load_file(result.directory / WEIGHTS))
        return student.eval()

    def _train_network(
        self, targets: np.ndarray, repeats: np.ndarray, training: TrainingSettings, options: dict
    ) -> TrainingResult:
        training = training.model_copy(update={"device": self.device_name})
        recipe = DistillationRecipe(face=self.settings.face, training=training, **options)
        crops = StoredClips(dict.fromkeys(_SUBJECTS, self.faces.entry))
        trainer = SoftTargetTrainer(recipe, self._build_volumes(targets), crops, self.store)
        trainer.repeats = repeats * self._is_training
        title, on_epoch = f"Training {recipe.backbone}", partial(self.on_epoch, recipe.backbone)
        return trainer.train_fold(_FOLD, self.seed, title, on_epoch, export=not recipe.teacher_size)

    def _build_volumes(self, targets: np.ndarray) -> Volumes:
        """Make timestep `i` a segment that shows row `i` of the faces' entry."""
        rows, no_labels = np.arange(len(targets)), targets[:, :0]
        return Volumes(
            clips=pd.DataFrame({"clip": _SUBJECTS, "subject": _SUBJECTS}),
            label_names=(),
            frame_rate=1,
            source=rows,
            segments=np.column_stack([self._subject_indices, rows, rows + 1]),
            targets=targets,
            frames=np.empty((0, 3), int),
            truth=no_labels,
            intensity_targets=no_labels,
            intensity_truth=no_labels,
        )
