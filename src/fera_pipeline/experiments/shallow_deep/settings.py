"""The settings of `compare_shallow_deep`."""

from typing import Annotated, ClassVar, Literal, get_args

from pydantic import Field

from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.experiments.deep_svm.settings import Kernel
from fera_pipeline.experiments.fer_studies.settings import STUDY_FACE, STUDY_SIZE, StudyRecipe
from fera_pipeline.models.config import (
    AugmentationSettings,
    ModelConfig,
)

ShallowDeepModel = Literal[
    "eigenfaces_svm", "eigenfaces_network", "gabor_svm", "gabor_network", "cnn", "hierarchy"
]


class ShallowDeepConfig(ModelConfig):
    family: Literal["shallow_deep"] = "shallow_deep"
    model: ShallowDeepModel

    @property
    def title(self) -> str:
        return {
            "eigenfaces_svm": "Eigenfaces, SVM",
            "eigenfaces_network": "Eigenfaces, shallow network",
            "gabor_svm": "Gabor, SVM",
            "gabor_network": "Gabor, shallow network",
            "cnn": "CNN",
            "hierarchy": "Two-stage CNNs",
        }[self.model]


class GaborSettings(BaseConfig):
    rounds: int = Field(1200, ge=1, le=20_000)
    candidates: int = Field(300, ge=1, le=200_000)


class GridSettings(BaseConfig):
    kernels: WordList[Kernel] = Field(("linear", "rbf"), min_length=1)
    c: WordList[Annotated[float, Field(gt=0)]] = Field(
        (0.3, 1, 3, 10), min_length=1, max_length=100
    )
    most_frames: int = Field(10_000, ge=20, le=30_000)


class ShallowDeepRecipe(StudyRecipe):
    DEFAULTS: ClassVar = {
        "split": {"validation_share": 0.05},
        "face": STUDY_FACE,
        "augmentation": {"rotation": 5, "zoom": 0.05, "colour": 0, "light": 0, "blur": 0},
        "training": {
            "epochs": 10,
            "learning_rate": 0.002,
            "backbone_rate_factor": 1,
            "kernel_rate": 0.02,
            "schedule": "one_cycle",
            "weight_decay": 0.05,
            "batch_size": 128,
            "class_weighting": False,
            "monitor": "last",
            "patience": None,
        },
    }

    models: WordList[ShallowDeepModel] = Field(get_args(ShallowDeepModel), min_length=1)
    most_frames: int = Field(30_000, ge=20, le=200_000)
    components: int = Field(65, ge=1, le=STUDY_SIZE**2)
    gabor: GaborSettings = GaborSettings()
    svm: GridSettings = GridSettings()
    augmentation: AugmentationSettings = AugmentationSettings()

    def build_config(self) -> ShallowDeepConfig:
        return ShallowDeepConfig(face=self.face, model=self.models[0])
