"""`fera convert`: copies of videos that a browser can play."""

from pathlib import Path

import click

from fera_pipeline.core.errors import InputError, replace_control_characters


@click.command()
@click.argument("results", type=click.Path(path_type=Path, exists=True))
@click.option("--all", "convert_all", is_flag=True, help="Also convert what seems playable.")
def convert(results: Path, convert_all: bool) -> None:
    """Write a copy of each video that browsers cannot play, for its page.

    RESULTS is a directory of results, or one file of rows. Each copy is NAME.playable.mp4 beside
    the rows, with the video's sound and frame times. An existing copy is kept.
    """
    from fera_pipeline.core.atomic import write_file
    from fera_pipeline.inference.encoding import write_playable_copy
    from fera_pipeline.results.player import PLAYABLE_SUFFIX, find_video, is_playable
    from fera_pipeline.results.reader import scan_results

    written_count = failure_count = 0
    for result in scan_results(results).results:
        path = result.files.get_path(PLAYABLE_SUFFIX)
        if result.is_still or path.exists(follow_symlinks=False):
            continue
        try:
            if not (video := find_video(result)).is_file():
                raise InputError(
                    f"{video}: there is no such video. Put it there, or beside {result.path}."
                )
            if convert_all or not is_playable(video):
                with write_file(path) as partial_path:
                    write_playable_copy(video, partial_path, result.record.made_from.frame_rate)
                click.echo(replace_control_characters(str(path)))
                written_count += 1
        except InputError as error:
            click.echo(replace_control_characters(f"Error: {error}"), err=True)
            failure_count += 1
    click.echo(f"Converted: {written_count}. Failed: {failure_count}.")
    if failure_count:
        raise SystemExit(1)
