"""`fera cache`: show and prune the store."""

from pathlib import Path

import click

from fera_pipeline.core.errors import InputError


@click.command()
@click.argument("data_dir", default="data", type=click.Path(path_type=Path))
@click.option(
    "--prune",
    "days",
    type=click.FloatRange(0),
    metavar="DAYS",
    help="Remove what no run has used for this many days; 0 removes all.",
)
def cache(data_dir: Path, days: float | None) -> None:
    """Show what the store in DATA_DIR holds. Models, reports and MLflow runs are never touched."""
    from rich.filesize import decimal

    from fera_pipeline.core.entry_kinds import ENTRY_KINDS
    from fera_pipeline.store.pruning import list_entries, prune_store

    root = data_dir / "store"
    if not root.is_dir():
        raise InputError(f"{data_dir} has no store. Give the data_dir of a run.")
    if days is not None:
        click.echo(f"Freed {decimal(prune_store(root, days))}.")
    entries = list(list_entries(root))
    for kind, (_, description) in ENTRY_KINDS.items():
        if sizes := [entry.size for entry in entries if entry.kind == kind]:
            click.echo(f"{decimal(sum(sizes)):>10}  {description} ({len(sizes):,})")
    click.echo(f"{decimal(sum(entry.size for entry in entries)):>10}  in all")
