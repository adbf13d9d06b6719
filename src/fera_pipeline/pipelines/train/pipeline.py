"""The training pipeline of each registered model family."""

from kedro.pipeline import Pipeline

from fera_pipeline.experiments.experiment import Experiment
from fera_pipeline.experiments.registry import TRAINING_PIPELINES, get_experiment_class
from fera_pipeline.pipelines.prepare.pipeline import CROPS, FLOW, LABELS
from fera_pipeline.pipelines.train import nodes
from fera_pipeline.pipelines.wiring import (
    create_configuration,
    create_node,
    get_dataset_prefix,
    prefix_datasets,
)

TRAINING = Pipeline(
    [
        create_node(nodes.train_model, "training_data", "history"),
        create_node(nodes.evaluate_model, "training_data history", "scores"),
        create_node(nodes.package_model, "training_data history scores", "model"),
        create_node(nodes.write_report, "training_data history scores", "report"),
    ]
)


def create_input_template(name: str, experiment_type: type[Experiment]) -> Pipeline:
    """Return the nodes from clean labels to volumes that the training pipeline `name` needs."""
    template, inputs = CROPS, ""
    if name.endswith("_flow"):
        template, inputs = template + FLOW, "flow"
    if step := experiment_type.DERIVED_INPUTS:
        node_name, output = step
        node = create_node(nodes.derive_inputs, f"clean_corpus crops {inputs}", output, node_name)
        template, inputs = template + Pipeline([node]), output
    inputs = f"clean_corpus splits crops {inputs}"
    volumes = create_node(nodes.build_sequence_volumes, inputs, "volumes training_data")
    return template + Pipeline([volumes])


def create_pipelines() -> dict[str, Pipeline]:
    pipelines = {}
    for name in TRAINING_PIPELINES:
        experiment_type, prefix = get_experiment_class(name), get_dataset_prefix(name)
        template = LABELS + create_input_template(name, experiment_type) + TRAINING
        configuration = create_configuration(name, experiment_type, [prefix], [name])
        pipelines[name] = configuration + prefix_datasets(template, prefix)
    return pipelines
