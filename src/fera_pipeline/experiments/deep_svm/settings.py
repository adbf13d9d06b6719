"""The settings of `train_deep_svm`."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from fera_pipeline.core.kinds import FaceMethod
from fera_pipeline.core.settings import BaseConfig, WordList, merge_settings
from fera_pipeline.models.config import BACKBONE_NAME, ModelConfig, Precision
from fera_pipeline.training.recipes import ClassRecipe
from fera_pipeline.vision.settings import FaceSettings

ALEXNET = "alexnet"
Kernel = Literal["linear", "rbf", "polynomial"]
Strategy = Literal["one_against_one", "one_against_all"]


class FeatureSettings(BaseConfig):
    """A frozen network, and the layers, from 1, whose outputs are tried as features."""

    backbone: str = Field("resnet18.tv_in1k", pattern=f"^{ALEXNET}$|{BACKBONE_NAME}")
    weights: str | None = None
    layers: WordList[Annotated[int, Field(ge=1)]] = Field((4, 5), min_length=1)
    input_size: int = Field(112, ge=32, le=512)


class SvmConfig(ModelConfig):
    family: Literal["svm"] = "svm"
    backbone: str
    cropping: str
    layer: int
    strategy: Strategy
    kernel: Kernel
    c: float

    @property
    def title(self) -> str:
        return f"SVM on {self.backbone}"

    def get_swept_values(self) -> dict[str, Any]:
        """Return the values that a sweep varies."""
        return self.model_dump(include={"cropping", "layer", "strategy", "kernel", "c"})


class SvmRecipe(ClassRecipe):
    DEFAULTS: ClassVar = {"face": {"framing": "tight"}}

    precision: Precision = "float32"
    model: FeatureSettings = FeatureSettings()
    croppings: WordList[FaceMethod] = Field(("viola_jones", "none"), min_length=1)
    strategies: WordList[Strategy] = Field(("one_against_one", "one_against_all"), min_length=1)
    kernels: WordList[Kernel] = Field(("linear", "rbf", "polynomial"), min_length=1)
    c: WordList[Annotated[float, Field(gt=0)]] = Field(
        (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10), min_length=1, max_length=100
    )
    most_frames: int = Field(3000, ge=20, le=20_000)

    @classmethod
    def get_defaults(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        model = values.get("model")
        if isinstance(model, Mapping) and model.get("backbone") == ALEXNET:
            return merge_settings(
                cls.DEFAULTS, {"face": {"size": 224}, "model": {"layers": (5, 6)}}
            )
        return cls.DEFAULTS

    @classmethod
    def select_shared_settings(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return super().select_shared_settings(parameters) | {"precision": "float32"}

    def uses_setting(self, name: str) -> bool:
        if name.startswith("training."):
            return name in ("training.device", "training.class_weighting")
        return name not in ("precision", "face.method") and super().uses_setting(name)

    @property
    def classifier_types(self) -> list[tuple[Strategy, Kernel]]:
        """Each strategy and kernel. As in the paper, one-against-all is linear if possible."""
        linear_kernels = ["linear"] if "linear" in self.kernels else self.kernels
        return [
            (strategy, kernel)
            for strategy in dict.fromkeys(self.strategies)
            for kernel in dict.fromkeys(self.kernels)
            if strategy == "one_against_one" or kernel in linear_kernels
        ]

    @property
    def images_per_frame(self) -> int:
        return len(self.croppings)

    def get_face_settings(self, cropping: str) -> FaceSettings:
        return self.face.model_copy(update={"method": cropping})

    def build_svm_config(
        self, cropping: str, layer: int, strategy: Strategy, kernel: Kernel, c: float
    ) -> SvmConfig:
        return SvmConfig(
            face=self.get_face_settings(cropping),
            backbone=self.model.backbone,
            cropping=cropping,
            layer=layer,
            strategy=strategy,
            kernel=kernel,
            c=c,
        )

    def build_config(self) -> SvmConfig:
        """Return the configuration of the sweep's first setting."""
        return self.build_svm_config(
            self.croppings[0], self.model.layers[0], *self.classifier_types[0], self.c[0]
        )

    @property
    def backbones(self) -> tuple[str, ...]:
        return () if self.model.backbone == ALEXNET else (self.model.backbone,)
