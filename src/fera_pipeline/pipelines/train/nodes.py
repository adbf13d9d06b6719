"""Nodes from face crops to a scored model, for every model family."""

from typing import Any

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.experiments.experiment import Experiment, TrainingData
from fera_pipeline.labels.splits import Splits
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.volumes import Volumes


def derive_inputs(
    experiment: Experiment, corpus: Corpus, crops: StoredClips, flow: StoredClips | None = None
) -> Any:
    """Compute what the network reads in place of the crops, once a frame."""
    return experiment.derive_inputs(corpus, crops, flow)


def build_sequence_volumes(
    experiment: Experiment, corpus: Corpus, splits: Splits, crops: StoredClips, *inputs: Any
) -> tuple[Volumes, TrainingData]:
    """Index a window around each labelled frame. No window crosses a clip's end or a gap."""
    data = experiment.build_training_data(corpus, splits, crops, *inputs)
    return data.volumes, data


def train_model(experiment: Experiment, data: TrainingData) -> Any:
    """Train on each fold and, if there are several, once more for the model to use."""
    return experiment.train_models(data)


def evaluate_model(experiment: Experiment, data: TrainingData, results: Any) -> Any:
    """Choose thresholds on the validation subjects, and score the test subjects once."""
    return experiment.evaluate_models(data, results)


def package_model(
    experiment: Experiment, data: TrainingData, results: Any, evaluation: Any
) -> ModelDirectory:
    """Collect the graphs, the weights and the card that describes them."""
    return experiment.package_model(data, results, evaluation)


def write_report(
    experiment: Experiment, data: TrainingData, results: Any, evaluation: Any
) -> Report:
    """Report the scores, curves and provenance as one page."""
    return experiment.build_report(data, results, evaluation)
