"""The steps in which `train_au` differs from the default experiment."""

from dataclasses import replace

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import print_warning
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.subjects import compute_person_fingerprints
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.experiments.au.published import build_three_fold_tables
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.experiments.experiment import Experiment, TrainingData
from fera_pipeline.labels.splits import Splits, split_by_subject
from fera_pipeline.models.card import Card
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.training.results import TrainingResult


class AuExperiment(Experiment[AuRecipe]):
    def split_subjects(self, corpus: Corpus) -> Splits:
        """After cross-validation, the final model trains on every subject."""
        recipe = self.recipe
        if recipe.start_from:
            corpus = mark_parent_subjects(corpus, ModelDirectory.read(recipe.start_from).card)
        splits = split_by_subject(corpus, recipe.split, needs_validation=False)
        return splits.merge_final_validation()

    def evaluate_models(self, data: TrainingData, results: list[TrainingResult]) -> Evaluation:
        """Add the published scores, if the run follows their protocol."""
        evaluation = super().evaluate_models(data, results)
        published = build_three_fold_tables(
            data.corpus,
            evaluation,
            data.splits,
            self.recipe.per_person_baseline,
            self.parameters.corpus,
            self.parameters.cleaning,
        )
        return replace(evaluation, tables=evaluation.tables + published)


def mark_parent_subjects(corpus: Corpus, parent: Card) -> Corpus:
    """Mark the subjects that the `parent` model was trained or tuned on as `train_only`."""
    clips = corpus.clips
    is_known = np.isin(compute_person_fingerprints(clips["person"]), parent.seen_people)
    if (is_known | clips["train_only"]).all():
        raise InputError(
            f"The model in au.start_from was trained or tuned on every subject of {corpus.name}, "
            "so no subject is left to test. Add subjects, or start from another model. If these "
            "are other people under the same names, set corpus.people=NAME."
        )
    if count := clips.loc[is_known, "subject"].nunique():
        print_warning(
            f"The model in au.start_from was trained or tuned on {count} of the subjects, so they "
            "are not tested."
        )
    return replace(corpus, clips=clips.assign(train_only=clips["train_only"] | is_known))
