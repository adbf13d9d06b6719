"""The settings of `train_expression`."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from fera_pipeline.core.settings import WordList
from fera_pipeline.models.config import (
    AugmentationSettings,
    BodySettings,
    ModelConfig,
)
from fera_pipeline.training.recipes import ClassRecipe


class ExpressionConfig(ModelConfig):
    family: Literal["expression"] = "expression"
    model: BodySettings = BodySettings()

    @property
    def title(self) -> str:
        return "Expression network"


class ExpressionRecipe(ClassRecipe):
    DEFAULTS: ClassVar = {
        "split": {"validation_share": 0.03},
        "face": {"size": 48, "framing": "tight"},
        "model": {"input_size": 64},
        "augmentation": {"cover": 0.2},
        "training": {
            "epochs": 26,
            "learning_rate": 0.002,
            "backbone_rate_factor": 1,
            "kernel_rate": 0.007,
            "schedule": "one_cycle",
            "weight_decay": 0.05,
            "batch_size": 128,
            "class_weighting": False,
            "monitor": "last",
            "patience": None,
        },
    }

    model: BodySettings = BodySettings()
    augmentation: AugmentationSettings = AugmentationSettings()
    early_sizes: WordList[Annotated[int, Field(ge=32, le=512)]] = (48,)
    label_smoothing: float = Field(0.1, ge=0, lt=1)

    def build_config(self) -> ExpressionConfig:
        return ExpressionConfig(face=self.face, model=self.model)

    @property
    def backbones(self) -> tuple[str, ...]:
        return (self.model.weights_source,)
