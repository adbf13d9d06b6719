"""The steps of `train_emote`: a random search, and a comparison of the two kinds of split."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.evaluation.evaluator import Evaluation, evaluate_folds
from fera_pipeline.evaluation.metrics import average_labels, classify_outcomes, compute_rates
from fera_pipeline.evaluation.predictions import build_fold_predictions
from fera_pipeline.evaluation.resampling import MEAN
from fera_pipeline.evaluation.tables import Table
from fera_pipeline.experiments.emote.published import build_emote_tables, build_inflation_table
from fera_pipeline.experiments.emote.settings import EmoteRecipe
from fera_pipeline.experiments.experiment import Experiment, TrainingData
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.labels.splits import Fold, Splits, split_by_frame, split_by_subject
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report
from fera_pipeline.training.results import TrainingResult

if TYPE_CHECKING:
    from fera_pipeline.training.trainer import Trainer


@dataclass(frozen=True)
class SearchResult:
    """The outcome of Emote's training.

    Attributes:
        table: a row for each fold and trial.
        selected: for each fold, the trial with the best validation F1.
        other_split: the final model's settings, trained on the other kind of split.
    """

    table: pd.DataFrame
    selected: list[TrainingResult]
    other_split: list[TrainingResult]


class EmoteExperiment(Experiment[EmoteRecipe]):
    def split_subjects(self, corpus: Corpus) -> Splits:
        """Split by subject, or by frame under the post's protocol."""
        if self.recipe.training.class_weighting:
            raise InputError(
                "training.class_weighting has no effect on Emote's loss, which has no class "
                "weights. Remove it, and balance the classes with emote.neutral_dropped."
            )
        if self.recipe.protocol == "post":
            if self.recipe.split.file or self.recipe.split.fold:
                raise InputError(
                    "emote.protocol=post splits by frame, so split.file and split.fold cannot "
                    "apply. Remove them, or set emote.protocol=by_subject."
                )
            return split_by_frame(corpus, self.recipe.split.seed, test_on_partition=True)
        return super().split_subjects(corpus)

    def sample_trials(self) -> list[dict[str, Any]]:
        """Return the recipe's values, then random ones. More trials extend the same sequence."""
        from scipy.stats import uniform
        from sklearn.model_selection import ParameterSampler

        search = self.recipe.search
        distributions = {
            "learning_rate": uniform(search.learning_rate[0], np.ptp(search.learning_rate)),
            "kernel": range(search.kernel[0], search.kernel[1] + 1),
            "batch_size": range(search.batch_size[0], search.batch_size[1] + 1),
        }
        samples = ParameterSampler(distributions, search.trials - 1, random_state=self.seed)
        trials = (values | {"learning_rate": float(values["learning_rate"])} for values in samples)
        return [self.recipe.get_searched_values(), *trials]

    def train_models(self, data: TrainingData) -> SearchResult:
        """Search within each fold, then train the final settings on the other kind of split."""
        from fera_pipeline.training.cluster_training import train_on_cluster

        def create_trial_trainer(values: dict[str, Any]) -> Trainer:
            recipe = self.recipe.build_trial_recipe(values)
            return create_trainer(recipe, data.volumes, data.crops, self.store)

        if data.splits.final.tests_training_subjects:
            other = split_by_subject(data.corpus, self.recipe.split)
        else:
            other = split_by_frame(data.corpus, self.recipe.split.seed, test_on_partition=False)
        trials, rows, selected = self.sample_trials(), [], []
        tasks = (
            partial(trainer.train_fold, fold, self.seed)
            for trainer in map(create_trial_trainer, trials)
            for fold in data.splits.training_folds
        )
        train_on_cluster(self.store, self.recipe.training, tasks)
        for fold in data.splits.training_folds:
            results = [
                self._run_trial(create_trial_trainer(values), fold, index + 1, values)
                for index, values in enumerate(trials)
            ]
            best_index = int(np.argmax([f1 for _, f1 in results]))
            selected.append(results[best_index][0])
            rows += [
                {"Fold": fold.number or "final", "Trial": index + 1}
                | {name.replace("_", " ").capitalize(): value for name, value in values.items()}
                | {"Validation F1": results[index][1], "Chosen": "yes" * (index == best_index)}
                for index, values in enumerate(trials)
            ]
        trainer, title = create_trial_trainer(trials[best_index]), f"Training on {other.method}"
        other_results = [
            self.train_fold(trainer, fold, title, f"other_split/fold_{fold.number}/")
            for fold in other.folds
        ]
        return SearchResult(pd.DataFrame(rows), selected, other_results)

    def _run_trial(
        self, trainer: Trainer, fold: Fold, number: int, values: dict[str, Any]
    ) -> tuple[TrainingResult, float]:
        """Return the trained model and the validation F1 of its QDA."""
        name = f"{f'fold {fold.number}' if fold.number else 'final'}, trial {number}"
        with self.tracker.start_nested_run(name, values):
            result = self.train_fold(trainer, fold, f"Training {name}")
            rows, _ = build_fold_predictions(
                trainer.volumes, result, self.recipe.training.threshold
            )
            counts = [
                np.bincount(
                    classify_outcomes(label_rows["truth"], label_rows["predicted"]), minlength=4
                )
                for _, label_rows in rows.query("split == 'validation'").groupby("label")
            ]
            by_label = compute_rates(np.array(counts))["f1"]
            f1 = float(np.nan_to_num(average_labels(by_label, ~np.isnan(by_label))))
            self.tracker.log_metrics({"validation_qda_f1": f1}, result.best_epoch)
        return result, f1

    def evaluate_models(self, data: TrainingData, results: SearchResult) -> Evaluation:
        """Score the test split once, beside the score on the other kind of split."""
        recipe, parameters = self.recipe, self.parameters
        main = super().evaluate_models(data, results.selected)
        other = evaluate_folds(
            "", data.provenance, data.volumes, results.other_split, recipe.training.threshold
        )
        by_subject, by_frame = (
            (other, main) if data.splits.final.tests_training_subjects else (main, other)
        )
        inflation = {"by_subject": by_subject.test[MEAN], "by_frame": by_frame.test[MEAN]}
        self.tracker.log_test_scores(inflation)
        tables = [
            *build_emote_tables(
                data.corpus, main.test, recipe.protocol, parameters.corpus, parameters.cleaning
            ),
            build_inflation_table(**inflation),
            Table("search", "The random search.", results.table),
        ]
        scores = main.extra_scores | {"inflation": inflation}
        return replace(main, tables=main.tables + tables, extra_scores=scores)

    def package_model(
        self, data: TrainingData, results: SearchResult, evaluation: Evaluation
    ) -> ModelDirectory:
        return super().package_model(data, results.selected, evaluation)

    def build_report(
        self, data: TrainingData, results: SearchResult, evaluation: Evaluation
    ) -> Report:
        return super().build_report(data, results.selected, evaluation)
