"""The project's pipelines, by the names that users type."""

from kedro.pipeline import Pipeline

from fera_pipeline.pipelines.bundled import pipeline as bundled
from fera_pipeline.pipelines.compare import pipeline as compare
from fera_pipeline.pipelines.prepare import pipeline as prepare
from fera_pipeline.pipelines.train import pipeline as train


def register_pipelines() -> dict[str, Pipeline]:
    training = train.create_pipelines()
    return {
        "__default__": training["train_lstm_rgb"],
        **prepare.create_pipelines(),
        **training,
        "train_bundled": bundled.create_pipeline(),
        "compare_temporal": compare.create_temporal_comparison(),
        "compare_settings": compare.create_settings_comparison(),
        "select_backbone": compare.create_backbone_selection(),
    }
