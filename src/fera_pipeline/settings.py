"""Kedro's settings for this project."""

import gc
import logging
import os
import warnings
from pathlib import Path

import yaml
from kedro.framework.project import configure_logging
from kedro.utils import find_kedro_project

# Importing MLflow and PyTorch creates a million long-lived objects. At the default threshold, the
# garbage collector spends seconds scanning them.
gc.set_threshold(200_000)

# Kedro finds conf/logging.yml only when it is started in the project's root directory.
_logging = (find_kedro_project(Path.cwd()) or Path()) / "conf/logging.yml"
if _logging.is_file() and "KEDRO_LOGGING_CONFIG" not in os.environ:
    configure_logging(yaml.safe_load(_logging.read_bytes()))

# MLflow warns about kedro-mlflow's code as it is imported, and overrides any filter to do so.
with warnings.catch_warnings(record=True):
    from fera_pipeline.pipelines.configuration import ConfigLoader
    from fera_pipeline.pipelines.hooks import TrackingHook

# Failed writes are queued and reported by pipelines/recorder.py. MLflow's own retries would block
# training for minutes, and it logs a traceback for each database error.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "60")
logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
# Its links start with an emoji, which Windows cannot encode when the output is redirected.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")

HOOKS = (TrackingHook(),)
# TrackingHook extends kedro-mlflow's own hook, and kedro-viz's write outside `data_dir`.
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-mlflow", "kedro_mlflow", "kedro-telemetry", "kedro-viz")
CONFIG_LOADER_CLASS = ConfigLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"mlflow": ["mlflow*"]},
    # Setting one key in conf/local or conf/thesis must not drop its siblings.
    "merge_strategy": {"parameters": "soft", "mlflow": "soft"},
}
