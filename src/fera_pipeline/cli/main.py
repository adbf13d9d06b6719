"""The `fera` command. Each subcommand has a file, and imports what it needs when it runs."""

from typing import Any

import click

from fera_pipeline.cli import escape_unencodable_output
from fera_pipeline.cli.agreement import agreement, export_events, sample_segments
from fera_pipeline.cli.analyze import analyze
from fera_pipeline.cli.cache import cache
from fera_pipeline.cli.check import check
from fera_pipeline.cli.compare import compare
from fera_pipeline.cli.convert import convert
from fera_pipeline.cli.evaluate import evaluate
from fera_pipeline.cli.export import export
from fera_pipeline.cli.live import live, play
from fera_pipeline.cli.project import init, ui
from fera_pipeline.cli.stats import stats
from fera_pipeline.cli.summarize import summarize
from fera_pipeline.cli.viz import viz
from fera_pipeline.core.errors import format_error


class _ErrorReportingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        escape_unencodable_output()
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # as in `fera stats | head`, which click ends quietly
        except Exception as error:
            if message := format_error(
                error, (), "CUDA_VISIBLE_DEVICES='' makes this use the CPU."
            ):
                raise click.ClickException(message) from None
            raise


@click.group(cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fera_pipeline")
def main() -> None:
    """Score faces in video, and work with corpora and models of facial action units."""


for command in (
    agreement,
    analyze,
    cache,
    check,
    compare,
    convert,
    evaluate,
    export,
    export_events,
    init,
    live,
    play,
    sample_segments,
    stats,
    summarize,
    ui,
    viz,
):
    main.add_command(command)
