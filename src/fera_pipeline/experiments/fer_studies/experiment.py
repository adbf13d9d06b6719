"""The steps that the two FER-2013 studies share. Each trains several models on the same folds."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.evaluation.terminal import console, print_table
from fera_pipeline.experiments.experiment import ClassExperiment, TrainingData
from fera_pipeline.experiments.fer_studies.scores import (
    Fits,
    Study,
    compute_accuracies,
    evaluate_study,
)
from fera_pipeline.experiments.fer_studies.settings import StudyRecipe
from fera_pipeline.labels.splits import Fold, Splits
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.duplicates import find_leaked_copies
from fera_pipeline.training import packaging
from fera_pipeline.training.results import TrainingResult

if TYPE_CHECKING:
    from fera_pipeline.training.trainer import Trainer

PRINTED_TABLES = ("accuracy", "first_fold", "errors", "departures")


class StudyExperiment[RecipeType: StudyRecipe](ClassExperiment[RecipeType]):
    def split_subjects(self, corpus: Corpus) -> Splits:
        """Only the tested folds are trained; the first gives the models to use."""
        splits = super().split_subjects(corpus)
        return replace(splits, final=splits.folds[0])

    def train_in_nested_run(self, trainer: Trainer, fold: Fold) -> TrainingResult:
        title = f"{trainer.config.title}, fold {fold.number}"
        values = {"model": trainer.recipe.models[0], "fold": fold.number}
        with self.tracker.start_nested_run(title, values):
            result = self.train_fold(trainer, fold, title)
            # The other splits' metric names hold their curves.
            accuracy = compute_accuracies(trainer.volumes, result).get("test_accuracy")
            self.tracker.log_metrics({"test_accuracy": accuracy, "best_epoch": result.best_epoch})
        return result

    def evaluate_models(self, data: TrainingData, results: Fits) -> Study:
        titles = {name: self.recipe.get_title(name) for name in results}
        duplicates = find_leaked_copies(data.splits.folds, data.volumes.clips, data.crops)
        study = evaluate_study(titles, data.provenance, data.volumes, results, duplicates)
        self.tracker.log_evaluation(study.best_evaluation)
        self.tracker.log_metrics(
            {
                f"{name}/test_accuracy": evaluation.extra_scores["classes"]["accuracy"]
                for name, evaluation in study.evaluations.items()
            }
        )
        return study

    def package_model(self, data: TrainingData, results: Fits, evaluation: Study) -> ModelDirectory:
        """Package a subdirectory for each model, and the best model also at the top level."""
        corpus, volumes, best = data.corpus, data.volumes, evaluation.best
        models = {
            name: packaging.package_model(
                corpus,
                self.recipe.select_model(name),
                volumes,
                folds[::-1],  # the first fold gives the model to use
                evaluation.evaluations[name],
                self.seed,
            )
            for name, folds in results.items()
            if folds[0].design
        }
        recipe, scores = self.recipe.select_model(best), evaluation.best_evaluation
        model = packaging.package_model(
            corpus, recipe, volumes, results[best][:1], scores, self.seed
        )
        return replace(model, folds=models)


def print_report(report: Report) -> None:
    tables = [block for block in report.blocks if block.name in PRINTED_TABLES]
    for block in tables:
        assert block.table is not None
        print_table(block.text, block.table, report.notices * (block is tables[-1]))
    console.print(report.metrics.get("conclusion", ""), soft_wrap=True)
