"""Connecting to MLflow before any work, with a message that names the cause of a failure."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from fera_pipeline.core.errors import InputError
from fera_pipeline.pipelines import database
from fera_pipeline.pipelines.configuration import is_server
from fera_pipeline.pipelines.recorder import remove_credentials, summarize_error

CONNECT_TIMEOUT_SECONDS = 20


@contextmanager
def open_connection(tracking_uri: str) -> Iterator[None]:
    """Within the block, a request fails fast, and an `MlflowException` becomes an `InputError`."""
    variables = {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(CONNECT_TIMEOUT_SECONDS),
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        # MLflow exports the URI, which a later session would take for the user's.
        "MLFLOW_TRACKING_URI": tracking_uri,
    }
    try:
        with _override_environment(variables):
            yield
    except MlflowException as error:
        raise InputError(_explain_failure(error, tracking_uri)) from None


@contextmanager
def download_report(run_id: str, data_dir: Path, tracking_uri: str | None) -> Iterator[Path]:
    """Yield a temporary copy of the run's report, from `tracking_uri` or else from `data_dir`."""
    tracking_uri = tracking_uri or database.open_database(data_dir)
    with tempfile.TemporaryDirectory() as directory:
        with open_connection(tracking_uri):
            client = MlflowClient(tracking_uri)
            try:
                artifacts = client.list_artifacts(run_id)
            except MlflowException as error:
                if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                    raise
                raise InputError(
                    f"{unquote(remove_credentials(tracking_uri))} has no run {run_id}. Check the "
                    "id, and --data-dir or --tracking-uri."
                ) from None
            if "report" not in (artifact.path for artifact in artifacts):
                raise InputError(
                    f"The run {run_id} has no report. Give a finished training run, or the parent "
                    "of a nested one."
                )
            path = client.download_artifacts(run_id, "report", directory)
        yield Path(path)


def _explain_failure(error: MlflowException, tracking_uri: str) -> str:
    address, reason = remove_credentials(tracking_uri), summarize_error(error)
    if not is_server(tracking_uri):
        return (
            f"MLflow cannot start a run in {unquote(address)}: {reason}. Close any program that "
            "locks the database, or set another data_dir."
        )
    if cause := re.search(r"certificate verify failed: ([^(]*)", str(error)):
        return (
            f"The MLflow server at {address} has a TLS certificate that is not trusted: "
            f"{cause[1].rstrip('. ')}. Set MLFLOW_TRACKING_SERVER_CERT_PATH to the PEM file of the "
            "certificate or of its authority."
        )
    if (status := error.get_http_status_code()) in (401, 403):
        return (
            f"The MLflow server at {address} refuses access (HTTP {status}). Set "
            "MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, to "
            "credentials that may write to the experiment."
        )
    if re.search(r"NewConnectionError|NameResolutionError|timeout exception", str(error)):
        return (
            f"No MLflow server answers at {address}. Start it, or remove mlflow_tracking_uri from "
            "conf/local/mlflow.yml to keep the runs in data_dir."
        )
    return (
        f"The server at {address} does not answer as MLflow does: {reason}. Check "
        "mlflow_tracking_uri, any proxy, and whether the server asks for a login."
    )


@contextmanager
def _override_environment(variables: Mapping[str, str]) -> Iterator[None]:
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)
