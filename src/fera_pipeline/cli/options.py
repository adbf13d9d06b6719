"""Options that several commands share, and the listing of a corpus's exclusions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import click

from fera_pipeline.core.errors import InputError, replace_control_characters
from fera_pipeline.core.kinds import FaceMethod

if TYPE_CHECKING:
    from fera_pipeline.core.exclusions import Exclusion
    from fera_pipeline.corpora.builder import Purpose
    from fera_pipeline.corpora.corpus import Corpus
    from fera_pipeline.corpora.settings import CorpusSettings

MAX_LISTED_EXCLUSIONS = 10


aus_option = click.option("--aus", help='As in "AU04 AU12", or "standard". Default: all AUs.')
model_option = click.option(
    "--model",
    multiple=True,
    help="A model's directory or a bundled model's name; repeat it for several. Default: "
    "expression and action_units.",
)
face_option = click.option(
    "--face",
    type=click.Choice(get_args(FaceMethod), case_sensitive=False),
    help="How to find faces; none takes the whole frame. Default: as in training, else yunet.",
)
measures_option = click.option(
    "--measures/--no-measures",
    default=True,
    help="Whether to add head pose, gaze, blinks, one-sided smiles and quality. Default: yes.",
)
landmarks_option = click.option(
    "--landmarks", type=click.Choice([68, 478]), help="Add this many points, in pixels."
)


def _parse_main_face(
    context: click.Context, option: click.Parameter, text: str | None
) -> str | None:
    if text is None:
        return None
    from fera_pipeline.vision.main_face import parse_main_face

    try:
        return parse_main_face(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


main_face_option = click.option(
    "--main-face",
    callback=_parse_main_face,
    metavar="FACE",
    help="Which of several faces is the participant's: auto, largest, left, right or a face_id.",
)


def add_corpus_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the keyword arguments of `read_corpus_from_options`."""
    for option in (
        main_face_option,
        click.option("--params", help="Corpus settings as for Kedro: corpus.first_frame=1,..."),
        click.option("--format", help="The corpus's format. Default: found from its files."),
        click.argument("root"),
    ):
        command = option(command)
    return command


def read_corpus_from_options(
    purpose: Purpose, params: str | None = None, **overrides: str | None
) -> tuple[CorpusSettings, Corpus, list[str]]:
    """Return the settings, the corpus and the names of the chosen labels."""
    from fera_pipeline.core.settings import validate_config
    from fera_pipeline.corpora.detection import detect_format
    from fera_pipeline.corpora.registry import read_corpus
    from fera_pipeline.corpora.settings import CorpusSettings
    from fera_pipeline.labels.selection import select_statistics_labels

    values = parse_params(params or "") | {
        k: value for k, value in overrides.items() if value is not None
    }
    settings = validate_config(CorpusSettings, values)
    if "format" not in values:
        fit = detect_format(settings)
        settings = settings.model_copy(update={"format": fit.name})
        for example in fit.missing if purpose != "statistics" else ():
            click.echo(f"This is {fit.name}, but files such as {example} are missing.")
    corpus = read_corpus(settings, purpose)
    return settings, corpus, select_statistics_labels(corpus, settings.aus)


def parse_params(params: str) -> dict[str, Any]:
    """Return `corpus.a.b=1,corpus.c=2` as nested values."""
    values: dict[str, Any] = {}
    for pair in filter(None, params.split(",")):
        name, equals, value = pair.partition("=")
        *groups, key = name.strip().removeprefix("corpus.").split(".")
        group = values
        for part in groups:
            group = group.setdefault(part, {}) if isinstance(group, dict) else group
        if not equals or not isinstance(group, dict):
            raise InputError(f"--params: '{pair}' is not a setting. Write corpus.NAME=VALUE.")
        group[key] = value.strip()
    return values


def format_exclusions(exclusions: Sequence[Exclusion], list_all: bool = False) -> list[str]:
    """Return a line for each of the first exclusions."""
    listed = exclusions if list_all else exclusions[:MAX_LISTED_EXCLUSIONS]
    lines = [
        f"{location}: {reason}" + (f" (frames: {frame_count:,})" if frame_count else "")
        for location, reason, frame_count in listed
    ]
    if unlisted_count := len(exclusions) - len(listed):
        lines.append(f"... and {unlisted_count:,} more, which `fera check --all` lists.")
    return [replace_control_characters(line) for line in lines]
