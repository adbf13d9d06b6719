"""`fera export`: write a model as ONNX."""

from pathlib import Path

import click


@click.command()
@click.argument("model")
@click.option("--out", type=click.Path(path_type=Path), help="A new directory. Default: NAME-onnx.")
@click.option(
    "--check-on",
    type=click.Path(path_type=Path, exists=True, dir_okay=False),
    help="A video to compare the scores on. Default: drawn faces.",
)
def export(model: str, out: Path | None, check_on: Path | None) -> None:
    """Write the model directory or bundled model MODEL as ONNX, in float32 and in int8."""
    from fera_pipeline.inference.export import export_model

    out = out or Path(f"{Path(model).resolve().name}-onnx")
    description = export_model(model, out, check_on)
    for name, file in description["files"].items():
        click.echo(
            f"{out / name}: {file['bytes'] / 1e6:.1f} MB. On {description['checked_on']}, its "
            f"probabilities are within {file['largest_difference']:.4f} of the original's, and "
            f"{file['mean_difference']:.4f} on average."
        )
    click.echo(f"{out / 'export.json'} describes the inputs and outputs.")
