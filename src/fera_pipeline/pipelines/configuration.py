"""Loading `conf/`: every parameter is checked before any work, and `data_dir` is made absolute."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from kedro.config import OmegaConfigLoader
from kedro.framework.project import pipelines
from kedro.utils import find_kedro_project
from omegaconf import OmegaConf

from fera_pipeline.core.default_conf import DEFAULT_CONF
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import validate_config
from fera_pipeline.experiments.parameters import Parameters as Parameters
from fera_pipeline.experiments.parameters import create_run_name
from fera_pipeline.pipelines.database import DATABASE, get_database_uri, quote_path
from fera_pipeline.pipelines.parameter_parsing import parse_yaml

TRACKING_VARIABLE = "MLFLOW_TRACKING_URI"


class ConfigLoader(OmegaConfigLoader):
    """Adds the resolvers `${data_path:part}`, `${run_name:}`, `${run_label:}` and `${cluster:}`."""

    def __init__(self, conf_source: str | Path, *args: Any, **kwargs: Any) -> None:
        super().__init__(conf_source, *args, **kwargs)
        self.run_name = create_run_name()
        self.project = find_kedro_project(Path(conf_source).absolute()) or Path.cwd()

    @cached_property
    def _raw_parameters(self) -> dict[str, Any]:
        return super().__getitem__("parameters")

    @cached_property
    def project_parameters(self) -> dict[str, Any]:
        """The top-level keys that are not ours, and that a node of the project takes as input."""
        return {
            key: value
            for key, value in self._raw_parameters.items()
            if key not in Parameters.model_fields
            and any(
                f"{name}.".startswith(f"params:{key}.")
                for pipeline in pipelines.values()
                for name in pipeline.inputs()
            )
        }

    def _remove_project_parameters(self, values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in self.project_parameters}

    @cached_property
    def parameters(self) -> Parameters:
        return validate_config(Parameters, self._remove_project_parameters(self._raw_parameters))

    @cached_property
    def data_dir(self) -> Path:
        path = (self.project / Path(self.parameters.data_dir).expanduser()).resolve()
        if "}" in str(path):
            raise InputError(
                f"data_dir is {path}, but Kedro's catalog takes braces for placeholders. Choose a "
                "path without them."
            )
        return path

    @property
    def run_label(self) -> str:
        """The corpus and the run, in characters that the catalog does not interpret."""
        root = Path(self.parameters.corpus.root or "sample").absolute()
        return re.sub(r"[^\w .-]", "_", f"{root.name} {self.run_name}")

    @property
    def database_uri(self) -> str:
        return get_database_uri(self.data_dir / DATABASE)

    def __getitem__(self, key: str) -> Any:
        if key == "parameters":
            sources = {
                "merged": self._remove_project_parameters(self._raw_parameters),
                "overrides": self._remove_project_parameters(self.runtime_params),
            }
            values = self.parameters.model_dump(mode="json")
            return self.project_parameters | values | {"sources": sources}
        if key == "catalog":
            project_catalog = self._load_with_resolvers(key, Path.as_posix)
            # A project's copy of the catalog may predate a dataset.
            defaults: Any = OmegaConf.load(DEFAULT_CONF / "base/catalog.yml")
            return {
                name: OmegaConf.to_container(defaults[name], resolve=True) for name in defaults
            } | project_catalog
        if key == "mlflow":
            return self._load_mlflow()
        return super().__getitem__(key)

    def _load_with_resolvers(self, key: str, format_path: Callable[[Path], str]) -> Any:
        data_dir = self.data_dir
        # Resolvers are global, so each loader registers its own just before use.
        register = OmegaConf.register_resolver
        register("data_path", lambda part: format_path(data_dir / part), replace=True)
        register("cluster", lambda: self.parameters.cluster.model_dump(), replace=True)
        register("run_name", lambda: self.run_name, replace=True)
        register("run_label", lambda: self.run_label, replace=True)
        return super().__getitem__(key)

    def _load_mlflow(self) -> dict[str, Any]:
        settings = self._load_with_resolvers("mlflow", quote_path)
        server = settings["server"]
        server["mlflow_tracking_uri"] = (
            server["mlflow_tracking_uri"] or os.environ.get(TRACKING_VARIABLE) or self.database_uri
        )
        experiment = settings["tracking"]["experiment"]["create_experiment_kwargs"]
        if (location := experiment["artifact_location"] or "").startswith(
            quote_path(self.data_dir)
        ):
            # A server could not read files in data_dir.
            is_remote = is_server(server["mlflow_tracking_uri"])
            experiment["artifact_location"] = None if is_remote else unquote(location)
        return settings

    def _read_dir_configs(
        self, conf_path: str, patterns: Iterable[str], key: str, *args: Any
    ) -> dict[Path, Any]:
        """Read YAML files as Kedro does, but `root: 2024_01` stays text."""
        configs = super()._read_dir_configs(conf_path, patterns, key, *args)
        if key != "parameters":
            return configs
        texts = {path: self._fs.cat_file(path.as_posix()).decode() for path in configs}
        return {
            path: OmegaConf.create(parse_yaml(text, Parameters) or {})
            for path, text in texts.items()
        }


def is_server(tracking_uri: str) -> bool:
    """Return whether `tracking_uri` names an MLflow server, which has an artifact store."""
    return tracking_uri.lower().startswith(("http://", "https://", "databricks"))
