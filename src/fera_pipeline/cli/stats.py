"""`fera stats`: label statistics of a corpus."""

import json

import click

from fera_pipeline.cli.options import (
    add_corpus_options,
    aus_option,
    format_exclusions,
    read_corpus_from_options,
)


@click.command()
@add_corpus_options
@aus_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def stats(as_json: bool, **options: str | None) -> None:
    """Count the subjects, frames and labels of the corpus in ROOT."""
    from fera_pipeline.labels.statistics import compute_label_statistics

    _, corpus, names = read_corpus_from_options("statistics", **options)
    summary = compute_label_statistics(corpus, names)
    for line in format_exclusions(corpus.exclusions):
        click.echo(line, err=True)
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    complete = summary["frames"] - summary["incomplete_frames"]
    click.echo(
        f"{corpus.title}: {summary['subjects']:,} subjects, "
        f"{summary['clips']:,} clips, {summary['frames']:,} labelled frames\n"
        f"Over the {complete:,} frames in which every label below is known:\n"
        f"  label cardinality (LC)    {summary['lc']:.4f}\n"
        f"  label density (LD)        {summary['ld']:.4f}\n"
        f"  distinct label sets (DL)  {summary['dl']:,}\n"
        f"  their proportion (PDL)    {summary['pdl']:.6f}\n"
    )
    width = max(map(len, summary["positives"]))
    for name, count in summary["positives"].items():
        click.echo(f"  {name:<{width}} {count:>10,} {count / max(complete, 1):>7.1%}")
