"""Copying a run's model directory and report to MLflow."""

from dataclasses import replace
from pathlib import Path

from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.pipelines import tracking
from fera_pipeline.pipelines.pyfunc_model import write_flavor_files
from fera_pipeline.reporting.report import Block, Report

WITHHELD_IMAGE = (
    "An image that may show faces was not uploaded (upload_face_images is false). "
    "It is in the report under data_dir."
)


def log_model(directory: Path) -> None:
    """Log `directory` as a model that `mlflow.pyfunc.load_model` and `register_model` accept."""
    tracking.log_directory(directory, "model")
    if (weights_path := directory / "weights.safetensors").is_file():
        tracking.log_tags({"weights_sha256": hash_file(weights_path)})
    tracking.log_generated_directory(
        lambda output_directory: write_flavor_files(directory / "model.json", output_directory),
        "model",
    )


def log_report(report: Report, directory: Path) -> None:
    """Log `report`, saved in `directory`, without images of faces unless the run allows them."""
    tracking.log_description(report.summary, report.notices)
    if tracking.allows_face_images() or not any(map(_has_raster_image, report.blocks)):
        return tracking.log_directory(directory, "report")
    placeholder = Block("paragraph", WITHHELD_IMAGE)
    blocks = [placeholder if _has_raster_image(block) else block for block in report.blocks]
    return tracking.log_generated_directory(replace(report, blocks=blocks).write, "report")


def _has_raster_image(part: Block) -> bool:
    """Any raster image counts as a face, so that a new figure is withheld without being marked."""
    return bool(part.jpegs) or b"<image" in part.svg
