"""The `bundled` settings."""

from pydantic import Field, field_validator

from fera_pipeline.core.settings import BaseConfig, WordList
from fera_pipeline.experiments.au.settings import AuConfig, AuNetworkSettings
from fera_pipeline.experiments.expression.settings import ExpressionConfig
from fera_pipeline.models.config import AugmentationSettings, BodySettings
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FaceSettings


class BundledSettings(BaseConfig):
    """`docs/bundled-models.md` explains each setting."""

    fairface: str | None = None
    fer2013: str | None = None
    actors: str | None = None
    codes: str | None = None
    crop_size: int = Field(112, ge=48, le=512)
    teachers: WordList[str] = ()
    teacher_size: int = Field(168, ge=32, le=512)
    teacher_epochs: int = Field(8, ge=1, le=10_000)
    backbone: str = "mobilenetv3_large_100.ra_in1k"
    epochs: int = Field(5, ge=1, le=10_000)
    batch_size: int = Field(96, ge=2, le=65_536)

    @field_validator("teachers", mode="before")
    @classmethod
    def _read_null_as_empty(cls, names: object) -> object:
        return names or ()

    @property
    def face(self) -> FaceSettings:
        return FaceSettings(size=self.crop_size, framing="tight", alignment=3)

    @property
    def au_config(self) -> AuConfig:
        model = AuNetworkSettings(
            backbone=self.backbone,
            stride=32,
            regions=0,
            relations=False,
            temporal=False,
            hidden_units=256,
        )
        return AuConfig(face=self.face, model=model)

    @property
    def expression_config(self) -> ExpressionConfig:
        return ExpressionConfig(
            face=self.face, model=BodySettings(backbone=self.backbone, stride=32)
        )

    def get_teacher_training(self, name: str) -> TrainingSettings:
        # A transformer loses its pretrained features at the rate that suits a CNN.
        factor = 0.025 if name.startswith("vit") else 0.15
        return TrainingSettings(
            epochs=self.teacher_epochs,
            learning_rate=1e-3,
            backbone_rate_factor=factor,
            batch_size=128,
            **_SCHEDULE,
        )

    def get_student_training(self) -> TrainingSettings:
        return TrainingSettings(
            epochs=self.epochs,
            learning_rate=1e-3,
            backbone_rate_factor=1,
            kernel_rate=0.004,
            batch_size=self.batch_size,
            **_SCHEDULE,
        )


_SCHEDULE: dict = {
    "schedule": "one_cycle",
    "weight_decay": 0.05,
    "monitor": "last",
    "patience": None,
}
TEACHER_AUGMENTATION = AugmentationSettings(colour=0, cover=0.1, degrade=0.2)
STUDENT_AUGMENTATION = AugmentationSettings(
    rotation=15, zoom=0.18, shift=0.08, colour=0, light=0.3, cover=0.1, degrade=0.3
)
