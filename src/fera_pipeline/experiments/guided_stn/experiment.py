"""The steps of `compare_guided_stn`."""

from collections.abc import Collection, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.fer_studies.experiment import StudyExperiment, print_report
from fera_pipeline.experiments.fer_studies.scores import Fits, Study, select_best_model
from fera_pipeline.experiments.fer_studies.settings import ZERO_R
from fera_pipeline.experiments.guided_stn.settings import (
    V3_COMPONENTS,
    StnRecipe,
    add_v3_components,
)
from fera_pipeline.experiments.protocols import CorpusSize, find_data_departures, select_departures
from fera_pipeline.experiments.registry import create_trainer
from fera_pipeline.labels.splits import Fold, Splits
from fera_pipeline.labels.valence import VALENCES, convert_to_valence
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.scoring import read_first_crops
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.guides import find_missing_landmarks, store_guides
from fera_pipeline.training.results import TrainingResult

if TYPE_CHECKING:
    from fera_pipeline.training.trainer import Trainer

EXAMPLE_FACE_COUNT = 4
# FER-2013's 35,887 faces less the 4,002 of surprise; at least AffectNet's eight expressions.
PAPER_CORPUS_SIZES = {"fer2013": CorpusSize(None, 31_885), "affectnet": CorpusSize(None, 290_000)}


class StnExperiment(StudyExperiment[StnRecipe]):
    """Classifies valence. The guided models read guide images in place of the crops."""

    DERIVED_INPUTS: ClassVar = ("draw_masks", "guides")

    def get_corpus_settings(self, sample_directory: Path) -> CorpusSettings:
        settings = super().get_corpus_settings(sample_directory)
        return settings.model_copy(update={"landmarks": self.recipe.needs_landmarks})

    def select_labels(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        return convert_to_valence(corpus), list(VALENCES)

    def split_subjects(self, corpus: Corpus) -> Splits:
        """The subjects on which the best mask is selected are never tested."""
        splits = super().split_subjects(corpus)
        if self.recipe.all_folds == "best" and len(self.recipe.guided_models) > 1:
            return splits.exclude_selection_subjects()
        return splits

    def derive_inputs(
        self, corpus: Corpus, crops: StoredClips, flow: StoredClips | None = None
    ) -> StoredClips:
        """Draw each face's guide image, whose channels are grey, landmark regions and saliency."""
        if not self.recipe.guided_models:
            return StoredClips({})
        return store_guides(corpus, crops, self.recipe.needs_landmarks, self.store)

    def _get_images(self, data: TrainingData, model: str) -> StoredClips:
        return data.derived_inputs if model in self.recipe.guided_models else data.crops

    def train_models(self, data: TrainingData) -> Fits:
        """Train every model on the first fold, and those of `stn.all_folds` on the others."""
        from fera_pipeline.experiments.guided_stn import training
        from fera_pipeline.training.cluster_training import train_on_cluster

        recipe, volumes, store, folds = self.recipe, data.volumes, self.store, self.list_folds(data)
        for name in recipe.models:
            if parent := training.load_parent_model(recipe.select_model(name)):
                training.check_no_subject_overlap(
                    parent, data.corpus.clips["person"].tolist(), data.crops
                )

        def create_model_trainer(name: str) -> Trainer:
            return create_trainer(
                recipe.select_model(name), volumes, self._get_images(data, name), store
            )

        def submit_trainings(names: Collection[str], selected_folds: Sequence[Fold]) -> None:
            networks = (name for name in add_v3_components(names) if name != "binary_v3")
            tasks = (
                partial(trainer.train_fold, fold, self.seed)
                for trainer in map(create_model_trainer, networks)
                for fold in selected_folds
            )
            train_on_cluster(store, recipe.training, tasks)

        @cache
        def fit_model(name: str, fold_index: int) -> TrainingResult:
            if name == ZERO_R:
                return training.build_zero_r(volumes, folds[fold_index], store)
            if name == "binary_v3":
                binary, saliency = (fit_model(part, fold_index) for part in V3_COMPONENTS)
                lacks_landmarks = find_missing_landmarks(volumes, data.derived_inputs)
                return training.build_fallback_model(binary, saliency, lacks_landmarks, store)
            return self.train_in_nested_run(create_model_trainer(name), folds[fold_index])

        submit_trainings(recipe.models, folds[:1])
        first_fold = {name: fit_model(name, 0) for name in (ZERO_R, *recipe.models)}
        continued = set(first_fold) if recipe.all_folds == "every" else set()
        if recipe.all_folds == "best":
            guided = {name: first_fold[name] for name in recipe.guided_models}
            continued = {
                ZERO_R,
                "baseline",
                select_best_model(volumes, guided) if guided else "cnn",
            }
        submit_trainings(continued & set(first_fold), folds[1:])
        return {
            name: [
                fit_model(name, index) for index in range(len(folds) if name in continued else 1)
            ]
            for name in first_fold
        }

    def build_report(self, data: TrainingData, results: Fits, evaluation: Study) -> Report:
        from fera_pipeline.experiments.guided_stn.report import build_stn_report
        from fera_pipeline.experiments.guided_stn.training import compute_transformer_stages

        volumes, missing_share = data.volumes, None
        runs = volumes.build_chunks(results[ZERO_R][0].fold.test, 1)
        runs = runs[np.random.default_rng(self.seed).permutation(len(runs))[:EXAMPLE_FACE_COUNT]]
        stages = {
            name: compute_transformer_stages(
                first, read_first_crops(volumes, self._get_images(data, name), runs)
            )
            for name, (first, *_) in results.items()
            if first.design and name != "cnn"
        }
        if self.recipe.needs_landmarks:
            missing_share = float(find_missing_landmarks(volumes, data.derived_inputs).mean())
        settings, departures = self.describe_settings(), self._find_departures(data)
        report = build_stn_report(evaluation, results, stages, missing_share, settings, departures)
        print_report(report)
        return report

    def _find_departures(self, data: TrainingData) -> list[str]:
        """Return how a run on one of the paper's corpora differs from the paper's protocol."""
        corpus, splits, recipe, parameters = data.corpus, data.splits, self.recipe, self.parameters
        if corpus.name not in PAPER_CORPUS_SIZES:
            return []
        parent = (
            ModelDirectory.read(recipe.start_from).card.corpus if recipe.start_from else "affectnet"
        )
        return find_data_departures(
            corpus, parameters.corpus, parameters.cleaning, PAPER_CORPUS_SIZES[corpus.name]
        ) + select_departures(
            {
                f"the split is {splits.method}": splits.method != "5 stratified folds by subject",
                f"stn.all_folds is {recipe.all_folds}, not every": recipe.all_folds != "every",
                "split.protocol is held_out, not select_on_test": not splits.selects_on_test,
                f"stn.start_from was trained on {parent}, not affectnet": parent != "affectnet",
            }
        )
