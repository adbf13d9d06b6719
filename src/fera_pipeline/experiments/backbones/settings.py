"""The `selection` settings."""

from typing import Annotated

from pydantic import Field

from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.models.config import BACKBONE_NAME


class SelectionSettings(BaseConfig):
    backbones: WordList[Annotated[str, Field(pattern=BACKBONE_NAME)]] = Field(
        ("resnet50.tv_in1k",), min_length=1
    )
    most_frames: int = Field(10_000, ge=100)
