"""What a run records in MLflow. Without a run these functions log nothing, and none raises."""

import atexit
import hashlib
import math
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.utils.validation import MAX_ENTITY_KEY_LENGTH, MAX_PARAM_VAL_LENGTH

from fera_pipeline.core.workers import console
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.evaluation.held_out import EpochScores
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.pipelines.recorder import Recorder, RunState
from fera_pipeline.pipelines.run_record import RECORD_NAME, format_run_record

_INHERITED_TAGS = ("mlflow.user", "mlflow.source.")

_recorder: Recorder | None = None


def start_run(recorder: Recorder) -> None:
    """Send all that is logged to `recorder`, until `end_run`."""
    global _recorder
    _recorder = recorder
    # MLflow's own exit handler, which runs after this one, marks an open run FINISHED.
    atexit.register(end_run, "KILLED")


def end_run(status: str) -> None:
    """End the run, if one is open, as FINISHED, FAILED or KILLED."""
    global _recorder
    recorder, _recorder = _recorder, None
    if recorder:
        recorder.close(status)


def _submit(method: Callable[..., object], *args: Any, **kwargs: Any) -> None:
    """Queue `method(client, run_id, *args, **kwargs)` for the current run."""
    if recorder := _recorder:
        recorder.submit(lambda run_id: method(recorder.client, run_id, *args, **kwargs))


def _get_timestamp() -> int:
    return int(time.time() * 1000)


def sanitize_key(key: str) -> str:
    """Return `key` as a metric or parameter name that MLflow accepts on every platform.

    A segment that has to change gets a hash of its text, so that distinct keys stay distinct.
    """

    def append_hash(prefix: str, text: str) -> str:
        return f"{prefix}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"

    segments = []
    for segment in key.split("/"):
        valid = re.sub(r"[^\w.\- ]|^\.|[. ]$|^$", "_", segment)
        segments.append(valid if valid == segment else append_hash(valid, segment))
    name = "/".join(segments)
    if len(name) > MAX_ENTITY_KEY_LENGTH:
        return f"{append_hash(name[:100], key)}{name[-100:]}"
    return name


def log_metrics(values: Mapping[str, Any], step: int = 0) -> None:
    """Log the finite numbers among `values`, and `x_interval` as `x_low` and `x_high`."""
    timestamp, values = _get_timestamp(), dict(values)
    for name, bounds in list(values.items()):
        if name.endswith("_interval") and isinstance(bounds, tuple | list):
            stem = name.removesuffix("interval")
            values |= {f"{stem}low": bounds[0], f"{stem}high": bounds[1]}
    metrics = [
        Metric(sanitize_key(name), float(value), timestamp, step)
        for name, value in values.items()
        if isinstance(value, int | float) and math.isfinite(value)
    ]
    _submit(MlflowClient.log_batch, metrics)


def log_parameters(values: Mapping[str, Any]) -> None:
    """Log JSON `values` as text that `--params` accepts. One that is too long becomes a tag."""
    if _recorder:
        _recorder.run_stack[-1].parameters |= values
    texts = {
        sanitize_key(name): "null" if value is None else str(value)
        for name, value in values.items()
    }
    too_long = {name: text for name, text in texts.items() if len(text) > MAX_PARAM_VAL_LENGTH}
    parameters = [Param(name, text) for name, text in texts.items() if name not in too_long]
    _submit(MlflowClient.log_batch, params=parameters)
    log_tags(too_long)


def log_run_record(pipeline: str, backbones: Sequence[str]) -> None:
    """Log the parameters so far as the file from which `kedro run --config` replays the run."""
    parameters = _recorder.run_stack[0].parameters if _recorder else {}

    def upload(client: MlflowClient, run_id: str) -> None:
        client.log_text(run_id, format_run_record(pipeline, parameters, backbones), RECORD_NAME)

    _submit(upload)


def log_tags(values: Mapping[str, Any]) -> None:
    tags = [RunTag(name, str(value)) for name, value in values.items()]
    _submit(MlflowClient.log_batch, tags=tags)


def log_epoch(scores: EpochScores, prefix: str = "") -> None:
    values = {prefix + name: value for name, value in scores.items() if name != "epoch"}
    log_metrics(values, int(scores["epoch"]))


def log_evaluation(evaluation: Evaluation) -> None:
    log_provenance(evaluation.provenance)
    log_test_scores(evaluation.test)
    if classes := evaluation.extra_scores.get("classes"):
        log_test_scores({MEAN: classes})
        without_copies = classes.get("without_copies", classes)
        log_metrics({"test_accuracy_without_copies": without_copies["accuracy"]})
    log_test_scores(evaluation.extra_scores.get("intensity", {}))
    corpora = evaluation.extra_scores.get("corpora", {})
    log_test_scores({name: scores[MEAN] for name, scores in corpora.items()})
    views = evaluation.extra_scores.get("views", {})
    log_test_scores({f"view_{name}": scores[MEAN] for name, scores in views.items()})
    if len(evaluation.by_fold) > 1:
        log_metrics(
            {
                f"fold_{number}/{_format_test_key(label, metric)}": scores[metric]
                for number, by_label in evaluation.by_fold.items()
                for label, scores in by_label.items()
                for metric in ("f1", "auc")
            }
        )
    if len(curves := evaluation.curves) and curves["fold"].nunique() > 1:
        # The same curves as the report's: the mean over the folds.
        means = curves.drop(columns="fold").groupby("epoch").mean(numeric_only=True)
        for scores in means.reset_index().to_dict("records"):
            log_epoch(scores)


