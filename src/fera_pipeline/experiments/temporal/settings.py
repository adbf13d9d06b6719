"""The settings of the thesis's six experiments, E1 to E6."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import BaseConfig, WordList, validate_config
from fera_pipeline.experiments.grid import check_grid_size
from fera_pipeline.models.config import (
    Family,
    ModelSettings,
    Stream,
    ThesisConfig,
    WindowSettings,
)
from fera_pipeline.training.recipes import SHARED_GROUPS, Recipe
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FlowSettings

EXPERIMENT_CODES = {
    "train_cnn_rgb": "E1",
    "train_cnn_flow": "E2",
    "train_lstm_rgb": "E3",
    "train_lstm_flow": "E4",
    "train_i3d_rgb": "E5",
    "train_i3d_flow": "E6",
}
FIXED_SETTINGS = {
    "training.device",
    "training.processes",
    "training.monitor",
    "window.frame_rate",
    "model.fusion",
}
# The groups that a grid may vary, with values that accept any valid single change.
_GRID_GROUPS = {
    "training": TrainingSettings(),
    "model": ModelSettings(),
    "window": WindowSettings(label_at="end"),
}
SEQUENCE_SETTINGS = (
    "window.length",
    "window.label_at",
    "window.padding",
    "face.sequence_size",
    "training.run_length",
)
_EARLY_STOPPING_SETTINGS = {"monitor", "patience", "slow_down_after"}
_ONE_CYCLE = {
    "epochs": 12,
    "learning_rate": 5e-4,
    "schedule": "one_cycle",
    "monitor": "last",
    "patience": None,
}


class ThesisRecipe(Recipe):
    """Has no parameter group: all its settings are the top-level ones."""

    UNUSED_SETTINGS: ClassVar = ("precision",)  # `model.precision` applies

    family: Family = "lstm"
    input: Stream = "rgb"
    flow: FlowSettings = FlowSettings()
    window: WindowSettings = WindowSettings()
    model: ModelSettings = ModelSettings()

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Frozen stages train for one cycle, unless the user asks for a choice of epoch.

        Early stopping on a few validation subjects often keeps an undertrained epoch.
        """
        training = dict(values.get("training") or {})
        if values.get("family") == "i3d" or training.keys() & _EARLY_STOPPING_SETTINGS:
            return {}
        return {"training": _ONE_CYCLE}

    @classmethod
    def select_shared_settings(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        names = (*SHARED_GROUPS, "flow", "model")
        return {name: parameters[name] for name in names if name in parameters}

    def uses_setting(self, name: str) -> bool:
        unused = (
            *("flow.",) * (self.input == "rgb" and self.model.fusion == "none"),
            *("model.softmax_units",) * (self.family == "lstm"),
            *("model.recurrence",) * (self.family != "lstm"),
            *SEQUENCE_SETTINGS * (self.family == "cnn"),
        )
        return not name.startswith(unused) and super().uses_setting(name)

    def build_config(self) -> ThesisConfig:
        face, model = self.face, self.model
        if self.family != "cnn" and face.sequence_size:
            face = face.model_copy(update={"size": face.sequence_size})
        if self.family == "i3d" and "resnet" not in model.backbone:
            raise InputError(f"Only a ResNet can be inflated; model.backbone is {model.backbone}.")
        if self.augmentation and not model.precision:  # the head then trains on float32 features
            model = model.model_copy(update={"precision": "float32"})
        return ThesisConfig(
            family=self.family,
            input=self.input,
            face=face,
            flow=self.flow,
            window=self.window,
            model=model,
        )

    @property
    def backbones(self) -> tuple[str, ...]:
        return (self.model.weights_source,)


class Grid(BaseConfig):
    """Values to try, by group and setting. Every combination is tried."""

    training: dict[str, WordList[Any] | None] = Field(default_factory=dict)
    model: dict[str, WordList[Any] | None] = Field(default_factory=dict)
    window: dict[str, WordList[Any] | None] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        check_grid_size(self.variables)
        if fixed := FIXED_SETTINGS & set(self.variables):
            raise ValueError(f"{min(fixed)} must be the same in every run. Remove it.")
        for name, values in self.variables.items():
            group, _, key = name.partition(".")
            for value in values:
                validate_config(type(_GRID_GROUPS[group]), dict(_GRID_GROUPS[group]) | {key: value})
        return self

    @property
    def variables(self) -> dict[str, tuple[Any, ...]]:
        """The values of each varied setting, by dotted name."""
        return {
            f"{group}.{key}": values
            for group, variables in self
            for key, values in variables.items()
            if values
        }


ExperimentCode = Annotated[
    Literal["E1", "E2", "E3", "E4", "E5", "E6"], BeforeValidator(lambda code: str(code).upper())
]


class CompareSettings(BaseConfig):
    experiments: WordList[ExperimentCode] = Field(
        ("E1", "E2", "E3", "E4", "E5", "E6"), min_length=1
    )
    replicas: int = Field(5, ge=1, le=100)
    grid: Grid = Grid()

    @model_validator(mode="after")
    def _check_reference(self) -> Self:
        if "E1" not in self.experiments:
            raise ValueError("every model is compared with E1. Add it to compare.experiments.")
        return self
