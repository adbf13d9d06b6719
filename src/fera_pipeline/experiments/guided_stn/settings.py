"""The settings of `compare_guided_stn`."""

from collections.abc import Collection
from typing import ClassVar, Literal, Self, get_args

from pydantic import Field, field_validator

from fera_pipeline.core.settings import WordList
from fera_pipeline.experiments.fer_studies.settings import STUDY_FACE, StudyRecipe
from fera_pipeline.labels.splits import Splits
from fera_pipeline.models.config import ModelConfig
from fera_pipeline.models.signature import InputName

StnModel = Literal[
    "cnn",
    "baseline",
    "binary_v1",
    "binary_v2",
    "binary_v3",
    "soft",
    "dilated",
    "saliency",
    "patches",
    "weighted",
]
V3_COMPONENTS = ("binary_v1", "saliency")


class StnConfig(ModelConfig):
    family: Literal["stn"] = "stn"
    model: StnModel

    @property
    def title(self) -> str:
        plain = {"cnn": "Simple CNN", "baseline": "Baseline STN"}
        return plain.get(self.model, f"STN, {self.model.replace('_', ' ')}")

    @property
    def input_names(self) -> tuple[InputName, ...]:
        if self.model in ("cnn", "baseline"):
            return ("rgb",)
        return ("saliency",) if self.model == "saliency" else ("guide",)


def add_v3_components(models: Collection[str]) -> tuple[str, ...]:
    """Return the networks among `models` and the components of `binary_v3`, in table order."""
    selected = {*models, *V3_COMPONENTS * ("binary_v3" in models)}
    return tuple(name for name in get_args(StnModel) if name in selected)


class StnRecipe(StudyRecipe):
    DEFAULTS: ClassVar = {
        "split": {"folds": 5, "stratified": True, "validation_share": 0.1},
        "face": STUDY_FACE,
        "training": {
            "epochs": 15,
            "learning_rate": 0.003,
            "backbone_rate_factor": 1,
            "kernel_rate": 0.01,
            "schedule": "one_cycle",
            "weight_decay": 0,
            "batch_size": 128,
            "monitor": "accuracy",
            "patience": 8,
        },
    }

    models: WordList[StnModel] = Field(get_args(StnModel), min_length=1)
    all_folds: Literal["best", "every", "none"] = "best"
    start_from: str | None = None

    @field_validator("models")
    @classmethod
    def _add_components(cls, models: tuple[str, ...]) -> tuple[str, ...]:
        return add_v3_components(models)

    @property
    def guided_models(self) -> list[str]:
        return [name for name in self.models if self.select_model(name).build_config().is_guided]

    @property
    def needs_landmarks(self) -> bool:
        return any(self.select_model(name).build_config().needs_landmarks for name in self.models)

    @property
    def images_per_frame(self) -> int:
        return 1 + bool(self.guided_models)

    def build_config(self) -> StnConfig:
        return StnConfig(face=self.face, model=self.models[0])

    def select_model(self, model: str) -> Self:
        return super().select_model(model).model_copy(update={"all_folds": "best"})

    def keeps_duplicates(self, splits: Splits) -> bool:
        return True
