"""The `fera` command, and the project's own `kedro run`."""

import io
import sys
from typing import Any


def escape_unencodable_output() -> None:
    """Redirected output has a legacy encoding on Windows, in which a file name may not fit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def __getattr__(name: str) -> Any:
    # Kedro looks here for `cli`. It is loaded on demand so that `fera` starts without Kedro.
    if name == "cli":
        from fera_pipeline.cli.kedro_run import cli

        return cli
    raise AttributeError(name)
