"""The `face` and `flow` settings."""

from typing import Literal

from pydantic import Field

from fera_pipeline.core.kinds import FaceMethod
from fera_pipeline.core.settings import BaseConfig


class FaceSettings(BaseConfig):
    method: FaceMethod | None = None
    size: int = Field(112, ge=48, le=512)
    sequence_size: int | None = Field(None, ge=48, le=512)
    framing: Literal["usual", "tight"] = "usual"
    # How boxes are smoothed in video: 1 in vision/deadband.py, 2 in vision/smoothing.py.
    # 3 is 2, except that the mesh, where it runs, predicts the boxes between detections.
    alignment: int = Field(2, ge=1, le=3)

    @property
    def crop_bytes(self) -> int:
        return 3 * self.size**2


class FlowSettings(BaseConfig):
    preset: Literal["fast", "faithful"] = "fast"
    scale: Literal["fixed", "per_frame"] = "fixed"
    full_speed: float = Field(0.4, gt=0)
    remove_head_motion: bool = True
