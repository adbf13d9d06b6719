"""The steps of `train_deep_svm`, which sweeps over croppings as well as classifiers."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.evaluation.evaluator import Evaluation, evaluate_rows
from fera_pipeline.evaluation.predictions import apply_thresholds, build_score_rows
from fera_pipeline.evaluation.terminal import warn_of_exclusions
from fera_pipeline.experiments.deep_svm.settings import SvmRecipe
from fera_pipeline.experiments.experiment import ClassExperiment, TrainingData
from fera_pipeline.labels.classes import subsample_training_frames
from fera_pipeline.labels.splits import Splits, split_by_subject
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.reporting.report import Report
from fera_pipeline.store.duplicates import find_leaked_copies
from fera_pipeline.store.frames import store_crops
from fera_pipeline.training.results import SvmSweep
from fera_pipeline.vision.settings import FaceSettings

MAX_LEAVE_ONE_OUT_SUBJECTS = 200


@dataclass(frozen=True)
class SweepResult:
    sweep: SvmSweep
    data_by_cropping: dict[str, TrainingData]

    @property
    def table(self) -> pd.DataFrame:
        return self.sweep.table


class SvmExperiment(ClassExperiment[SvmRecipe]):
    """The steps before training use the first of `svm.croppings`; training adds the others."""

    PREFERS_BASIC_EXPRESSIONS: ClassVar = False

    @property
    def face(self) -> FaceSettings:
        return self.recipe.get_face_settings(self.recipe.croppings[0])

    def clean_labels(self, corpus: Corpus) -> Corpus:
        """Subsample a large corpus: a kernel matrix is quadratic in the frame count."""
        corpus = super().clean_labels(corpus)
        return subsample_training_frames(
            corpus, self.recipe.most_frames, "svm.most_frames", self.parameters.seed
        )

    def split_subjects(self, corpus: Corpus) -> Splits:
        """Leave one subject out, unless there are folds, a test partition, or many subjects."""
        clips, settings = corpus.clips, self.recipe.split
        if settings.protocol == "select_on_test":
            raise InputError("The sweep shows every setting's test score. Unset split.protocol.")
        count = clips.loc[~clips["train_only"], "subject"].nunique()
        has_test_partition = (clips["partition"] == "test").any()
        has_folds = settings.folds or settings.file or settings.fold
        if has_folds or has_test_partition or count > MAX_LEAVE_ONE_OUT_SUBJECTS:
            return super().split_subjects(corpus)
        settings = settings.model_copy(update={"folds": max(count, 2)})
        splits = split_by_subject(corpus, settings)
        return replace(splits, method="leave one subject out")

    def estimate_weight_count(self, label_count: int) -> int:
        return 0  # nothing is checkpointed

    def train_models(self, data: TrainingData) -> SweepResult:
        """Compute the features and each kernel matrix once, and fit every fold and setting."""
        from fera_pipeline.experiments.deep_svm.training import SvmStudy

        first, *others = self.recipe.croppings
        crops: dict[str, StoredClips] = {first: data.crops}
        crops |= {name: self._crop_with(name, data) for name in others}
        by_cropping = {
            name: self.build_training_data(data.corpus, data.splits, crops[name]) for name in crops
        }
        volumes = {name: by_cropping[name].volumes for name in crops}
        sweep = SvmStudy(self.recipe, volumes, crops, data.splits, self.store).run_sweep()
        self.tracker.log_text("sweep.json", sweep.table.to_json(orient="records", indent=1))
        return SweepResult(sweep, by_cropping)

    def _crop_with(self, cropping: str, data: TrainingData) -> StoredClips:
        face = self.recipe.get_face_settings(cropping)
        crops = store_crops(
            data.corpus, face, self.store, self.recipe.keeps_duplicates(data.splits)
        )
        warn_of_exclusions(crops.exclusions)
        return crops

    def evaluate_models(self, data: TrainingData, results: SweepResult) -> Evaluation:
        """Score each fold's test subjects with the setting that its validation subjects chose."""
        sweep, tables = results.sweep, []
        for fold in data.splits.folds:
            cropping, outputs_by_split = sweep.logits[fold.number]
            volumes = results.data_by_cropping[cropping].volumes
            for split, (timesteps, values) in outputs_by_split.items():
                logits = np.full(volumes.targets.shape, np.nan, np.float32)
                logits[timesteps] = values
                rows = build_score_rows(volumes, logits, getattr(fold, split))
                tables.append(apply_thresholds(rows, {}, fold.number, split, exclusive=True))
        data, swept = results.data_by_cropping[sweep.cropping], set(sweep.table["cropping"])
        reason = "This cropping detected too few faces to train on, so the sweep omits it."
        omitted = [
            Exclusion(name, reason) for name in results.data_by_cropping if name not in swept
        ]
        evaluation = evaluate_rows(
            self.recipe.build_config().title,
            replace(data.provenance, exclusions=(*omitted, *data.provenance.exclusions)),
            pd.concat(tables, ignore_index=True),
            pd.DataFrame(),
            sweep.final.outputs,
            {fold.number: {} for fold in data.splits.training_folds},
            find_leaked_copies(data.splits.folds, data.volumes.clips, data.crops),
        )
        self.tracker.log_evaluation(evaluation)
        return evaluation

    def package_model(
        self, data: TrainingData, results: SweepResult, evaluation: Evaluation
    ) -> ModelDirectory:
        """Package the final model alone: there may be a fold for every subject."""
        final, cropping = results.sweep.final, results.sweep.cropping
        if (data.corpus.clips["face"] == cropping).all():
            # Otherwise FER-2013's `none` would disable face detection in videos.
            face = final.design["face"] | {"method": None}
            final = replace(final, design=final.design | {"face": face})
        return super().package_model(results.data_by_cropping[cropping], [final], evaluation)

    def build_report(
        self, data: TrainingData, results: SweepResult, evaluation: Evaluation
    ) -> Report:
        from fera_pipeline.experiments.deep_svm.report import add_sweep

        report = super().build_report(data, [results.sweep.final], evaluation)
        add_sweep(report, results.table)
        return report
