"""The pipelines that `kedro run --pipeline=NAME` accepts."""

from kedro.pipeline import Node, Pipeline

from fera_pipeline import pipeline_registry

from .nodes import rank_subjects


def register_pipelines() -> dict[str, Pipeline]:
    inputs = ["lstm_rgb_report", "params:error_analysis"]
    node = Node(rank_subjects, inputs, "subject_errors", name="rank_subjects")
    return pipeline_registry.register_pipelines() | {"analyze_errors": Pipeline([node])}
