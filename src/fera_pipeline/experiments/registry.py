"""The model families. A new one is a directory in this package, and a line here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.experiments.deep_svm.settings import SvmRecipe
from fera_pipeline.experiments.emote.settings import EmoteRecipe
from fera_pipeline.experiments.expression.settings import ExpressionRecipe
from fera_pipeline.experiments.guided_stn.settings import StnRecipe
from fera_pipeline.experiments.shallow_deep.settings import ShallowDeepRecipe
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.models.inputs import FrozenFeatures
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.recipes import Recipe

if TYPE_CHECKING:
    from fera_pipeline.experiments.experiment import Experiment
    from fera_pipeline.training.trainer import Trainer


class ModelFamily(NamedTuple):
    """A kind of model. Its key in `MODEL_FAMILIES` is also the name of its parameter group.

    Classes are given as `module:class` within this package, and imported when they are needed.

    Attributes:
        experiment: the steps of its pipelines.
        pipelines: their names, by default `train_<key>`.
        network_builder: from a card to its untrained `FaceNetwork`, for `Model.to_torch`.
    """

    recipe: type[Recipe]
    trainer: str
    experiment: str = "experiment:Experiment"
    pipelines: tuple[str, ...] = ()
    network_builder: str | None = None


_THESIS = ThesisRecipe, "temporal.training:ThesisTrainer", "temporal.experiment:ThesisExperiment"
MODEL_FAMILIES = {
    "cnn": ModelFamily(*_THESIS, ("train_cnn_rgb", "train_cnn_flow")),
    "lstm": ModelFamily(*_THESIS, ("train_lstm_rgb", "train_lstm_flow")),
    "i3d": ModelFamily(*_THESIS, ("train_i3d_rgb", "train_i3d_flow")),
    "au": ModelFamily(
        AuRecipe,
        "au.training:AuTrainer",
        "au.experiment:AuExperiment",
        network_builder="au.network:build_saved_network",
    ),
    "emote": ModelFamily(
        EmoteRecipe,
        "emote.training:EmoteTrainer",
        "emote.experiment:EmoteExperiment",
        network_builder="emote.network:build_saved_network",
    ),
    "expression": ModelFamily(
        ExpressionRecipe,
        "expression.training:ExpressionTrainer",
        "experiment:ClassExperiment",
        network_builder="expression.network:build_saved_network",
    ),
    "svm": ModelFamily(
        SvmRecipe,
        "deep_svm.training:SvmTrainer",
        "deep_svm.experiment:SvmExperiment",
        ("train_deep_svm",),
    ),
    "stn": ModelFamily(
        StnRecipe,
        "guided_stn.training:StnTrainer",
        "guided_stn.experiment:StnExperiment",
        ("compare_guided_stn",),
        network_builder="guided_stn.network:build_saved_network",
    ),
    "shallow_deep": ModelFamily(
        ShallowDeepRecipe,
        "shallow_deep.training:ShallowDeepTrainer",
        "shallow_deep.experiment:ShallowDeepExperiment",
        ("compare_shallow_deep",),
    ),
}
# The family of each training pipeline.
TRAINING_PIPELINES = {
    pipeline: name
    for name, family in MODEL_FAMILIES.items()
    for pipeline in family.pipelines or [f"train_{name}"]
}


def get_experiment_class(pipeline: str) -> type[Experiment]:
    family = MODEL_FAMILIES[TRAINING_PIPELINES[pipeline]]
    return resolve_name(f"{__package__}.{family.experiment}")


def get_trainer_class(family: str) -> type[Trainer]:
    return resolve_name(f"{__package__}.{MODEL_FAMILIES[family].trainer}")


def create_trainer(
    recipe: Recipe,
    volumes: Volumes,
    crops: StoredClips,
    store: Store,
    features: FrozenFeatures | None = None,
) -> Trainer:
    """Return the trainer of the recipe's family, which extracts any `features` that it lacks."""
    family = dict(recipe.build_config())["family"]  # each subclass declares it
    return get_trainer_class(family)(recipe, volumes, crops, store, features)
