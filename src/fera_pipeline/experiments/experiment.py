"""The steps from face crops to a scored model. A family overrides those in which it differs.

PyTorch and Matplotlib are imported where they are used, so that other pipelines start quickly.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from fera_pipeline.core.cache import StoredClips, compute_fingerprint
from fera_pipeline.core.dotted_keys import flatten_settings
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.sample.expressions import generate_expressions
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.terminal import print_evaluation, warn_of_exclusions
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.experiments.preparation import DataPreparation
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.labels import classes, cleaning
from fera_pipeline.labels.selection import select_labels
from fera_pipeline.labels.splits import Fold, Splits
from fera_pipeline.models.config import BACKBONE_NAME, locate_weights
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.duplicates import find_leaked_copies, move_validation_copies
from fera_pipeline.store.volumes import Volumes, build_volumes
from fera_pipeline.training import packaging
from fera_pipeline.training.recipes import SHARED_GROUPS, Recipe
from fera_pipeline.training.results import TrainingResult

if TYPE_CHECKING:
    from fera_pipeline.training.trainer import Trainer


@dataclass(frozen=True)
class TrainingData:
    """The input of training. `derived_inputs` is the result of `Experiment.derive_inputs`."""

    corpus: Corpus
    splits: Splits
    crops: StoredClips
    volumes: Volumes
    provenance: Provenance
    derived_inputs: Any = None


class Experiment[RecipeType: Recipe](DataPreparation[RecipeType]):
    """Trains one multi-label model on each fold.

    `train_models` returns a list of `TrainingResult` and `evaluate_models` an `Evaluation`. A
    subclass may use other types, if it also overrides the steps that receive them.
    """

    PARAMETER_GROUPS: ClassVar = BaseExperiment.PARAMETER_GROUPS
    # The names of the node and of the dataset of `derive_inputs`, if the experiment has that step.
    DERIVED_INPUTS: ClassVar[tuple[str, str] | None] = None

    @property
    def seed(self) -> int:
        """The seed of training."""
        return self.parameters.seed + self.replica - 1

    @property
    def backbones(self) -> Sequence[str]:
        return self.recipe.backbones

    def uses_parameter(self, name: str, value: Any) -> bool:
        group, _, key = name.partition(".")
        if name == "worst_errors":  # other reports lack a saved model for each fold
            return type(self).build_report is Experiment.build_report
        if group == self.recipe_group:
            return self.recipe.uses_setting(key)
        shared = flatten_settings(self.recipe.select_shared_settings({group: {key: value}}))
        is_shared = value in (None, shared.get(name), shared.get(key))
        return super().uses_parameter(name, value) or (is_shared and self.recipe.uses_setting(name))

    def list_parameters(self) -> dict[str, Any]:
        """A setting that every pipeline has gets its shared name: one column in MLflow."""
        values = super().list_parameters()
        settings = self.recipe.model_dump(mode="json", exclude={"family", "input"})
        for name, value in flatten_settings(settings).items():
            is_shared = not self.recipe_group or name.partition(".")[0] in SHARED_GROUPS
            is_shared |= name == "model.backbone" and bool(re.match(BACKBONE_NAME, value))
            if self.recipe.uses_setting(name):
                values[name if is_shared else f"{self.recipe_group}.{name}"] = value
        return values

    def select_labels(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        """By default, select the AUs that papers on the corpus report, or else all."""
        settings = self.parameters.corpus
        names = select_labels(corpus, settings.aus or ["standard"])
        if settings.aus:
            return corpus, names
        if settings.format == "elan" and set(names) <= set(EXPRESSIONS):
            raise InputError(
                f"{corpus.name} has no AUs, only {', '.join(names)}. Use train_expression, or "
                "name the labels to learn in corpus.aus."
            )
        learnable, names = cleaning.select_learnable_labels(corpus, names)
        warn_of_exclusions(learnable.exclusions[len(corpus.exclusions) :])
        return learnable, names

    def estimate_weight_count(self, label_count: int) -> int:
        return sum(locate_weights(name).stat().st_size // 4 for name in self.backbones)

    def derive_inputs(
        self, corpus: Corpus, crops: StoredClips, flow: StoredClips | None = None
    ) -> Any:
        """Compute what the network reads in place of the crops, if anything."""

    def build_training_data(
        self, corpus: Corpus, splits: Splits, crops: StoredClips, derived_inputs: Any = None
    ) -> TrainingData:
        config = self.recipe.build_config()
        volumes = build_volumes(corpus, crops, config.window.frame_rate, config.is_temporal)
        is_shuffled = self.parameters.cleaning.shuffle
        provenance = Provenance.from_training(corpus, crops, volumes, splits, is_shuffled)
        return TrainingData(corpus, splits, crops, volumes, provenance, derived_inputs)

    def prepare_data(self, sample_directory: Path) -> TrainingData:
        """Run every step that precedes training."""
        corpus = self.clean_labels(self.read_corpus(sample_directory))
        splits = self.split_subjects(corpus)
        self.check_disk_space(corpus)
        crops = self.crop_faces(corpus, splits)
        return self.build_training_data(corpus, splits, crops, self.derive_inputs(corpus, crops))

    def create_trainer(self, data: TrainingData) -> Trainer:
        return create_trainer(
            self.recipe, data.volumes, data.crops, self.store, data.derived_inputs
        )

    def list_folds(self, data: TrainingData) -> Sequence[Fold]:
        """Return the folds to train on. The last gives the model to use."""
        return data.splits.training_folds

    def train_fold(
        self, trainer: Trainer, fold: Fold, title: str, metric_prefix: str = "", **options: Any
    ) -> TrainingResult:
        """Call `trainer.train_fold`, and report its epochs and whether it was a cache hit."""
        on_epoch = partial(self.tracker.log_epoch, prefix=metric_prefix)
        result = trainer.train_fold(fold, self.seed, title, on_epoch, **options)
        if result.is_cached:
            self.tracker.log_cache_hit(title)
        return result

    def train_models(self, data: TrainingData) -> Any:
        trainer, folds = self.create_trainer(data), self.list_folds(data)
        # A fold without held-out subjects is calibrated on the other folds' test outputs.
        trainer.train_on_cluster(
            [fold for fold in folds if fold.test or fold.validation], self.seed
        )
        results: list[TrainingResult] = []
        for fold in folds:
            title, prefix = f"Training fold {fold.number}", f"fold_{fold.number}/"
            if fold is folds[-1]:
                title, prefix = "Training", "final/" * (len(folds) > 1)
            others = None if fold.test or fold.validation else results
            results.append(self.train_fold(trainer, fold, title, prefix, calibration_fits=others))
        return results

    def evaluate_models(self, data: TrainingData, results: Any) -> Any:
        """Choose thresholds on the validation subjects, and score the test subjects once."""
        folds = [result.fold for result in results]
        evaluation = evaluate_folds(
            self.recipe.build_config().title,
            data.provenance,
            data.volumes,
            results,
            self.recipe.training.threshold,
            find_leaked_copies(folds, data.volumes.clips, data.crops),
        )
        self.tracker.log_evaluation(evaluation)
        return evaluation

    def package_model(self, data: TrainingData, results: Any, evaluation: Any) -> ModelDirectory:
        return packaging.package_model(
            data.corpus, self.recipe, data.volumes, results, evaluation, self.seed
        )

    def hash_sources(self) -> list[str]:
        """Return a hash of the user's code for each setting that is an import path."""
        return self.recipe.training.hash_sources()

    def describe_settings(self, result: TrainingResult | None = None) -> dict[str, Any]:
        """Return the settings for a report, with those that `result` used, if it is given."""
        groups = self.parameters.model_dump(mode="json", include=set(self.PARAMETER_GROUPS))
        settings = self.recipe.model_dump(mode="json")
        if result:
            settings = packaging.describe_settings(self.recipe, result)
        if hashes := self.hash_sources():  # so that `fera compare` tells an edited loss apart
            settings["source_hash"] = compute_fingerprint(*hashes)
        return settings | groups | {"seed": self.seed}

    def build_report(self, data: TrainingData, results: Any, evaluation: Any) -> Report:
        from fera_pipeline.evaluation.model_report import build_model_report
        from fera_pipeline.evaluation.worst_errors import add_worst_errors
        from fera_pipeline.models.model import Model

        print_evaluation(evaluation)
        report = build_model_report(evaluation, results, self.describe_settings(results[-1]))
        if (count := self.parameters.worst_errors) and self.uses_parameter("worst_errors", count):
            rows, directory = evaluation.test_rows, self.package_model(data, results, evaluation)
            inputs = data.corpus, data.volumes, data.crops, self.store
            models = {
                n: Model(directory.folds.get(f"fold_{n}", directory)) for n in set(rows["fold"])
            }
            add_worst_errors(report, rows, models, *inputs, count)
        return report


