"""The `training` settings."""

from typing import Literal

from pydantic import Field, field_validator

from fera_pipeline.core.import_paths import ImportPath
from fera_pipeline.core.settings import BaseConfig


class TrainingSettings(BaseConfig):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    processes: int = Field(1, ge=1, le=64)
    epochs: int = Field(20, ge=1, le=10_000)
    learning_rate: float = Field(3e-4, gt=0, le=1)
    backbone_rate_factor: float = Field(0.3, ge=0)
    kernel_rate: float = Field(0, ge=0, le=1)
    schedule: Literal["constant", "one_cycle"] = "constant"
    weight_decay: float = Field(0.01, ge=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    batch_size: int = Field(64, ge=1, le=65_536)
    windows_per_epoch: int | None = Field(None, ge=1)
    run_length: int = Field(16, ge=1, le=1024)
    class_weighting: bool = True
    monitor: Literal["auc", "f1", "accuracy", "loss", "last"] = "auc"
    patience: int | None = Field(4, ge=1)
    slow_down_after: int | None = Field(None, ge=1)
    threshold: float | None = Field(None, gt=0, lt=1)
    mixed_precision: bool = True
    loss: ImportPath | None = None
    optimizer: ImportPath | None = None

    @field_validator("loss", "optimizer")
    @classmethod
    def _check_import(cls, value: ImportPath | None) -> ImportPath | None:
        if value:  # fail before any long work
            value.load_target()
        return value

    def hash_sources(self) -> list[str]:
        """Return the hash of the source of `loss` and `optimizer`, where they are set."""
        return [value.hash_source() for value in (self.loss, self.optimizer) if value]
