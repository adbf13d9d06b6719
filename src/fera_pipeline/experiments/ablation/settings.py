"""The `ablation` settings."""

from typing import Any, Self

from pydantic import Field, TypeAdapter, field_validator, model_validator

from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.experiments.grid import check_grid_size
from fera_pipeline.experiments.registry import TRAINING_PIPELINES

# They determine the test frames, or the seeds of the replicas.
FIXED_GROUPS = ("corpus", "cleaning", "split", "seed")


class AblationSettings(BaseConfig):
    """`grid` is nested like the run parameters, with a list of values in place of each value."""

    pipeline: str = "train_lstm_rgb"
    replicas: int = Field(3, ge=1, le=100)
    grid: dict[str, Any] = Field(default_factory=dict)

    @field_validator("pipeline")
    @classmethod
    def _check_pipeline(cls, name: str) -> str:
        if name not in TRAINING_PIPELINES:
            raise ValueError(f"it is '{name}'. Choose from {', '.join(TRAINING_PIPELINES)}.")
        return name

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        check_grid_size(self.variables)
        for name, values in self.variables.items():
            if name.partition(".")[0] in FIXED_GROUPS:
                raise ValueError(
                    f"{name} must be the same throughout the grid, so that the test frames are. "
                    "For several seeds, set ablation.replicas."
                )
            if len(set(map(str, values))) < len(values):
                raise ValueError(f"the grid lists a value of {name} twice.")
        return self

    @property
    def variables(self) -> dict[str, list[Any]]:
        """The values of each varied setting, by dotted name. The word `null` is None."""
        parse_list = TypeAdapter(WordList[Any]).validate_python
        return {
            name: [None if value == "null" else value for value in parse_list(values)]
            for name, values in flatten_settings(self.grid).items()
            if values not in (None, {}, [])
        }
