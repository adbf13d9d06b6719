"""The steps of `compare_shallow_deep`."""

from functools import partial

from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.fer_studies.experiment import StudyExperiment, print_report
from fera_pipeline.experiments.fer_studies.scores import Fits, Study
from fera_pipeline.experiments.protocols import CorpusSize, find_data_departures, select_departures
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.experiments.shallow_deep.settings import ShallowDeepRecipe
from fera_pipeline.labels.classes import subsample_training_frames
from fera_pipeline.labels.valence import group_indices_by_valence
from fera_pipeline.reporting.report import Report

PAPER_CORPUS_SIZE = CorpusSize(None, 35_887)  # FER-2013 with PrivateTest, on which the paper tests


class ShallowDeepExperiment(StudyExperiment[ShallowDeepRecipe]):
    def clean_labels(self, corpus: Corpus) -> Corpus:
        """Subsample a very large corpus."""
        corpus, recipe = super().clean_labels(corpus), self.recipe
        if "hierarchy" in recipe.models:
            group_indices_by_valence(corpus.label_names)  # raises now, not after five other models
        return subsample_training_frames(
            corpus, recipe.most_frames, "shallow_deep.most_frames", self.parameters.seed
        )

    def train_models(self, data: TrainingData) -> Fits:
        from fera_pipeline.training.cluster_training import train_on_cluster

        folds = self.list_folds(data)
        trainers = {
            name: create_trainer(
                self.recipe.select_model(name), data.volumes, data.crops, self.store
            )
            for name in self.recipe.models
        }
        tasks = (
            partial(trainers[name].train_fold, fold, self.seed)
            for name in trainers
            for fold in folds
        )
        train_on_cluster(self.store, self.recipe.training, tasks)
        return {
            name: [self.train_in_nested_run(trainer, fold) for fold in folds]
            for name, trainer in trainers.items()
        }

    def build_report(self, data: TrainingData, results: Fits, evaluation: Study) -> Report:
        from fera_pipeline.experiments.shallow_deep.report import build_shallow_deep_report

        departures, splits, parameters = [], data.splits, self.parameters
        if data.corpus.name == "fer2013":
            departures = find_data_departures(
                data.corpus, parameters.corpus, parameters.cleaning, PAPER_CORPUS_SIZE
            ) + select_departures(
                {
                    f"the split is {splits.method}": not splits.is_official,
                    "split.protocol is select_on_test": splits.selects_on_test,
                }
            )
        report = build_shallow_deep_report(
            evaluation, results, self.describe_settings(), departures
        )
        print_report(report)
        return report
