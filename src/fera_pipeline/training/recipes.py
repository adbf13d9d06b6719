"""The base of every model family's settings.

A recipe repeats the shared groups, such as `training`, with the family's defaults. Values that a
user sets in a shared group override those, and values under the family's name override both.
"""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import model_validator

from fera_pipeline.core.settings import BaseConfig, merge_settings
from fera_pipeline.labels.splits import Splits, SplitSettings
from fera_pipeline.models.config import AugmentationSettings, BodySettings, ModelConfig, Precision
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FaceSettings

SHARED_GROUPS = ("split", "face", "window", "training", "augmentation")


class Recipe(BaseConfig):
    """Everything that determines a family's training, but the corpus and the seed."""

    DEFAULTS: ClassVar[dict[str, Any]] = {}
    # Prefixes of the dotted names of settings that cannot change this family's result.
    UNUSED_SETTINGS: ClassVar[tuple[str, ...]] = ("face.sequence_size", "training.run_length")

    split: SplitSettings = SplitSettings()
    face: FaceSettings = FaceSettings()
    training: TrainingSettings = TrainingSettings()
    augmentation: AugmentationSettings | None = None
    precision: Precision = "int8"

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, values: Any) -> Any:
        return (
            merge_settings(cls.get_defaults(values), values)
            if isinstance(values, Mapping)
            else values
        )

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the family's defaults, which may depend on a preset among the user's `values`."""
        return cls.DEFAULTS

    @classmethod
    def select_shared_settings(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return the values that this recipe inherits from the top-level `parameters`."""
        groups = {name: group for name, group in parameters.items() if isinstance(group, Mapping)}
        model = groups.pop("model", {})
        shared: dict[str, Any] = {
            name: groups[name]
            for name in SHARED_GROUPS
            if name in groups and name in cls.model_fields
        }
        if model.get("backbone") and "model" in cls.model_fields:
            shared["model"] = {"backbone": model["backbone"]}
        model_field = cls.model_fields.get("model")
        if model.get("weights") and model_field and isinstance(model_field.default, BodySettings):
            shared["model"] = shared.get("model", {}) | {"weights": model["weights"]}
        if model.get("precision"):
            shared["precision"] = model["precision"]
        return shared

    def uses_setting(self, name: str) -> bool:
        """Return whether the dotted `name`, relative to this recipe, can change its result."""
        return not name.startswith(self.UNUSED_SETTINGS)

    def build_config(self) -> ModelConfig:
        """Return the configuration that the model's card stores."""
        raise NotImplementedError

    def keeps_duplicates(self, splits: Splits) -> bool:
        """Return whether duplicate stills are kept, as in papers, and scored both ways."""
        return False

    @property
    def backbones(self) -> tuple[str, ...]:
        """The pretrained weights that training needs, as arguments of `locate_weights`."""
        return ()

    @property
    def svm_class_weight(self) -> str | None:
        """`training.class_weighting` as scikit-learn's `class_weight`."""
        return "balanced" if self.training.class_weighting else None

    @property
    def images_per_frame(self) -> int:
        """The number of crop-sized images that the store keeps for each frame."""
        return 1


class ClassRecipe(Recipe):
    """For mutually exclusive classes."""

    UNUSED_SETTINGS: ClassVar = (*Recipe.UNUSED_SETTINGS, "training.threshold")

    def keeps_duplicates(self, splits: Splits) -> bool:
        return splits.is_official
