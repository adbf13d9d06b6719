"""`fera live` and `fera play`: a camera's scores, and the Happiness game."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fera_pipeline.cli.options import face_option, landmarks_option, measures_option, model_option
from fera_pipeline.core.errors import InputError

if TYPE_CHECKING:
    from fera_pipeline.apps.live import LiveSession
    from fera_pipeline.inference.estimator_set import EstimatorSet

source_option = click.option(
    "--source", default="0", help="A camera's number, or a video to play as one. Default: 0."
)


def _create_session(
    estimators: EstimatorSet, source: str, record_path: Path | None = None, all_frames: bool = False
) -> LiveSession:
    from fera_pipeline.apps.live import LiveSession
    from fera_pipeline.core.workers import print_warning

    for notice in estimators.notices:
        print_warning(notice)
    return LiveSession(estimators, source, record_path, all_frames)


def _print_timing(session: LiveSession) -> None:
    import numpy as np

    if session.latencies:
        median, tail = 1000 * np.percentile(session.latencies, [50, 95])
        click.echo(
            f"Scored {session.scored_count:,} of {session.captured_count:,} frames. From frame to "
            f"score: {median:.0f} ms, and {tail:.0f} ms at the 95th percentile."
        )


@click.command()
@model_option
@source_option
@click.option("--record", type=click.Path(path_type=Path), help="A new CSV file for the rows.")
@click.option("--no-window", is_flag=True, help="Only record, until Ctrl-C.")
@click.option("--all-frames", is_flag=True, help="Slow a file down rather than drop a frame.")
@measures_option
@landmarks_option
@face_option
def live(
    model: tuple[str, ...],
    source: str,
    record: Path | None,
    no_window: bool,
    all_frames: bool,
    measures: bool,
    landmarks: int | None,
    face: str | None,
) -> None:
    """Show a camera with each face's box and scores."""
    from fera_pipeline.core.atomic import check_new_file
    from fera_pipeline.inference.estimator_set import EstimatorSet
    from fera_pipeline.inference.estimators.landmarks import Landmarks

    if record:
        check_new_file(record)
    if no_window and not record:
        raise InputError("--no-window would show and keep nothing. Add --record FILE.")
    estimators = EstimatorSet(model, face, measures, [Landmarks(landmarks)] if landmarks else [])
    session = _create_session(estimators, source, record, all_frames)
    if no_window:
        with session, suppress(KeyboardInterrupt):
            while session.is_running:
                time.sleep(0.02)
    else:
        from fera_pipeline.apps import window

        with window.open_display(), session, suppress(KeyboardInterrupt):
            window.show_scores(session)
    _print_timing(session)


@click.command()
@model_option
@source_option
@face_option
def play(model: tuple[str, ...], source: str, face: str | None) -> None:
    """Play the Happiness game: dodge with the arrow keys, and smile to thin the debris."""
    from fera_pipeline.apps import window
    from fera_pipeline.inference.estimator_set import EstimatorSet

    session = _create_session(EstimatorSet(model, face, measures=False), source)
    if "happy" not in session.classes:
        raise InputError("The game needs a model of expressions with `happy`. Leave --model out.")
    with window.open_display(), session:
        score, rate = window.play_game(session)
    click.echo(f"Best score: {score:.1f}. The game ran at {rate:.1f} frames a second.")
    _print_timing(session)
