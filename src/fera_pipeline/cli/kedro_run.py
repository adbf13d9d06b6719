"""Kedro's `run`, with options checked first, and bad input shown as a message, not a traceback."""

import copy
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import click
from kedro.config import MissingConfigException
from kedro.framework.cli.project import run as kedro_run
from kedro.io import DatasetError
from kedro.utils import find_kedro_project
from mlflow.exceptions import MlflowException
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from fera_pipeline.cli import escape_unencodable_output
from fera_pipeline.core.errors import InputError, format_error
from fera_pipeline.core.settings import merge_settings
from fera_pipeline.pipelines import tracking
from fera_pipeline.pipelines.configuration import Parameters
from fera_pipeline.pipelines.parameter_parsing import parse_assignments, parse_yaml
from fera_pipeline.pipelines.run_options import check_run_options
from fera_pipeline.pipelines.run_record import check_environment

OUT_OF_MEMORY_ADVICE = "Then halve training.batch_size, or set training.device=cpu."
INTERRUPTED_MESSAGE = "Interrupted. The same command resumes the run."
USER_ERRORS = (
    DatasetError,
    MissingConfigException,
    MlflowException,
    OmegaConfBaseException,
    YAMLError,
)


def _run_command(**options: Any) -> Any:
    escape_unencodable_output()
    try:
        with _exit_on_signals():
            return _run_pipelines(**options)
    except Exception as error:
        tracking.end_run("FAILED")
        if message := format_error(error, USER_ERRORS, OUT_OF_MEMORY_ADVICE):
            raise click.ClickException(message) from None
        raise
    except KeyboardInterrupt:
        tracking.end_run("KILLED")
        raise click.ClickException(INTERRUPTED_MESSAGE) from None
    except SystemExit:  # from our signal handler, or from Ray's, which replaces it
        tracking.end_run("KILLED")
        click.echo(INTERRUPTED_MESSAGE, err=True)
        raise


def _run_pipelines(
    pipeline: str | None, pipelines: list[str], assignments: Sequence[str], **options: Any
) -> dict[str, Any]:
    """Run each pipeline in a separate session, and so in a separate MLflow run."""
    if pipeline and pipelines:
        raise InputError("Give either --pipeline or --pipelines, not both.")
    names = list(dict.fromkeys(pipelines or (pipeline.split(",") if pipeline else [])))
    selections = [[name] for name in names] or [[]]
    for selection in selections:
        check_run_options(options | {"pipeline_names": selection})
    # Kedro warns about --async, as it does about --pipeline.
    runner_params = options["runner_params"] | ({"is_async": True} if options["is_async"] else {})
    if unknown_keys := sorted(runner_params.keys() - {"is_async"}):
        raise InputError(f"--runner-params takes only is_async, not {', '.join(unknown_keys)}.")
    if not options["conf_source"] and not (find_kedro_project(Path.cwd()) or Path("conf").is_dir()):
        raise InputError(f"{Path.cwd()} is not in a Kedro project. `fera init DIR` creates one.")
    options |= {
        "is_async": False,
        "runner_params": runner_params,
        "params": _parse_parameters(options["config"], assignments),
    }
    assert kedro_run.callback
    outputs: dict[str, Any] = {}
    for selection in selections:
        outputs |= kedro_run.callback(pipeline=None, pipelines=selection, **options)
    return outputs


def _parse_parameters(config_path: str | None, assignments: Sequence[str]) -> dict[str, Any]:
    """Return the `params` of the --config file, overridden by each --params in turn."""
    layers: list[Any] = list(assignments)
    if config_path:
        text = Path(config_path).read_text(encoding="utf-8")
        config = parse_yaml(text, dict[str, dict[str, Parameters]])
        layers.insert(0, config["run"].get("params") or {})
        check_environment(config)
    parsed = (
        parse_assignments(layer, Parameters) if isinstance(layer, str) else layer
        for layer in layers
    )
    return reduce(merge_settings, parsed, {})


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Raise `SystemExit` on SIGTERM and SIGHUP, unless they are ignored, as under nohup."""
    numbers = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, frame: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _load_config(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    """Kedro's callback sets the defaults from the file, but does not return its path."""
    assert _KEDRO_OPTIONS["config"].callback
    _KEDRO_OPTIONS["config"].callback(context, option, path)
    return path


_KEDRO_OPTIONS = {option.name: option for option in kedro_run.params}
_config_option = copy.copy(_KEDRO_OPTIONS["config"])
_config_option.callback = _load_config
run = copy.copy(kedro_run)
run.callback = _run_command
run.params = [option for option in kedro_run.params if option.name not in ("config", "params")]
run.params.append(_config_option)
run.params.append(
    click.Option(
        ["--params", "assignments"],
        multiple=True,
        metavar="KEY=VALUE,...",
        help="Settings that override conf/, such as training.epochs=5,corpus.root=study.",
    )
)
cli = click.Group("fera_pipeline", [run])
