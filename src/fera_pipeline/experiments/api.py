"""Training from Python, without Kedro or MLflow."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.core.cache import Store
from fera_pipeline.core.dotted_keys import nest_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import validate_config
from fera_pipeline.evaluation.terminal import print_paths
from fera_pipeline.experiments.base import check_parameters
from fera_pipeline.experiments.parameters import Parameters, create_run_name
from fera_pipeline.experiments.registry import TRAINING_PIPELINES, get_experiment_class
from fera_pipeline.models.model import Model
from fera_pipeline.store.pruning import lock_store


class TrainedModel(NamedTuple):
    """The model to use, and the content of its report's `metrics.json`."""

    model: Model
    scores: dict[str, Any]


def train_model(pipeline: str = "train_lstm_rgb", **settings: Any) -> TrainedModel:
    """Train and score a model as `kedro run --pipeline=PIPELINE` does, and with the same cache.

    The model directory and the report are written under `data_dir`. Nothing is read from `conf/`
    or logged to MLflow.

    Args:
        pipeline: a training pipeline, such as `train_lstm_rgb` or `train_au`.
        settings: the run parameters, as nested dictionaries or by dotted name, such as
            `corpus={"format": "table", "root": "study"}, data_dir="out"`.

    Raises:
        InputError: if a setting or the corpus is invalid.
    """
    if pipeline not in TRAINING_PIPELINES:
        raise InputError(f"pipeline is {pipeline!r}. Choose from {', '.join(TRAINING_PIPELINES)}.")
    overrides = nest_settings(to_jsonable_python(settings))
    parameters = validate_config(Parameters, overrides)
    data_dir, run_name = Path(parameters.data_dir).expanduser().resolve(), create_run_name()
    store = Store(data_dir / "store", parameters.cluster)
    experiment = get_experiment_class(pipeline)(parameters, store, pipeline)
    check_parameters(pipeline, [experiment], overrides)
    experiment.fetch_weights()
    paths = {
        "Model": data_dir / "06_models" / pipeline / run_name,
        "Report": data_dir / "08_reporting" / pipeline / run_name,
    }
    with lock_store(store.root):
        data = experiment.prepare_data(data_dir / "01_raw/sample")
        results = experiment.train_models(data)
        evaluation = experiment.evaluate_models(data, results)
        with write_directory(paths["Model"]) as directory:
            experiment.package_model(data, results, evaluation).write(directory)
        report = experiment.build_report(data, results, evaluation)
        report.run_name = f"{pipeline}/{run_name}"
        with write_directory(paths["Report"]) as directory:
            report.write(directory)
    print_paths(paths | {"Report": paths["Report"] / "report.html"})
    scores = json.loads((paths["Report"] / "metrics.json").read_bytes())
    return TrainedModel(Model(paths["Model"], experiment.recipe.training.device), scores)
