"""What every experiment has: validated parameters, a store, and a tracker to report to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from fera_pipeline.core.cache import Store
from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import print_warning
from fera_pipeline.experiments.parameters import RECIPE_GROUPS, Parameters
from fera_pipeline.experiments.registry import TRAINING_PIPELINES
from fera_pipeline.experiments.tracker import Tracker
from fera_pipeline.models.config import locate_weights

_RUN_GROUPS = ("pipeline", "data_dir", "upload_face_images", "cluster")
# Scripts pass these to every pipeline, and a network without a backbone cannot be mistaken for one.
_SHARED_MODEL_SETTINGS = ("model.backbone", "model.precision")


@dataclass(frozen=True)
class BaseExperiment[RecipeType]:
    """The steps of a pipeline, as methods that depend on neither Kedro nor MLflow.

    Attributes:
        pipeline: the training pipeline whose recipe applies.
        replica: from 1. It is added to the seed of training.
        user_parameters: the nested values from which `parameters` was validated, without defaults.
    """

    # The top-level parameter groups that it reads, apart from those that its recipe inherits.
    PARAMETER_GROUPS: ClassVar[tuple[str, ...]] = ("seed", "corpus", "cleaning")

    parameters: Parameters
    store: Store
    pipeline: str = "train_cnn_rgb"
    tracker: Tracker = field(default_factory=Tracker)
    replica: int = 1
    user_parameters: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def recipe(self) -> RecipeType:
        return self.parameters.get_recipe(self.pipeline)  # type: ignore[return-value]

    @property
    def recipe_group(self) -> str | None:
        """The parameter group of the recipe. The thesis's experiments have none."""
        family = TRAINING_PIPELINES[self.pipeline]
        return family if family in RECIPE_GROUPS else None

    @property
    def backbones(self) -> Sequence[str]:
        return ()

    def fetch_weights(self) -> None:
        """Download the pretrained weights, so that a failure precedes any long work."""
        for name in self.backbones:
            locate_weights(name)

    def uses_parameter(self, name: str, value: Any) -> bool:
        """Return whether setting the dotted `name` to `value` can change the result."""
        return name.partition(".")[0] in self.PARAMETER_GROUPS

    def list_parameters(self) -> dict[str, Any]:
        """Return the values that determine the result, by names that `--params` accepts."""
        groups = self.parameters.model_dump(mode="json", include=set(self.PARAMETER_GROUPS))
        return flatten_settings(groups)


def check_parameters(
    pipeline: str, experiments: Sequence[BaseExperiment], overrides: Mapping[str, Any]
) -> None:
    """Raise `InputError` for a `model` setting that a recipe lacks; warn of other unused overrides.

    Args:
        overrides: the nested values of `--params`.
    """
    parameters, group = experiments[0].parameters, experiments[0].recipe_group
    if parameters.pipeline not in (None, pipeline):
        raise InputError(
            f"The parameter `pipeline` is {parameters.pipeline}, but this is {pipeline}. Run with "
            f"--pipeline={parameters.pipeline}, or remove the parameter."
        )
    values = flatten_settings(overrides)
    if group:  # a conf file lists the defaults of `model`, so only a changed value is the user's
        changed = parameters.model_dump(include={"model"}, exclude_defaults=True)
        values = flatten_settings(changed) | values
    unused = [
        name
        for name, value in values.items()
        if name.partition(".")[0] not in _RUN_GROUPS
        and not any(experiment.uses_parameter(name, value) for experiment in experiments)
    ]
    for name in unused if group else ():
        if name.startswith("model.") and name not in _SHARED_MODEL_SETTINGS:
            raise InputError(
                f"{name} has no effect on this pipeline's network. Remove it. The pipeline's "
                f"settings are under `{group}` in conf/base/parameters_recipes.yml."
            )
    if unused:
        print_warning(f"This pipeline does not use {', '.join(unused)}.")
