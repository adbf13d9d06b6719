"""`fera check`: detect a directory's format, audit it, and draw a contact sheet."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from fera_pipeline.cli.options import (
    add_corpus_options,
    aus_option,
    format_exclusions,
    read_corpus_from_options,
)
from fera_pipeline.core.errors import InputError

if TYPE_CHECKING:
    from fera_pipeline.corpora.corpus import Corpus
    from fera_pipeline.vision.settings import FaceSettings


@click.command()
@add_corpus_options
@aus_option
@click.option(
    "--sheet",
    type=click.Path(dir_okay=False, path_type=Path),
    default="contact-sheet.png",
    show_default=True,
    help="Where to write the contact sheet, as PNG.",
)
@click.option("--face", help="How to find faces. Default: the format's own way.")
@click.option("--all", "list_all", is_flag=True, help="List every finding, not the first ten.")
def check(sheet: Path, face: str | None, list_all: bool, **options: str | None) -> None:
    """Audit the corpus in ROOT. Exits with 1 if data is excluded or leaks across splits."""
    from fera_pipeline.core.settings import validate_config
    from fera_pipeline.corpora.audit import UNUSED_INPUT_TITLE, audit_corpus
    from fera_pipeline.vision.settings import FaceSettings

    if sheet.suffix.lower() != ".png":
        raise InputError(f"{sheet}: the contact sheet is a PNG. End its name with .png.")
    face_settings = validate_config(FaceSettings, {"method": face})
    settings, corpus, names = read_corpus_from_options("audit", **options)
    click.echo(
        f"Format {settings.format}. {corpus.title}: {corpus.clips['subject'].nunique():,} "
        f"subjects, {len(corpus.clips):,} clips, {len(corpus.labels):,} labelled frames."
    )
    report = audit_corpus(corpus, names, face_settings)
    for title, exclusions in (report.faults | report.notes).items():
        colour = "red" if title in report.faults else None
        click.secho(f"\n{title}: {len(exclusions):,}", fg=colour, bold=True)
        for line in format_exclusions(exclusions, list_all):
            click.echo(f"  {line}")
    if not report.faults:
        click.echo(
            f"\nWhat was read is consistent. Check the list '{UNUSED_INPUT_TITLE}'."
            if UNUSED_INPUT_TITLE in report.notes
            else "\nNo faults found."
        )
    _write_sheet(corpus, names, face_settings, sheet)
    if report.faults:
        raise SystemExit(1)


def _write_sheet(corpus: Corpus, names: list[str], face: FaceSettings, path: Path) -> None:
    from PIL import Image, PngImagePlugin

    from fera_pipeline.corpora.contact_sheet import draw_contact_sheet

    # Any other image may be the user's, so only one with this text chunk is replaced.
    if path.is_file() and b"tEXtSoftware\0fera check" not in path.read_bytes():
        click.echo(f"\nNo contact sheet: {path} exists. Move it, or choose another --sheet.")
        return
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Software", "fera check")
    try:
        image = draw_contact_sheet(corpus, names, face)
    except InputError as error:
        raise InputError(f"No contact sheet: {error} Or pass --face viola_jones.") from None
    if image is None:
        click.echo("\nNo contact sheet, since no clip can be decoded.")
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path, pnginfo=metadata)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Choose another --sheet.") from None
    click.echo(f"\nContact sheet: {path}")
