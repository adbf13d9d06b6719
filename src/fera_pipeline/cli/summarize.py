"""`fera summarize`: a study's tables, tests and figures, from stored results."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from fera_pipeline.core.errors import replace_control_characters

_FILE = click.Path(path_type=Path, exists=True, dir_okay=False)
_PATH = click.Path(path_type=Path, exists=True)
_SECONDS: dict[str, Any] = {"type": float, "metavar": "S"}
_MEASURES = ["mean", "present", "intensity", "events_per_minute", "mean_duration", "sd"]
_STUDY_OPTIONS: dict[str, dict[str, Any]] = {
    "scenes": {"type": _FILE, "help": "A table of name, start and end, to summarise by."},
    "manifest": {
        "type": _FILE,
        "help": "A table of video and participant, and optionally condition, start, end, offset, "
        "face_id, dyad and role.",
    },
    "baseline": {"metavar": "NAME", "help": "The scene or condition to subtract for each person."},
    "bin_seconds": _SECONDS | {"help": "The time course's bins.  [default: 1]"},
    "primary": {
        "multiple": True,
        "metavar": "LABELS",
        "help": "The primary outcomes, as in 'AU06 AU12'. The others are exploratory.",
    },
    "measure": {"type": click.Choice(_MEASURES, False), "help": "What is tested.  [default: mean]"},
    "min_coverage": {
        "type": float,
        "metavar": "SHARE",
        "help": "The usable share of time that a trial needs to be tested.  [default: 0.5]",
    },
    "exclusions": {
        "type": _PATH,
        "multiple": True,
        "help": "A table of video, start and end to leave out, as a video's page saves it.",
    },
    "speech": {"type": _PATH, "multiple": True, "help": "Such a table of spans of speech."},
    "exclude_speech": {"is_flag": True, "help": "Leave out the spans of speech."},
    "window_seconds": _SECONDS | {"help": "The window of dyads' synchrony.  [default: 30]"},
    "step_seconds": _SECONDS | {"help": "The step between those windows.  [default: 10]"},
    "max_lag_seconds": _SECONDS | {"help": "The largest lag between partners.  [default: 5]"},
    "coded": {
        "type": _PATH,
        "help": "A coded sample from fera sample-segments, to correct for the model's errors.",
    },
    "no_figures": {"is_flag": True, "help": "Skip the summary's figures, which take seconds."},
}


def study_options[Result](command: Callable[..., Result]) -> Callable[..., Result]:
    """Add the study's options. `command` gets them as `study_settings`, for `Study.read`."""

    @wraps(command)
    def group_options(**arguments: Any) -> Result:
        values = {name: arguments.pop(name) for name in _STUDY_OPTIONS}
        values["primary"] = " ".join(values["primary"])
        settings = {name: value for name, value in values.items() if value is not None}
        return command(study_settings={"scenes": None, "manifest": None} | settings, **arguments)

    for name, attributes in reversed(_STUDY_OPTIONS.items()):
        click.option(f"--{name.replace('_', '-')}", **attributes)(group_options)
    return group_options


@click.command()
@click.argument("results", type=_PATH)
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new directory.")
@study_options
@click.option("--shortest-event", **_SECONDS, help="Shorter events are dropped.  [default: 0.3]")
def summarize(
    results: Path, out: Path, study_settings: dict[str, Any], shortest_event: float | None
) -> None:
    """Write a study's tables, tests, figures and methods.

    RESULTS is the --out directory of fera analyze, or holds OpenFace's CSV files. No video is
    decoded.
    """
    from fera_pipeline.core.workers import print_warning
    from fera_pipeline.studies.summary import summarize_study

    if shortest_event is not None:
        study_settings["shortest_event"] = shortest_event
    summary = summarize_study(results, out=out, **study_settings)
    for notice in summary.notices:
        print_warning(notice)
    trials = summary.by_scene_wide
    click.echo(
        f"Videos: {len(summary.results):,}. Participants: {trials['participant'].nunique():,}. "
        f"Trials: {len(trials):,}."
    )
    click.echo(replace_control_characters(f"Report: {out / 'report.html'}"))
    for reason in summary.failures.values():
        click.echo(replace_control_characters(f"Error: {reason}"), err=True)
    if summary.failures:
        raise SystemExit(1)
