"""`fera analyze`: score videos, images and directories."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fera_pipeline.cli.options import (
    face_option,
    landmarks_option,
    main_face_option,
    measures_option,
    model_option,
)
from fera_pipeline.cli.summarize import study_options
from fera_pipeline.core.errors import InputError, replace_control_characters

if TYPE_CHECKING:
    from fera_pipeline.inference.batch import Outcome

MAX_LISTED_COUNT = 50


def _reject_nan(
    context: click.Context, option: click.Parameter, value: float | None
) -> float | None:
    if value is not None and math.isnan(value):
        raise click.BadParameter("nan is not a number.")
    return value


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--out", required=True, type=click.Path(path_type=Path), help="The output directory.")
@model_option
@click.option("--format", type=click.Choice(["csv", "parquet"], False), default="csv")
@click.option("--openface", is_flag=True, help="Write OpenFace's columns, units and numbering.")
@click.option("--every", type=click.IntRange(1), default=1, metavar="N", help="Every Nth frame.")
@click.option("--overlay", is_flag=True, help="Also write each video with its results drawn in.")
@study_options
@click.option(
    "--shortest-event",
    type=click.FloatRange(0),
    callback=_reject_nan,
    metavar="SECONDS",
    help="Events shorter than this are dropped.",
)
@measures_option
@landmarks_option
@face_option
@main_face_option
@click.option(
    "--frame-rate",
    type=click.FloatRange(0.001, 10_000),
    callback=_reject_nan,
    metavar="FPS",
    help="Frames per second of raw streams, such as .h264, that state none.",
)
@click.option("--batch-size", type=click.IntRange(1, 1024), default=32, help="Changes no score.")
@click.option("--cluster", metavar="ADDRESS", help="Share the files among a Ray cluster's nodes.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results, but no edited file.")
def analyze(
    paths: tuple[str, ...],
    out: Path,
    model: tuple[str, ...],
    study_settings: dict[str, Any],
    cluster: str | None,
    measures: bool,
    landmarks: int | None,
    **options: Any,
) -> None:
    """Score every face in videos, images, or directories of them.

    By default, the bundled models give action units and expressions. Run the command again to go
    on after an interruption, or to add another model's columns.
    """
    from fera_pipeline.core.atomic import check_writable
    from fera_pipeline.core.cluster import Cluster
    from fera_pipeline.core.settings import validate_config
    from fera_pipeline.core.workers import print_warning
    from fera_pipeline.inference import batch
    from fera_pipeline.inference.estimator_set import EstimatorSet
    from fera_pipeline.inference.estimators.base import FaceEstimator
    from fera_pipeline.inference.estimators.landmarks import Landmarks, OpenFaceGeometry
    from fera_pipeline.inference.planning import Options
    from fera_pipeline.inference.sources import scan_sources
    from fera_pipeline.results.openface import list_empty_columns
    from fera_pipeline.studies.design import Study

    cluster_config = validate_config(Cluster, {"address": cluster})
    check_writable(out)
    scan = scan_sources(paths)
    if options["shortest_event"] is not None:
        study_settings["shortest_event"] = options["shortest_event"]
    study = Study.read(sources=scan.sources, **study_settings)
    requested: list[FaceEstimator] = [Landmarks(landmarks)] if landmarks else []
    if options["openface"]:
        if landmarks == 478:
            raise InputError("--openface writes OpenFace's 68 landmarks. Omit --landmarks 478.")
        requested = [OpenFaceGeometry(), Landmarks(68)]
    estimators = EstimatorSet(model, options["face"], measures, requested)
    if options["openface"] and (names := list_empty_columns(estimators.layout.columns)):
        estimators.notices.append(f"No model gives {', '.join(names)}, so their cells are empty.")
    for notice in (*scan.notices, *study.notices, *estimators.notices):
        print_warning(notice)
    assignments = {
        source: (recording.participant, recording.main_face)
        for source in scan.sources
        if (recording := study.get_listed_recording(source))
    }
    run = batch.Run(out, estimators, Options(**options), assignments)
    outcome, summary_path = batch.analyze_sources(run, scan, cluster_config), None
    if study.is_requested:
        from fera_pipeline.studies.summary import write_study_summary

        try:
            summary_path, notices, failures = write_study_summary(
                out,
                study,
                outcome.results,
                [*scan.notices, *batch.describe_results(outcome.results, estimators)],
            )
            outcome.notices += notices
            outcome.failures |= failures
        except (InputError, OSError) as error:
            outcome.failures["The summary"] = batch.describe_error(error, out / "scenes")
    index_path = batch.write_index(run, outcome, [*scan.notices, *study.notices])
    _print_outcome(outcome, {"Report": index_path, "Scenes": summary_path})


def _print_outcome(outcome: Outcome, pages: dict[str, Path | None]) -> None:
    from fera_pipeline.core.workers import print_warning

    for notice in outcome.notices[:MAX_LISTED_COUNT]:
        print_warning(notice)
    if len(outcome.notices) > MAX_LISTED_COUNT:
        print_warning(
            f"There are {len(outcome.notices) - MAX_LISTED_COUNT} more notices, in the reports."
        )
    failure_count = len(outcome.failures)
    click.echo(
        f"Analysed: {outcome.written_count}. Done before: {outcome.unchanged_count}. "
        f"Failed: {failure_count}."
    )
    for name, path in pages.items():
        if path:
            click.echo(replace_control_characters(f"{name}: {path}"))
    for message in list(outcome.failures.values())[:MAX_LISTED_COUNT]:
        click.echo(replace_control_characters(f"Error: {message}"), err=True)
    if failure_count > MAX_LISTED_COUNT:
        click.echo(f"And {failure_count - MAX_LISTED_COUNT} more; the report lists all.", err=True)
    if failure_count:
        raise SystemExit(1)
