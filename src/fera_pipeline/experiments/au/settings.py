"""The settings of `train_au`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import merge_settings
from fera_pipeline.experiments.expression.settings import ExpressionConfig
from fera_pipeline.models.config import (
    AugmentationSettings,
    BodySettings,
    ModelConfig,
    ModelSettings,
    WindowSettings,
)
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.training.recipes import Recipe


class AuNetworkSettings(BodySettings):
    regions: int = Field(3, ge=0, le=6)
    relations: bool = True
    temporal: bool = True
    hidden_units: int = Field(128, ge=8, le=4096)


class AuConfig(ModelConfig):
    family: Literal["au"] = "au"
    model: AuNetworkSettings = AuNetworkSettings()

    @property
    def title(self) -> str:
        return "AU network"

    @property
    def is_temporal(self) -> bool:
        return self.model.temporal


class AuRecipe(Recipe):
    UNUSED_SETTINGS: ClassVar = ("face.sequence_size", "window.padding")
    DEFAULTS: ClassVar = {
        "face": {"size": 80, "framing": "tight"},
        "window": {"length": 5},
        "training": {
            "epochs": 6,
            "windows_per_epoch": 20_000,
            "learning_rate": 0.002,
            "backbone_rate_factor": 0.25,
            "schedule": "one_cycle",
            "weight_decay": 0.05,
            "batch_size": 32,
            "monitor": "last",
            "patience": None,
        },
    }
    ACCURATE: ClassVar = {
        "face": {"size": 224},
        "model": {"backbone": "convnext_tiny.fb_in22k_ft_in1k", "stride": 32, "colour": True},
        "precision": "float32",
        "training": {
            "epochs": 10,
            "windows_per_epoch": 100_000,
            "learning_rate": 0.001,
            "backbone_rate_factor": 0.1,
            "batch_size": 64,
        },
    }

    preset: Literal["fast", "accurate"] = "fast"
    start_from: str | None = None
    window: WindowSettings = WindowSettings()
    model: AuNetworkSettings = AuNetworkSettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    temporal_epochs: int = Field(4, ge=1, le=10_000)
    intensity: bool = True
    per_person_baseline: bool = False

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        defaults = merge_settings(
            cls.DEFAULTS, cls.ACCURATE if values.get("preset") == "accurate" else {}
        )
        if not values.get("start_from"):
            return defaults
        card = ModelDirectory.read(str(values["start_from"])).card
        if card.family == "au":
            inherited = card.parse_config(AuConfig).model_dump(
                exclude={"family": True, "face": {"method", "alignment"}}
            )
        elif card.family == "expression":
            inherited = {
                "model": card.parse_config(ExpressionConfig).model.model_dump(
                    exclude={"input_size"}
                )
            }
        else:
            raise InputError(
                f"au.start_from: {values['start_from']} is another kind of model "
                f"({card.signature.title}). Give one from train_au or train_expression."
            )
        return merge_settings(defaults, inherited | {"precision": card.precision})

    @classmethod
    def select_shared_settings(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Inherit `model.hidden_units` too, unless it has the default that a conf file lists."""
        inherited, model = super().select_shared_settings(parameters), parameters.get("model")
        units = model.get("hidden_units") if isinstance(model, Mapping) else None
        if units in (None, ModelSettings().hidden_units):
            return inherited
        return merge_settings(inherited, {"model": {"hidden_units": units}})

    def build_config(self) -> AuConfig:
        return AuConfig(face=self.face, window=self.window, model=self.model)

    @property
    def backbones(self) -> tuple[str, ...]:
        return () if self.start_from else (self.model.weights_source,)
