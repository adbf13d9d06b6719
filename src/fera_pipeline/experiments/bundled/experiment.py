"""The steps of `train_bundled`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.experiments.bundled.faces import CODES_FILE, FaceSet, read_faces, store_faces
from fera_pipeline.models.directory import ModelDirectory

if TYPE_CHECKING:
    from fera_pipeline.experiments.bundled.distillation import Distillation


class BundledExperiment(BaseExperiment):
    PARAMETER_GROUPS: ClassVar = ("seed", "bundled")

    @property
    def backbones(self) -> Sequence[str]:
        return (*self.parameters.bundled.teachers, self.parameters.bundled.backbone)

    def uses_parameter(self, name: str, value: Any) -> bool:
        return name == "training.device" or super().uses_parameter(name, value)

    def fetch_weights(self) -> None:
        """Check the data sets' directories before any download."""
        self._get_directories()
        super().fetch_weights()

    def _get_directories(self) -> list[Path]:
        values = self.parameters.bundled.model_dump(include={"fairface", "fer2013", "actors"})
        for name, value in values.items():
            if not value or not Path(value).expanduser().is_dir():
                raise InputError(
                    f"bundled.{name} is {value!r}, which is no directory. docs/bundled-models.md "
                    "says where to get that data set."
                )
        return [Path(value).expanduser().resolve() for value in values.values()]

    def crop_faces(self) -> FaceSet:
        settings, (fairface, fer2013, actors) = self.parameters.bundled, self._get_directories()
        table, media = read_faces(fairface, fer2013, actors, Path(settings.codes or CODES_FILE))
        return store_faces(table, media, settings.face, self.store)

    def _create_distillation(self, faces: FaceSet) -> Distillation:
        from fera_pipeline.experiments.bundled.distillation import Distillation

        def log_epoch(backbone: str, scores: dict[str, Any]) -> None:
            self.tracker.log_epoch(scores, prefix=f"{backbone}/")

        parameters = self.parameters
        device, seed = parameters.training.device, parameters.seed
        return Distillation(faces, parameters.bundled, device, seed, self.store, log_epoch)

    def train_teachers(self, faces: FaceSet) -> list[np.ndarray]:
        distillation = self._create_distillation(faces)
        return [distillation.train_teacher(name) for name in self.parameters.bundled.teachers]

    def train_student(self, faces: FaceSet, teacher_targets: list[np.ndarray]) -> ModelDirectory:
        from fera_pipeline.experiments.bundled.expression_head import refit_expression_head
        from fera_pipeline.experiments.bundled.packaging import package_models

        student = self._create_distillation(faces).train_student(teacher_targets)
        refit_expression_head(student, faces)
        parameters = self.parameters
        return package_models(student, faces, parameters.bundled, parameters.seed, self.store)
