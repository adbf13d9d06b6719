"""Nodes from the parameters and files on disk to splits, crops and flow.

Each delegates to a method of the experiment, where a model family may override it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.core.settings import validate_config
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.experiments.base import BaseExperiment, check_parameters
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.preparation import DataPreparation
from fera_pipeline.experiments.tracker import Tracker
from fera_pipeline.labels.cleaning import build_exclusion_table
from fera_pipeline.labels.splits import Splits
from fera_pipeline.pipelines import tracking
from fera_pipeline.reporting.report import Report


def create_tracker() -> Tracker:
    """Return the callbacks that log to the current MLflow run."""
    return Tracker(
        log_metrics=tracking.log_metrics,
        log_tags=tracking.log_tags,
        log_text=tracking.log_text,
        log_epoch=tracking.log_epoch,
        log_cache_hit=tracking.log_cache_hit,
        log_provenance=tracking.log_provenance,
        log_evaluation=tracking.log_evaluation,
        log_test_scores=tracking.log_test_scores,
        log_comparison=tracking.log_comparison,
        start_nested_run=tracking.nested_run,
        resume_run=tracking.resume_run,
    )


def configure_experiments(
    values: dict[str, Any],
    store: Store,
    *,
    name: str,
    experiment_type: type[BaseExperiment],
    recipe_names: Sequence[str],
) -> list[BaseExperiment]:
    """Check and log the parameters of pipeline `name`, and fetch its pretrained weights.

    Args:
        values: Kedro's `parameters`, as `ConfigLoader` returns them.
        recipe_names: for each experiment to create, the training pipeline whose recipe it takes.
    """
    sources, tracker = values["sources"], create_tracker()
    parameters = validate_config(Parameters, sources["merged"])
    experiments = [
        experiment_type(parameters, store, recipe, tracker, user_parameters=sources["merged"])
        for recipe in recipe_names
    ]
    check_parameters(name, experiments, sources["overrides"])
    logged: dict[str, Any] = {"pipeline": name}
    for experiment in experiments:
        logged |= {
            key: value
            for key, value in experiment.list_parameters().items()
            if experiment.uses_parameter(key, value)  # a grid overrides some
        }
        experiment.fetch_weights()
    tracking.log_parameters(logged)
    return experiments


def read_corpus(experiment: DataPreparation, sample_directory: Path) -> Corpus:
    """Index the clips and labels in `corpus.root`; without one, those of the generated sample."""
    return experiment.read_corpus(sample_directory)


def clean_labels(experiment: DataPreparation, corpus: Corpus) -> tuple[Corpus, pd.DataFrame]:
    """Keep the selected labels' known frames and the readable clips; list what was dropped."""
    clean_corpus = experiment.clean_labels(corpus)
    return clean_corpus, build_exclusion_table(clean_corpus.exclusions)


def compute_label_statistics(experiment: DataPreparation, corpus: Corpus) -> dict[str, Any]:
    """Compute label cardinality and density, and the number and share of distinct label sets."""
    return experiment.compute_label_statistics(corpus)


def write_label_report(
    experiment: DataPreparation, corpus: Corpus, statistics: dict[str, Any]
) -> Report:
    """Report counts by partition, occurrence rates, co-occurrence and event durations."""
    return experiment.build_label_report(corpus, statistics)


def split_by_subject(experiment: DataPreparation, corpus: Corpus) -> Splits:
    """Assign each subject to the training, validation or test split of each fold."""
    splits = experiment.split_subjects(corpus)
    experiment.tracker.log_text("split.json", splits.to_table().to_json(orient="records", indent=1))
    return splits


def decode_video_and_crop_faces(
    experiment: DataPreparation, corpus: Corpus, splits: Splits
) -> StoredClips:
    """Check the disk space; then decode each clip, and detect, track, align and crop its face."""
    experiment.check_disk_space(corpus)
    return experiment.crop_faces(corpus, splits)


def compute_optical_flow(experiment: DataPreparation, crops: StoredClips) -> StoredClips:
    """Compute the dense flow from each crop's predecessor, as a colour image."""
    return experiment.compute_flow(crops)
