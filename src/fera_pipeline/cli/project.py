"""`fera init` and `fera ui`: a project directory for the installed package, and its MLflow runs."""

import keyword
import os
import re
import shutil
import sys
from importlib.metadata import packages_distributions, version
from pathlib import Path

import click

from fera_pipeline.core.default_conf import DEFAULT_CONF
from fera_pipeline.core.errors import InputError, quote_argument

PACKAGE_TEMPLATE = Path(__file__).parents[1] / "package_template"
FILES = {
    "pyproject.toml": """[tool.kedro]
package_name = "{package}"
project_name = "{package}"
kedro_init_version = "{kedro}"
source_dir = "{source}"
""",
    ".telemetry": "consent: false\n",
    ".gitignore": "/data/\n/conf/local/credentials*\n/.viz/\n__pycache__/\n",
    "conf/local/parameters.yml": "# Your own settings. They override those in conf/base.\n",
}


@click.command()
@click.argument("directory", type=click.Path(path_type=Path, file_okay=False))
@click.option("--package", is_flag=True, help="Add a Python package for your own models and nodes.")
def init(directory: Path, package: bool) -> None:
    """Make DIRECTORY a Kedro project for `kedro run`. It may already hold your videos."""
    package_name = _derive_package_name(directory) if package else "fera_pipeline"
    copies = {DEFAULT_CONF: "conf"}
    if package:
        copies |= {
            PACKAGE_TEMPLATE / "conf": "conf/base",
            PACKAGE_TEMPLATE / "package": f"src/{package_name}",
        }
    for name in (*copies.values(), *FILES):
        if (directory / name).exists():
            raise InputError(f"{directory / name} exists, and is never overwritten. Use another.")
    ignore = shutil.ignore_patterns("local", "__pycache__")
    for source, name in copies.items():
        shutil.copytree(
            source, directory / name, False, ignore, shutil.copyfile, dirs_exist_ok=True
        )
    (directory / "conf/local").mkdir()
    values = {
        "kedro": version("kedro"),
        "package": package_name,
        "source": "src" if package else ".",
    }
    for name, text in FILES.items():
        (directory / name).write_text(text.format(**values))
    click.echo(f"Next: cd {quote_argument(str(directory))} && kedro run --pipeline=train_lstm_rgb")
    if package:
        click.echo(f"To use your loss, add --params training.loss={package_name}.losses.FocalLoss")


def _derive_package_name(directory: Path) -> str:
    """Return the directory's name as an identifier that hides no installed module."""
    name = "_".join(re.findall(r"[a-z0-9]+", directory.resolve().name.lower()))
    is_free = name.isidentifier() and not keyword.iskeyword(name)
    is_free = is_free and name not in {*sys.stdlib_module_names, *packages_distributions()}
    return name if is_free else f"project_{name}".rstrip("_")


@click.command()
@click.argument("data_dir", default="data", type=click.Path(path_type=Path))
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def ui(data_dir: Path, port: int) -> None:
    """Serve the MLflow runs in DATA_DIR, to this machine only."""
    import subprocess

    from fera_pipeline.pipelines import database
    from fera_pipeline.pipelines.runs_view import save_runs_view

    data_dir = data_dir.expanduser().resolve()
    database_uri = database.open_database(data_dir)
    artifact_uri = (data_dir / database.ARTIFACTS).as_uri()
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += [f"--backend-store-uri={database_uri}", "--workers=1"]
    command += [f"--default-artifact-root={artifact_uri}", "--no-serve-artifacts"]
    # Uvicorn would print the bare address, which opens on no runs.
    command += ["--uvicorn-opts=--log-level warning"]
    click.echo("MLflow is starting; Ctrl-C ends it. The runs and their test scores are at")
    click.echo(f"http://127.0.0.1:{port}{save_runs_view(data_dir)}")
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    raise SystemExit(subprocess.call(command, env=environment))
