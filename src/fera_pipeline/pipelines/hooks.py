"""kedro-mlflow's hook, with run names, artifacts and writes that never raise."""

import os
import time
from pathlib import Path
from typing import Any

import mlflow
from kedro.framework.context import KedroContext
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog
from kedro.pipeline import Pipeline
from kedro.pipeline.node import Node
from kedro_mlflow.framework.hooks.mlflow_hook import MlflowHook
from pydantic_core import to_jsonable_python

from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.core.errors import InputError, quote_argument
from fera_pipeline.core.workers import print_warning
from fera_pipeline.datasets.run_folders import RunDirectoryDataset
from fera_pipeline.evaluation.terminal import print_paths
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.pipelines import artifacts, database, tracking
from fera_pipeline.pipelines.configuration import TRACKING_VARIABLE, ConfigLoader
from fera_pipeline.pipelines.connection import open_connection
from fera_pipeline.pipelines.recorder import Recorder, remove_credentials
from fera_pipeline.pipelines.run_options import check_run_options
from fera_pipeline.reporting.report import Report


class TrackingHook(MlflowHook):
    @hook_impl
    def after_context_created(self, context: KedroContext) -> None:
        assert isinstance(context.config_loader, ConfigLoader)
        self._loader = context.config_loader
        data_dir = self._loader.data_dir
        self._tracking_uri = self._loader["mlflow"]["server"]["mlflow_tracking_uri"]
        self._is_local = self._tracking_uri == self._loader.database_uri
        if os.environ.get(TRACKING_VARIABLE, "") not in ("", self._tracking_uri):
            print_warning(
                f"{TRACKING_VARIABLE} is ignored: runs go to mlflow_tracking_uri, which is "
                f"{remove_credentials(self._tracking_uri)}. To use the variable, write "
                "`server: {mlflow_tracking_uri: null}` in conf/local/mlflow.yml."
            )
        try:
            data_dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{data_dir}: {error.strerror}. Choose another data_dir.") from None
        with database.get_lock(data_dir), open_connection(self._tracking_uri):
            if self._is_local:
                database.prepare_database(data_dir)
            super().after_context_created(context)

    @hook_impl
    def before_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        check_run_options(run_params)
        root = self._loader.parameters.corpus.root
        name_parts = [
            (run_params["pipeline_names"] or ["train_lstm_rgb"])[0],
            Path(root).absolute().name if root else "synthetic-sample",
            self._loader.run_name,
        ]
        run = self.mlflow_config.tracking.run
        run.name = run.name or " ".join(name_parts)
        self._catalog = catalog
        self._backbones: set[str] = set()
        self._seconds: dict[str, float] = {}
        with open_connection(self._tracking_uri):
            super().before_pipeline_run(run_params, pipeline, catalog)
        if self._is_mlflow_enabled:
            tracking.start_run(self._create_recorder())

    def _create_recorder(self) -> Recorder:
        run, data_dir = mlflow.active_run(), self._loader.data_dir
        stays_in_data_dir = run.info.artifact_uri.startswith(f"{data_dir.as_uri()}/")
        return Recorder(
            run,
            database_directory=data_dir if self._is_local else None,
            owns_run=not self._already_active_mlflow,
            allows_face_images=stays_in_data_dir or self._loader.parameters.upload_face_images,
        )

    @hook_impl
    def before_node_run(self, inputs: dict[str, Any]) -> None:
        """Log the `params:` inputs of a node, in one write instead of kedro-mlflow's many."""
        values = {
            name.removeprefix("params:"): to_jsonable_python(value, fallback=str)
            for name, value in inputs.items()
            if name.startswith("params:")
        }
        if values:
            tracking.log_parameters(flatten_settings(values))
        self._node_started = time.perf_counter()

    @hook_impl
    def after_node_run(self, node: Node, outputs: dict[str, Any]) -> None:
        for output in outputs.values():
            if isinstance(output, BaseExperiment):
                self._backbones.update(output.backbones)
        self._seconds[f"seconds/{node.name}"] = time.perf_counter() - self._node_started

    @hook_impl
    def after_dataset_saved(self, dataset_name: str, data: Any) -> None:
        if not isinstance(dataset := self._catalog.get(dataset_name), RunDirectoryDataset):
            return
        if isinstance(data, Report):
            artifacts.log_report(data, dataset.directory)
        else:
            artifacts.log_model(dataset.directory)

    @hook_impl
    def on_pipeline_error(self) -> None:
        tracking.end_run("FAILED")

    @hook_impl
    def after_pipeline_run(
        self, run_params: dict[str, Any], pipeline: Pipeline, catalog: DataCatalog
    ) -> None:
        tracking.log_run_record(
            (run_params["pipeline_names"] or ["__default__"])[0], sorted(self._backbones)
        )
        tracking.log_metrics(self._seconds)
        tracking.end_run("FINISHED")
        for name in sorted(pipeline.all_outputs()):
            if isinstance(dataset := catalog.get(name), RunDirectoryDataset):
                print_paths({dataset.KIND.capitalize(): dataset.directory / dataset.ENTRY_FILE})
        address = remove_credentials(self._tracking_uri)
        print_paths({"MLflow": self._format_ui_command() if self._is_local else address})

    def _format_ui_command(self) -> str:
        data_dir = self._loader.parameters.data_dir
        # After `make run`, the environment that holds `fera` may not be active.
        in_checkout = (self._loader.project / "Makefile").is_file() and os.name != "nt"
        command, option = ("make ui", " DATA_DIR=") if in_checkout else ("fera ui", " ")
        return command if data_dir == "data" else command + option + quote_argument(data_dir)
