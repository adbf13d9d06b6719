"""The pipeline that rebuilds the bundled models."""

from kedro.pipeline import Pipeline

from fera_pipeline.experiments.bundled.experiment import BundledExperiment
from fera_pipeline.pipelines.bundled import nodes
from fera_pipeline.pipelines.wiring import create_configuration, create_node, prefix_datasets


def create_pipeline() -> Pipeline:
    template = Pipeline(
        [
            create_node(nodes.crop_faces, "", "faces"),
            create_node(nodes.train_teachers, "faces", "targets"),
            create_node(nodes.train_student, "faces targets", "model report"),
        ]
    )
    configuration = create_configuration("train_bundled", BundledExperiment, ["bundled"])
    return configuration + prefix_datasets(template, "bundled")
