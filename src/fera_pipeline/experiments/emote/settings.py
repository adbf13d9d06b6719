"""The settings of `train_emote`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fera_pipeline.core.settings import BaseConfig, WordList, merge_settings
from fera_pipeline.models.config import ModelConfig
from fera_pipeline.training.recipes import Recipe


class EmoteConfig(ModelConfig):
    family: Literal["emote"] = "emote"
    kernel: int = Field(5, ge=1, le=15)
    normalise_brightness: bool = True

    @property
    def title(self) -> str:
        return "Emote"


class SearchSettings(BaseConfig):
    """The number of trials, and the minimum and maximum of each sampled setting."""

    trials: int = Field(3, ge=1, le=1000)
    learning_rate: WordList[Annotated[float, Field(gt=0, le=1)]] = (1e-7, 1e-4)
    kernel: WordList[Annotated[int, Field(ge=1, le=15)]] = (3, 8)
    batch_size: WordList[Annotated[int, Field(ge=1, le=65_536)]] = (4, 128)

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name in ("learning_rate", "kernel", "batch_size"):
            if len(bounds := getattr(self, name)) != 2 or bounds[0] > bounds[1]:
                raise ValueError(f"{name} must be a minimum and a maximum, such as '3 8'.")
        return self


class EmoteRecipe(Recipe):
    DEFAULTS: ClassVar = {
        "face": {"size": 96},
        "precision": "float32",
        "training": {
            "epochs": 125,
            "learning_rate": 8.98e-5,
            "backbone_rate_factor": 1,
            "weight_decay": 0,
            "batch_size": 25,
            "class_weighting": False,
        },
    }
    POST: ClassVar = {
        "normalise_brightness": False,
        "training": {"monitor": "last", "patience": None, "threshold": 0.5},
    }

    protocol: Literal["by_subject", "post"] = "by_subject"
    kernel: int = Field(8, ge=1, le=15)
    normalise_brightness: bool = True
    neutral_dropped: float = Field(0.88, ge=0, le=1)
    search: SearchSettings = SearchSettings()

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return merge_settings(cls.DEFAULTS, cls.POST if values.get("protocol") == "post" else {})

    def build_config(self) -> EmoteConfig:
        return EmoteConfig(
            face=self.face, kernel=self.kernel, normalise_brightness=self.normalise_brightness
        )

    def get_searched_values(self) -> dict[str, Any]:
        training = self.training.model_dump(include={"learning_rate", "batch_size"})
        return training | {"kernel": self.kernel}

    def build_trial_recipe(self, values: Mapping[str, Any]) -> Self:
        """Return a trial's recipe. `search` is reset, so that it is no part of the cache key."""
        changes = dict(values)
        fields = {"kernel": changes.pop("kernel"), "search": SearchSettings()}
        training = self.training.model_copy(update=changes)
        return self.model_copy(update=fields | {"training": training})
