"""`fera compare`: a paper's table from several training runs."""

import re
from pathlib import Path

import click

from fera_pipeline.core.errors import InputError


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new directory.")
@click.option(
    "--name",
    "names",
    multiple=True,
    help="Repeat it for each method, or for each run, where equal names make a method.",
)
@click.option(
    "--data-dir",
    default="data",
    show_default=True,
    type=click.Path(path_type=Path),
    help="The data_dir whose mlflow.db holds the run ids.",
)
@click.option("--tracking-uri", help="The MLflow server that holds the run ids instead.")
def compare(
    runs: tuple[str, ...],
    out: Path,
    names: tuple[str, ...],
    data_dir: Path,
    tracking_uri: str | None,
) -> None:
    """Compare RUNS, given as report directories or MLflow run ids, with the first.

    Runs that differ only in their seed are one method. All must have the same test frames.
    """
    from fera_pipeline.core.atomic import check_new_directory, write_directory
    from fera_pipeline.evaluation.saved_runs import compare_saved_runs, read_saved_runs
    from fera_pipeline.evaluation.terminal import print_comparison, print_paths

    check_new_directory(out)
    saved_runs = []
    for source in runs:
        path = Path(source).expanduser()
        if path.exists():
            saved_runs += read_saved_runs(path.parent if path.is_file() else path, source)
        elif re.fullmatch(r"[0-9a-fA-F]{32}", source):
            from fera_pipeline.pipelines.connection import download_report

            with download_report(source.lower(), data_dir, tracking_uri) as directory:
                saved_runs += read_saved_runs(directory, source)
        else:
            raise InputError(f"{source} is no directory, and no MLflow run id of 32 characters.")
    report = compare_saved_runs(saved_runs, names)
    with write_directory(out.absolute()) as directory:
        report.write(directory)
    print_comparison(report)
    print_paths({"Report": out / "report.html", "Tables": out / "tables"})
