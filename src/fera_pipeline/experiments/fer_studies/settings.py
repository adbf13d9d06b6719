"""The settings that the two FER-2013 studies share."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import field_validator

from fera_pipeline.core.settings import merge_settings
from fera_pipeline.models.config import Precision
from fera_pipeline.training.recipes import ClassRecipe
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FaceSettings

STUDY_SIZE = 48
MIN_STEPS_PER_EPOCH = 16
ZERO_R = "zero_r"
STUDY_FACE = {"size": STUDY_SIZE, "framing": "tight"}


class StudyRecipe(ClassRecipe):
    """Several `models` on the same images. The model configuration is that of the first."""

    precision: Precision = "float32"
    models: tuple[str, ...]

    @classmethod
    def select_shared_settings(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Override `face.size`: the papers' layers take a fixed input size."""
        return merge_settings(
            super().select_shared_settings(parameters), {"face": {"size": STUDY_SIZE}}
        )

    @field_validator("face")
    @classmethod
    def _check_size(cls, face: FaceSettings) -> FaceSettings:
        if face.size != STUDY_SIZE:
            raise ValueError(f"this study's layers require a size of {STUDY_SIZE}.")
        return face

    def get_training_settings(self, image_count: int) -> TrainingSettings:
        """Return `training`, with a batch size that gives a small corpus enough steps."""
        batch_size = min(self.training.batch_size, max(image_count // MIN_STEPS_PER_EPOCH, 4))
        return self.training.model_copy(update={"batch_size": batch_size})

    def get_title(self, model: str) -> str:
        return "ZeroR" if model == ZERO_R else self.select_model(model).build_config().title

    def select_model(self, model: str) -> Self:
        """Return the recipe of `model` alone, so that the others are no part of its cache key."""
        return self.model_copy(update={"models": (model,)})
