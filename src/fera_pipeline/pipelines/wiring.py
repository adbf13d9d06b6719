"""Building pipelines from templates, whose datasets have generic names such as `crops`."""

from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from typing import Any

from kedro.pipeline import Node, Pipeline

from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.pipelines.prepare.nodes import configure_experiments

# The same for every experiment, so they get no prefix.
SHARED_DATASETS = {
    "videos_and_labels",
    "corpus",
    "label_statistics",
    "clean_corpus",
    "dropped_labels",
    "splits",
}


def create_node(function: Callable[..., Any], inputs: str, outputs: str, name: str = "") -> Node:
    """Return a node whose first input is the experiment. Dataset names are separated by spaces."""
    output_names = outputs.split() if " " in outputs else outputs
    return Node(function, ["design", *inputs.split()], output_names, name=name or function.__name__)


def get_dataset_prefix(pipeline_name: str) -> str:
    """Return `lstm_rgb` for `train_lstm_rgb`: the catalog's `{experiment}`."""
    return pipeline_name.partition("_")[2]


def prefix_datasets(template: Pipeline, prefix: str, namespace: str | None = None) -> Pipeline:
    """Return `template` with the datasets of one experiment, optionally in a Kedro namespace."""
    inputs, outputs = (
        {name: name if name in SHARED_DATASETS else f"{prefix}_{name}" for name in names}
        for names in (template.inputs(), template.all_outputs())
    )
    return Pipeline(template, inputs=inputs, outputs=outputs, namespace=namespace)


def create_configuration(
    name: str,
    experiment_type: type[BaseExperiment],
    prefixes: Sequence[str],
    recipe_names: Sequence[str] = ("train_cnn_rgb",),
) -> Pipeline:
    """Return the first node of pipeline `name`, which outputs `<prefix>_design` for each recipe."""
    function = partial(
        configure_experiments, name=name, experiment_type=experiment_type, recipe_names=recipe_names
    )
    update_wrapper(function, configure_experiments)
    outputs = [f"{prefix}_design" for prefix in prefixes]
    return Pipeline([Node(function, ["parameters", "store"], outputs, name="read_parameters")])