def log_comparison(scores: pd.DataFrame) -> None:
    """Log the table of `compare_models`. Several models each get the prefix `<model>/`."""
    values: dict[str, Any] = {}
    has_many_models, has_many_labels = (scores[key].nunique() > 1 for key in ("model", "label"))
    for row in scores.to_dict("records"):
        model_prefix = f"{row['model']}/" * has_many_models
        labels = [row["label"]] if has_many_labels else [row["label"], MEAN]
        for label in labels:
            name = model_prefix + _format_test_key(label, row["metric"])
            values |= {
                name: row["score"],
                f"{name}_interval": row["interval"],
                f"{name}_std": row["standard_deviation"],
                f"{name}_difference": row.get("difference"),
                f"{name}_difference_interval": row.get("difference_interval"),
            }
    log_metrics(values)


def log_test_scores(scores: Mapping[str, Mapping[str, Any]]) -> None:
    """Log the mean without a prefix, as `test_f1`, so that any two runs share that column."""
    log_metrics(
        {
            _format_test_key(label, name): value
            for label, metrics in scores.items()
            for name, value in metrics.items()
        }
    )


def _format_test_key(label: str, metric: str) -> str:
    return f"test_{metric}" if label == MEAN else f"{label}/test_{metric}"


def log_provenance(provenance: Provenance) -> None:
    tags = provenance.to_dict()
    del tags["notices"]
    log_tags(tags)
    log_description("", provenance.notices)


def log_description(summary: str, notices: Sequence[str]) -> None:
    """Set the description on the run's page, which MLflow renders as Markdown."""
    text = re.sub(r"[][<>*`\\]", r"\\\g<0>", "\n\n".join(filter(None, [summary, *notices])))
    log_tags({"mlflow.note.content": text[:MAX_PARAM_VAL_LENGTH]})


def log_cache_hit(title: str) -> None:
    """Report that the training `title` was loaded from the store and not computed in this run."""
    console.print(f"{title}: loaded from the store, where an identical training was cached.")
    if recorder := _recorder:
        for state in recorder.run_stack:  # the current run and its parents
            state.cached_trainings.append(title)
            titles = ", ".join(dict.fromkeys(state.cached_trainings))[:MAX_PARAM_VAL_LENGTH]
            tags = [RunTag("cache_hit", "true"), RunTag("cached_trainings", titles)]
            recorder.submit(partial(recorder.client.log_batch, tags=tags), state)


def log_text(name: str, text: str) -> None:
    _submit(MlflowClient.log_text, text, name)


def allows_face_images() -> bool:
    """Whether the run's artifacts may hold images of faces."""
    return not _recorder or _recorder.allows_face_images


def log_directory(directory: Path, name: str) -> None:
    """Copy `directory` to the artifact path `name`."""
    _submit(MlflowClient.log_artifacts, str(directory), name)


def log_generated_directory(write: Callable[[Path], None], name: str) -> None:
    """Log what `write` puts in an empty directory, under the artifact path `name`."""

    def upload(client: MlflowClient, run_id: str) -> None:
        with tempfile.TemporaryDirectory() as directory:
            write(Path(directory))
            client.log_artifacts(run_id, directory, name)

    _submit(upload)


@contextmanager
def resume_run(run: RunState) -> Iterator[None]:
    """Send what is logged within the block to `run`, as `nested_run` yielded it."""
    run_stack = _recorder.run_stack if _recorder else []
    run_stack.append(run)
    try:
        yield
    finally:
        run_stack.pop()


@contextmanager
def nested_run(name: str, parameters: Mapping[str, Any]) -> Iterator[RunState]:
    """Send what is logged within the block to a child of the current run."""
    child, start_time = RunState(), _get_timestamp()
    if not (recorder := _recorder):
        yield child
        return

    def create_child(client: MlflowClient, parent_id: str) -> None:
        top_tags = recorder.run.data.tags
        tags = {key: value for key, value in top_tags.items() if key.startswith(_INHERITED_TAGS)}
        tags["mlflow.parentRunId"] = parent_id
        experiment_id = recorder.run.info.experiment_id
        child.run_id = client.create_run(experiment_id, start_time, tags, name).info.run_id

    _submit(create_child)
    recorder.run_stack.append(child)
    status = "KILLED"
    try:
        log_parameters(parameters)
        yield child
        status = "FINISHED"
    except Exception:
        status = "FAILED"
        raise
    finally:
        _submit(MlflowClient.set_terminated, status, _get_timestamp())
        recorder.run_stack.pop()
