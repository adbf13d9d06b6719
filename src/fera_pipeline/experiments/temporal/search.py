"""The steps of `compare_temporal`: for each experiment, a grid search and replicas of the best."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.core.dotted_keys import nest_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.settings import merge_settings, validate_config
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.evaluation.comparison import compare_models
from fera_pipeline.evaluation.evaluator import compute_scores
from fera_pipeline.evaluation.predictions import build_fold_predictions
from fera_pipeline.evaluation.terminal import console, print_table
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.grid import format_combination, list_combinations
from fera_pipeline.experiments.parameters import Parameters
from fera_pipeline.experiments.temporal.experiment import ThesisExperiment
from fera_pipeline.experiments.temporal.results import ExperimentRuns
from fera_pipeline.experiments.temporal.settings import EXPERIMENT_CODES
from fera_pipeline.labels.splits import Fold
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.reporting.report import Report
from fera_pipeline.training.results import TrainingResult, get_monitored_metric

if TYPE_CHECKING:
    from fera_pipeline.training.trainer import Trainer

type Run = tuple[Fold, int, int]  # the fold, the index into the grid, and the replica


class ComparedExperiment(ThesisExperiment):
    """One of E1 to E6. Features are extracted during training, since the grid may change them."""

    PARAMETER_GROUPS: ClassVar = (*ThesisExperiment.PARAMETER_GROUPS, "compare")
    DERIVED_INPUTS: ClassVar = None

    @property
    def code(self) -> str:
        return EXPERIMENT_CODES[self.pipeline]

    @property
    def is_selected(self) -> bool:
        return self.code in self.parameters.compare.experiments

    @cached_property
    def grid(self) -> list[dict[str, Any]]:
        return list_combinations(self.parameters.compare.grid.variables)

    def uses_parameter(self, name: str, value: Any) -> bool:
        return name not in self.grid[0] and super().uses_parameter(name, value)

    def list_configs(self) -> Sequence[ThesisConfig]:
        codes = self.parameters.compare.experiments
        pipelines = (name for name, code in EXPERIMENT_CODES.items() if code in codes)
        return [replace(self, pipeline=name).recipe.build_config() for name in pipelines]

    def check_disk_space(self, corpus: Corpus) -> None:
        """E1 checks on behalf of all, since they share entries."""
        if self.parameters.model.fusion != "none":
            raise InputError(
                "With model.fusion set, E1 would read flow too, and could not be the reference. "
                "Remove it here, and use it with a train_ pipeline."
            )
        if self.code == "E1":
            super().check_disk_space(corpus)

    def compute_flow(self, crops: StoredClips) -> StoredClips:
        return super().compute_flow(crops) if self.is_selected else StoredClips({})

    def train_models(self, data: TrainingData) -> ExperimentRuns:
        """Every training is cached, so an interrupted search resumes."""
        title, history, predictions = (
            self.recipe.build_config().title,
            pd.DataFrame(),
            pd.DataFrame(),
        )
        if self.is_selected:
            with self.tracker.start_nested_run(f"{self.code} {title}", {"experiment": self.code}):
                self.tracker.log_provenance(data.provenance)
                history, predictions = self._search_grid(data)
                self.tracker.log_comparison(compare_models({self.code: predictions}))
                self.tracker.log_metrics({"training_seconds": history["seconds"].sum()})
        return ExperimentRuns(self.code, title, history, predictions, data.provenance)

    def _search_grid(self, data: TrainingData) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the `history` and `predictions` of `ExperimentRuns`.

        Each fold selects its setting separately: its validation subjects are other folds' test
        subjects, so a selection over all folds would leak.
        """

        @lru_cache(maxsize=1)  # a trainer holds its features on the GPU
        def create_grid_trainer(index: int) -> Trainer:
            values = merge_settings(self.parameters.model_dump(), nest_settings(self.grid[index]))
            variant = replace(self, parameters=validate_config(Parameters, values))
            return variant.create_trainer(
                variant.build_training_data(data.corpus, data.splits, data.crops)
            )

        def get_sort_key(run: Run) -> tuple[float, float]:
            scores = results[run][0].best_scores
            return get_monitored_metric(scores, self.recipe.training.monitor), -scores[
                "validation_loss"
            ]

        folds, indices = data.splits.folds, range(len(self.grid))
        replicas = range(1, self.parameters.compare.replicas + 1)
        runs = [(fold, index, 1) for index in indices for fold in folds]
        results = self._train_runs(runs, create_grid_trainer, data)
        best = [max((run for run in runs if run[0] == fold), key=get_sort_key) for fold in folds]
        selected = [(fold, index, replica) for fold, index, _ in best for replica in replicas]
        runs = [run for run in selected if run not in results]
        results |= self._train_runs(runs, create_grid_trainer, data)
        histories, predictions = [], []
        for run, (result, handle) in sorted(results.items(), key=lambda item: item[0][0].number):
            fold, index, replica = run
            epochs = pd.DataFrame(result.history).assign(
                fold=fold.number, setting=index, replica=replica, chosen=run in selected
            )
            is_best = epochs["epoch"] == result.best_epoch
            histories.append(epochs.assign(best=is_best, device=result.device))
            if run in selected:
                trainer = create_grid_trainer(index)
                rows, _ = build_fold_predictions(
                    trainer.volumes, result, trainer.recipe.training.threshold
                )
                predictions.append(rows[rows["split"] == "test"].assign(replica=replica))
                with self.tracker.resume_run(handle):
                    self.tracker.log_tags({"selected": True})
                    self.tracker.log_test_scores(compute_scores(predictions[-1]))
        return pd.concat(histories, ignore_index=True), pd.concat(predictions, ignore_index=True)

    def _train_runs(
        self, runs: Sequence[Run], create_trainer: Callable[[int], Trainer], data: TrainingData
    ) -> dict[Run, tuple[TrainingResult, Any]]:
        """Return each run's result, and the tracker's handle of its nested run."""
        from fera_pipeline.training.cluster_training import train_on_cluster

        tasks = (
            partial(create_trainer(index).train_fold, fold, self.seed + replica - 1, export=False)
            for fold, index, replica in runs
        )
        train_on_cluster(self.store, self.recipe.training, tasks)
        results = {}
        for fold, index, replica in runs:
            experiment, setting = replace(self, replica=replica), self.grid[index]
            name = (
                f"{self.code} fold {fold.number}, {format_combination(setting)}, replica {replica}"
            )
            values = {"experiment": self.code, "fold": fold.number, "replica": replica}
            with self.tracker.start_nested_run(
                name, values | {"seed": experiment.seed} | setting
            ) as handle:
                self.tracker.log_provenance(data.provenance)
                result = experiment.train_fold(create_trainer(index), fold, name, export=False)
            results[fold, index, replica] = result, handle
        return results

    def build_comparison(self, data: TrainingData, experiments: Iterable[ExperimentRuns]) -> Report:
        """Report each model's paired difference from E1, with the curves and tables behind it."""
        from fera_pipeline.experiments.temporal.report import (
            build_motion_report,
            build_score_summary,
        )

        selected = [runs for runs in experiments if len(runs.history)]
        settings = self.describe_settings()
        del settings["family"], settings["input"], settings["precision"]
        report = build_motion_report(selected, self.grid, data.splits, settings)
        scores = pd.DataFrame(report.metrics["scores"])
        self.tracker.log_provenance(data.provenance)
        self.tracker.log_comparison(scores.assign(model=scores["experiment"]))
        print_table(report.title, build_score_summary(scores), report.notices)
        console.print(report.summary, soft_wrap=True)
        return report
