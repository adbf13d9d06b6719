"""Nodes that compare models."""

from pathlib import Path

import pandas as pd

from fera_pipeline.experiments.ablation.experiment import Ablation
from fera_pipeline.experiments.backbones.experiment import BackboneSelection
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.temporal.results import ExperimentRuns
from fera_pipeline.experiments.temporal.search import ComparedExperiment
from fera_pipeline.reporting.report import Report


def evaluate_and_compare(
    reference: ComparedExperiment, data: TrainingData, *experiments: ExperimentRuns
) -> Report:
    """Report each model's paired difference from E1, with the curves and tables behind it."""
    return reference.build_comparison(data, experiments)


def write_ranking_report(
    experiment: BackboneSelection, data: TrainingData, ranking: pd.DataFrame
) -> Report:
    """Report the backbones' validation scores, best first."""
    return experiment.build_ranking_report(data, ranking)


def train_and_compare_settings(ablation: Ablation, sample_directory: Path) -> Report:
    """Run `ablation.pipeline` for each combination of the grid and each seed, and compare them."""
    return ablation.train_variants(sample_directory)
