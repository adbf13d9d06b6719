"""The base of model configurations, and the settings that several families share."""

import re
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.import_paths import ImportPath
from fera_pipeline.core.pretrained import fetch_backbone_weights
from fera_pipeline.core.settings import BaseConfig
from fera_pipeline.models.signature import (
    GUIDE_INPUTS,
    MAX_WINDOW_LENGTH,
    Context,
    InputName,
    Signature,
)
from fera_pipeline.vision.settings import FaceSettings, FlowSettings

Family = Literal["cnn", "lstm", "i3d"]
Stream = Literal["rgb", "flow", "channels", "stacked"]
Precision = Literal["int8", "float32"]
ALL_STAGES = 9
BACKBONE_NAME = r"^\w+\.\w+$"  # timm's architecture, a dot, and the tag of its weights


def locate_weights(source: str) -> Path:
    """Return the file of `source`, a timm model's name or an absolute path."""
    if re.match(BACKBONE_NAME, source):
        return fetch_backbone_weights(source)
    if not Path(source).is_file():
        raise InputError(f"model.weights: {source} is not a file. Correct the path.")
    return Path(source)


class BackboneSettings(BaseConfig):
    """`weights` is a file that replaces the pretrained weights of `backbone`."""

    backbone: str = Field("resnet50.tv_in1k", pattern=BACKBONE_NAME)
    weights: str | None = None

    @property
    def weights_source(self) -> str:
        """The argument of `locate_weights`."""
        return str(Path(self.weights).expanduser().absolute()) if self.weights else self.backbone


class WindowSettings(BaseConfig):
    length: int = Field(15, ge=3, le=MAX_WINDOW_LENGTH)
    label_at: Literal["centre", "end"] = "centre"
    frame_rate: float | None = Field(None, ge=1, le=1000)
    padding: Literal["replicate", "black"] = "replicate"

    @model_validator(mode="after")
    def _check_centre_frame(self) -> Self:
        if self.label_at == "centre" and self.length % 2 == 0:
            raise ValueError(f"a length of {self.length} has no centre frame. Make it odd.")
        return self

    def split_context(self, frame_count: int) -> Context:
        """Split `frame_count` context frames into those before and after the labelled frame."""
        return (frame_count, 0) if self.label_at == "end" else (frame_count // 2, frame_count // 2)


class ModelSettings(BackboneSettings):
    head: ImportPath | None = None
    trainable_stages: int = Field(0, ge=0, le=ALL_STAGES)
    detail_grid: int = Field(3, ge=0, le=6)
    precision: Precision | None = None
    fusion: Literal["none", "channels", "stacked", "two_stream"] = "none"
    recurrence: Literal["motion", "lstm", "convlstm"] = "motion"
    feature_noise: float = Field(0.1, ge=0, le=10)
    view_experts: bool = False
    hidden_units: int = Field(256, ge=8, le=4096)
    dropout: float = Field(0.3, ge=0, lt=1)
    normalise: bool = True
    softmax_units: int = Field(0, ge=0, le=4096)


class BodySettings(BackboneSettings):
    """A pretrained backbone, cut where its map is `stride` times smaller than its input."""

    backbone: str = Field("resnet18.tv_in1k", pattern=BACKBONE_NAME)
    stride: Literal[8, 16, 32] = 16
    colour: bool = False
    input_size: int | None = Field(None, ge=32, le=512)


class AugmentationSettings(BaseConfig):
    """The largest of each random change. Zero turns it off."""

    mirror: bool = True
    rotation: float = Field(12, ge=0, le=180)
    zoom: float = Field(0.15, ge=0, le=1)
    shift: float = Field(0.06, ge=0, le=0.5)
    colour: float = Field(0.15, ge=0, le=1)
    light: float = Field(0.25, ge=0, le=1)
    blur: float = Field(0.7, ge=0, le=1)
    cover: float = Field(0, ge=0, le=1)
    degrade: float = Field(0, ge=0, le=1)


class ModelConfig(BaseConfig):
    """The settings of a model that training does not learn. A family adds `family` and its own.

    Only a temporal model uses the length of its `window`.
    """

    face: FaceSettings = FaceSettings()
    window: WindowSettings = WindowSettings()

    @property
    def title(self) -> str:
        raise NotImplementedError

    @property
    def is_temporal(self) -> bool:
        return False

    @property
    def input_names(self) -> tuple[InputName, ...]:
        return ("rgb",)

    @property
    def uses_flow(self) -> bool:
        return self.build_signature().uses_flow

    @property
    def is_guided(self) -> bool:
        """Whether it takes a guide image instead of the crop."""
        return bool(GUIDE_INPUTS.intersection(self.input_names))

    @property
    def needs_landmarks(self) -> bool:
        return self.build_signature().needs_landmarks

    @property
    def temporal_context(self) -> Context:
        """The timesteps that one output depends on."""
        return self.window.split_context(self.window.length - 1) if self.is_temporal else (0, 0)

    def build_signature(self) -> Signature:
        return Signature(
            title=self.title,
            inputs=self.input_names,
            face=self.face,
            is_temporal=self.is_temporal,
            head_context=self.temporal_context,
        )


class ThesisConfig(ModelConfig):
    """A CNN, LSTM or 3D CNN on frozen backbone stages, as in the thesis."""

    family: Family
    input: Stream
    flow: FlowSettings = FlowSettings()
    model: ModelSettings = ModelSettings()
    views: tuple[str, ...] = ()  # those of the experts, which training sets

    @property
    def streams(self) -> tuple[Stream, ...]:
        """The input of each backbone."""
        fusion = self.model.fusion
        if fusion == "two_stream":
            return ("rgb", "flow")
        return (self.input,) if fusion == "none" else (fusion,)

    @property
    def input_names(self) -> tuple[InputName, ...]:
        return self.streams

    @property
    def temporal_context(self) -> Context:
        # Each inflated layer adds two frames, so a 3D CNN leaves one of an even length unread.
        before, after = super().temporal_context
        return before - (self.family == "i3d") * ((before + after) % 2), after

    @property
    def is_temporal(self) -> bool:
        return self.family != "cnn"

    @property
    def pads_with_black(self) -> bool:
        return self.is_temporal and self.window.padding == "black"

    @property
    def trainable_stages(self) -> int:
        if self.model.fusion == "channels":
            return ALL_STAGES  # frozen first filters could only blend colour with flow
        # Kernels repeated over time can only average it; they must train to detect motion.
        return max(self.model.trainable_stages, int(self.family == "i3d"))

    @property
    def title(self) -> str:
        family = {"cnn": "CNN", "lstm": "LSTM", "i3d": "3D CNN"}[self.family]
        if self.family == "lstm" and self.model.recurrence == "convlstm":
            family = "ConvLSTM"
        if self.model.head:
            family = re.split("[.:]", self.model.head.path)[-1]
        if self.model.fusion != "none":
            return f"{family} on RGB and flow ({self.model.fusion.replace('_', ' ')})"
        return f"{family} on {'RGB' if self.input == 'rgb' else 'flow'}"

    def build_signature(self, feature_context: Context = (0, 0)) -> Signature:
        """`feature_context` is the part of the window that frozen 3D stages consume."""
        before, after = self.temporal_context
        changes = {
            "flow": self.flow,
            "feature_context": feature_context,
            "head_context": (before - feature_context[0], after - feature_context[1]),
            "pads_with_black": self.pads_with_black,
            "has_frozen_stages": True,
            "has_custom_head": self.model.head is not None,
        }
        return super().build_signature().model_copy(update=changes)
