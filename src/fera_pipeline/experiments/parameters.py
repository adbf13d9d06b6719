"""The schema of all run parameters, with a group for each registered model family."""

import secrets
from datetime import datetime
from typing import Any

from pydantic import Field, create_model, model_validator

from fera_pipeline.core.cluster import Cluster
from fera_pipeline.core.settings import BaseConfig, merge_settings
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.experiments.ablation.settings import AblationSettings
from fera_pipeline.experiments.backbones.settings import SelectionSettings
from fera_pipeline.experiments.bundled.settings import BundledSettings
from fera_pipeline.experiments.registry import MODEL_FAMILIES, TRAINING_PIPELINES
from fera_pipeline.experiments.temporal.settings import CompareSettings, ThesisRecipe
from fera_pipeline.labels.cleaning import CleaningSettings
from fera_pipeline.labels.splits import SplitSettings
from fera_pipeline.models.config import AugmentationSettings, ModelSettings, WindowSettings
from fera_pipeline.training.recipes import Recipe
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.vision.settings import FaceSettings, FlowSettings

RECIPE_GROUPS = {
    name: family.recipe
    for name, family in MODEL_FAMILIES.items()
    if family.recipe is not ThesisRecipe
}
_FIELDS: dict[str, Any] = {name: (recipe, recipe()) for name, recipe in RECIPE_GROUPS.items()}
_RecipeGroups: Any = create_model("RecipeGroups", __base__=BaseConfig, **_FIELDS)


class Parameters(_RecipeGroups):
    """`pipeline`, if set, is the only pipeline that accepts these parameters."""

    pipeline: str | None = None
    data_dir: str = Field("data", min_length=1)
    seed: int = Field(0, ge=0, lt=2**31)
    upload_face_images: bool = False
    worst_errors: int = Field(0, ge=0, le=100)
    cluster: Cluster = Cluster()
    corpus: CorpusSettings = CorpusSettings()
    cleaning: CleaningSettings = CleaningSettings()
    split: SplitSettings = SplitSettings()
    face: FaceSettings = FaceSettings()
    flow: FlowSettings = FlowSettings()
    window: WindowSettings = WindowSettings()
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    augmentation: AugmentationSettings | None = None
    compare: CompareSettings = CompareSettings()
    selection: SelectionSettings = SelectionSettings()
    ablation: AblationSettings = AblationSettings()
    bundled: BundledSettings = BundledSettings()

    @model_validator(mode="before")
    @classmethod
    def _share_with_recipes(cls, values: Any) -> Any:
        return values | {
            name: merge_settings(recipe.select_shared_settings(values), values.get(name) or {})
            for name, recipe in RECIPE_GROUPS.items()
            if isinstance(values.get(name) or {}, dict)
        }

    def get_recipe(self, pipeline: str) -> Recipe:
        """Return the settings of the training pipeline named `pipeline`."""
        family = TRAINING_PIPELINES[pipeline]
        if family in RECIPE_GROUPS:
            return getattr(self, family)
        shared = ThesisRecipe.select_shared_settings(dict(self))
        return ThesisRecipe(**shared | {"family": family, "input": pipeline.rpartition("_")[2]})


def create_run_name() -> str:
    """Return a unique name that sorts by time."""
    return f"{datetime.now():%Y-%m-%d_%H%M%S}_{secrets.token_hex(2)}"
