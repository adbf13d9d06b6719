"""What running a model needs, whatever its family."""

from typing import Annotated, Literal

from pydantic import Field

from fera_pipeline.core.settings import BaseConfig
from fera_pipeline.vision.settings import FaceSettings, FlowSettings

InputName = Literal["rgb", "flow", "channels", "stacked", "guide", "saliency"]
FLOW_INPUTS = {"flow", "channels", "stacked"}
GUIDE_INPUTS = {"guide", "saliency"}
MAX_WINDOW_LENGTH = 301
TimestepCount = Annotated[int, Field(ge=0, lt=MAX_WINDOW_LENGTH)]
Context = tuple[TimestepCount, TimestepCount]
"""The timesteps that are read before and after the one that is computed."""


class Signature(BaseConfig):
    """Part of the card.

    Attributes:
        inputs: the images of a frame, each of which has a graph; see `models.inputs`.
        face: the crop.
        is_temporal: whether video is resampled to the card's `frame_rate` and read in windows.
        feature_context: of feature extraction, which only 3D stages have.
        head_context: of the head, in rows of features.
        pads_with_black: whether black frames extend a tracklet, instead of its end frames.
        has_frozen_stages: whether features come from stages that training did not change.
        has_custom_head: whether PyTorch would need a user's code to rebuild it.
    """

    title: str
    inputs: tuple[InputName, ...] = Field(("rgb",), min_length=1, max_length=4)
    face: FaceSettings = FaceSettings()
    flow: FlowSettings = FlowSettings()
    is_temporal: bool = False
    feature_context: Context = (0, 0)
    head_context: Context = (0, 0)
    pads_with_black: bool = False
    has_frozen_stages: bool = False
    has_custom_head: bool = False

    @property
    def supports_gpu(self) -> bool:
        return self.has_frozen_stages and not self.has_custom_head

    @property
    def temporal_context(self) -> Context:
        """The timesteps that one output depends on."""
        features, head = self.feature_context, self.head_context
        return features[0] + head[0], features[1] + head[1]

    @property
    def uses_flow(self) -> bool:
        return bool(FLOW_INPUTS.intersection(self.inputs))

    @property
    def needs_landmarks(self) -> bool:
        return "guide" in self.inputs

    @property
    def reads_other_frames(self) -> bool:
        return self.is_temporal or self.uses_flow

    def get_input_shape(self, name: InputName) -> tuple[int, int, int]:
        """Return the (height, width, channels) of one uint8 image."""
        size = self.face.size
        return size * (2 if name == "stacked" else 1), size, 6 if name == "channels" else 3