class ClassExperiment[RecipeType: Recipe](Experiment[RecipeType]):
    """For mutually exclusive classes. Its sample is of expressions, in CK+'s layout."""

    # Whether a corpus that has the seven basic expressions is reduced to those by default.
    PREFERS_BASIC_EXPRESSIONS: ClassVar[bool] = True

    def get_corpus_settings(self, sample_directory: Path) -> CorpusSettings:
        settings = self.parameters.corpus
        if settings.root is not None or settings.format not in ("fera17", "ck_plus"):
            return super().get_corpus_settings(sample_directory)
        root = generate_expressions(sample_directory.with_name("expression_sample"))
        return settings.model_copy(update={"root": str(root), "format": "ck_plus"})

    def read_corpus(self, sample_directory: Path) -> Corpus:
        corpus = super().read_corpus(sample_directory)
        if self.parameters.corpus.root is not None:
            return corpus
        return replace(corpus, clips=corpus.clips.assign(face="foreground", fold=0))

    def select_labels(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        names = self.parameters.corpus.aus
        return corpus, classes.select_classes(corpus, names, self.PREFERS_BASIC_EXPRESSIONS)

    def select_frames(self, corpus: Corpus) -> Corpus:
        return classes.keep_single_class(corpus)

    def list_folds(self, data: TrainingData) -> Sequence[Fold]:
        clips = data.volumes.clips
        return [
            move_validation_copies(fold, clips, data.crops) for fold in data.splits.training_folds
        ]
