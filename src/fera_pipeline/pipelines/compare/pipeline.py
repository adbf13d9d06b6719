"""The pipelines that compare the thesis's experiments, backbones, and settings."""

from kedro.pipeline import Pipeline

from fera_pipeline.experiments.ablation.experiment import Ablation
from fera_pipeline.experiments.backbones.experiment import BackboneSelection
from fera_pipeline.experiments.temporal.search import ComparedExperiment
from fera_pipeline.experiments.temporal.settings import EXPERIMENT_CODES
from fera_pipeline.pipelines.compare import nodes
from fera_pipeline.pipelines.prepare.pipeline import LABELS
from fera_pipeline.pipelines.train.nodes import train_model
from fera_pipeline.pipelines.train.pipeline import create_input_template
from fera_pipeline.pipelines.wiring import (
    create_configuration,
    create_node,
    get_dataset_prefix,
    prefix_datasets,
)


def create_temporal_comparison() -> Pipeline:
    """Each of E1 to E6 is a namespace, which kedro-viz can collapse into one box.

    Their datasets differ from the training pipelines', or kedro-viz would merge the nodes.
    """
    prefixes = {
        name: f"{code}_{get_dataset_prefix(name)}" for name, code in EXPERIMENT_CODES.items()
    }
    search = create_node(train_model, "training_data", "trials", "train_grid_and_replicas")
    inputs = " ".join(["training_data", *(f"{prefix}_trials" for prefix in prefixes.values())])
    report = create_node(nodes.evaluate_and_compare, inputs, "compare_temporal_report")
    reference = {name: f"E1_cnn_rgb_{name}" for name in ("design", "training_data")}
    pipeline = Pipeline(LABELS + Pipeline([report]), inputs=reference)
    for name, prefix in prefixes.items():
        template = create_input_template(name, ComparedExperiment) + Pipeline([search])
        pipeline += prefix_datasets(template, prefix, namespace=prefix)
    return pipeline + create_configuration(
        "compare_temporal", ComparedExperiment, list(prefixes.values()), list(prefixes)
    )


def create_backbone_selection() -> Pipeline:
    name = "select_backbone"
    ranking = create_node(train_model, "training_data", "ranking", "rank_backbones")
    report = create_node(nodes.write_ranking_report, "training_data ranking", "report")
    template = LABELS + create_input_template(name, BackboneSelection) + Pipeline([ranking, report])
    pipeline = Pipeline(
        prefix_datasets(template, "backbone"), outputs={"backbone_report": f"{name}_report"}
    )
    return create_configuration(name, BackboneSelection, ["backbone"]) + pipeline


def create_settings_comparison() -> Pipeline:
    name = "compare_settings"
    node = create_node(nodes.train_and_compare_settings, "videos_and_labels", "report")
    return create_configuration(name, Ablation, [name]) + prefix_datasets(Pipeline([node]), name)
