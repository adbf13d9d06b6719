"""`fera sample-segments`, `fera agreement` and `fera export-events`: working with coders."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from fera_pipeline.core.errors import replace_control_characters

_PATH = click.Path(path_type=Path)
_MAX_SHOWN_NOTICES = 10

_manifest_option = click.option("--manifest", type=_PATH, help="Participants and conditions.")
_scenes_option = click.option("--scenes", type=_PATH, help="The scenes within each video.")
_videos_option = click.option("--videos", type=_PATH, help="Where the videos are, if not recorded.")
_out_option = click.option("--out", type=_PATH, required=True, help="A new directory.")


def _print_notices(notices: Sequence[str]) -> None:
    for notice in notices[:_MAX_SHOWN_NOTICES]:
        click.echo(replace_control_characters(notice), err=True)
    if (hidden_count := len(notices) - _MAX_SHOWN_NOTICES) > 0:
        click.echo(f"... and {hidden_count:,} more notices.", err=True)


def _drop_unset(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


@click.command("sample-segments")
@click.argument("results", type=_PATH)
@_out_option
@click.option("--minutes", type=float, help="How much to draw in all.")
@click.option("--share", type=float, help="Instead of --minutes: a share of the time, up to 1.")
@click.option("--span-seconds", type=float, help="The length of a span. Default: 5.")
@click.option(
    "--purpose",
    type=click.Choice(["checking", "training"]),
    help="checking (default): random spans, blind. training: uncertain spans, prefilled.",
)
@click.option("--aus", help='The labels to code, as in "AU04 AU12". Default: all AUs.')
@click.option("--enrich", help="Rare labels; spans in which the model finds them are drawn more.")
@click.option("--overlap", type=float, help="The share of the spans that a second coder gets too.")
@_manifest_option
@_scenes_option
@_videos_option
@click.option("--exclude", type=_PATH, multiple=True, help="A checking sample not to train on.")
@click.option("--seed", type=int, help="Default: 0.")
def sample_segments(results: Path, out: Path, **options: Any) -> None:
    """Choose spans of the analysed videos in RESULTS for a coder, as ELAN files."""
    from fera_pipeline.studies.agreement import sample_files

    spans = sample_files.sample_segments(results, out, **_drop_unset(options))
    _print_notices(spans.attrs["notices"])
    click.echo(
        f"{len(spans):,} spans, {(spans['end'] - spans['start']).sum() / 60:.1f} minutes of "
        f"{spans['participant'].nunique():,} participants, in {spans['file'].nunique():,} ELAN "
        f"files in {out}.\nGive the coder only the .eaf files. In each, code the spans on the "
        "first tier, and change each span's text to 'done'."
    )


@click.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH)
@click.option("--aus", help='The labels, as in "AU04 AU12 happy". Default: all that both have.')
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--out", type=_PATH, help="A new directory for the page and the tables.")
@click.option("--tolerance", type=float, help="Seconds by which the two may differ. Default: 0.")
@click.option("--second-coder", type=_PATH, help="Another coding, to compare with the first.")
@click.option("--sample", type=_PATH, help="The sample that a coding in another tool follows.")
@_manifest_option
@_scenes_option
@click.option("--format-a", help="A corpus format, or results. Default: found from its files.")
@click.option("--format-b", help="The same for B.")
@click.option("--params", help="Corpus settings for the codings: corpus.gaps=absent,...")
@click.option("--seed", type=int, help="Of the resampling. Default: 0.")
def agreement(
    a: Path, b: Path, as_json: bool, out: Path | None, params: str | None, **options: Any
) -> None:
    """Compare A and B: each a coding, results of `fera analyze`, or OpenFace's output."""
    from fera_pipeline.cli.options import parse_params
    from fera_pipeline.core.atomic import check_new_directory
    from fera_pipeline.studies.agreement import page
    from fera_pipeline.studies.agreement.comparison import compute_agreement

    if out:
        check_new_directory(out)
    result = compute_agreement(a, b, corpus=parse_params(params or ""), **_drop_unset(options))
    if out:
        page.write_agreement(result, out)
    _print_notices(result.notices)
    if as_json:
        click.echo(json.dumps(result.to_dict(), indent=2))
        return
    lines = [f"Reference: {result.reference}. Compared: {result.compared}."]
    for name in ("frames", "tolerance", "events"):
        table = page.build_table(result, name)
        table = table.drop(columns=table.filter(regex="Both|only|Neither").columns)
        lines += ["", table.to_string(index=False)] if table.shape[1] > 1 else []
    lines += ["", *(page.describe_agreement(label, row) for label, row in result.labels.iterrows())]
    lines += ["", f"Page: {out / 'report.html'}" if out else "For all figures, add --out DIR."]
    click.echo(replace_control_characters("\n".join(lines)))


@click.command("export-events")
@click.argument("results", type=_PATH)
@click.option(
    "--format",
    "program",
    type=click.Choice(["boris", "observer", "datavyu"], case_sensitive=False),
    required=True,
)
@_out_option
@click.option("--aus", help='The labels, as in "AU04 AU12". Default: all.')
@_videos_option
def export_events(
    results: Path, program: str, out: Path, aus: str | None, videos: Path | None
) -> None:
    """Write the events in RESULTS for BORIS, The Observer or Datavyu."""
    from fera_pipeline.studies.agreement import event_files

    _print_notices(event_files.export_events(results, out, program, [aus or ""], videos))
    click.echo(f"Wrote the events to {out}.")
