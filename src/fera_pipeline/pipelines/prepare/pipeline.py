"""The templates that precede training, and the pipelines that stop there."""

from kedro.pipeline import Pipeline

from fera_pipeline.experiments.preparation import DataPreparation, FlowPreparation
from fera_pipeline.pipelines.prepare import nodes
from fera_pipeline.pipelines.wiring import create_configuration, create_node

READING = Pipeline(
    [
        create_node(nodes.read_corpus, "videos_and_labels", "corpus"),
        create_node(nodes.compute_label_statistics, "corpus", "label_statistics"),
    ]
)
LABELS = READING + Pipeline(
    [
        create_node(nodes.clean_labels, "corpus", "clean_corpus dropped_labels"),
        create_node(nodes.split_by_subject, "clean_corpus", "splits"),
    ]
)
# Decoding waits for the split, so that too few subjects are refused before this long step.
CROPS = Pipeline([create_node(nodes.decode_video_and_crop_faces, "clean_corpus splits", "crops")])
FLOW = Pipeline([create_node(nodes.compute_optical_flow, "crops", "flow")])


def create_pipelines() -> dict[str, Pipeline]:
    report = create_node(nodes.write_label_report, "corpus label_statistics", "label_stats_report")
    templates = {
        "prepare": (DataPreparation, LABELS + CROPS),
        "label_stats": (DataPreparation, READING + Pipeline([report])),
        "optical_flow": (FlowPreparation, LABELS + CROPS + FLOW),
    }
    return {
        name: create_configuration(name, experiment_type, [name])
        + Pipeline(template, inputs={"design": f"{name}_design"})
        for name, (experiment_type, template) in templates.items()
    }
