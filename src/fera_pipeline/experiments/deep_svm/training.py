"""Ouellet's study: an SVM for every cropping, layer, strategy, kernel and C.

Each setting is fitted twice a fold. Without the validation subjects, it is scored on them, which
chooses the fold's setting. With them, it is scored on the test subjects.
"""

import copy
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning

from fera_pipeline.core.cache import Store, StoredClips, compute_fingerprint, write_entry
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import show_progress
from fera_pipeline.experiments.deep_svm.network import LayerFeatures, SvmNetwork
from fera_pipeline.experiments.deep_svm.settings import SvmConfig, SvmRecipe
from fera_pipeline.experiments.deep_svm.sweep import (
    RowSplit,
    compute_kernel_matrices,
    fit_machines,
    sweep_c_values,
)
from fera_pipeline.labels.splits import Fold, Splits
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.store.volumes import Volumes, WindowChunks
from fera_pipeline.training.calibration import fit_temperature
from fera_pipeline.training.results import SvmSweep
from fera_pipeline.training.trainer import Trainer, TrainingJob

BLOCK_SIZE = 64


class SvmTrainer(Trainer[SvmRecipe]):
    """Fits the SVM of `config`. A row is a labelled frame in which a face was found."""

    @cached_property
    def network(self) -> LayerFeatures:
        return LayerFeatures(self.recipe.model)

    @cached_property
    def runs(self) -> WindowChunks:
        return self.volumes.build_chunks(set(self.volumes.clips["subject"]), 1)

    @cached_property
    def truth(self) -> np.ndarray:
        return self.volumes.targets[self.runs.start].argmax(axis=1)

    @cached_property
    def _network_key(self) -> str:
        weights = (tensor.cpu().numpy() for tensor in self.network.state_dict().values())
        return compute_fingerprint(self.network.input_size, self.device.type, *weights)

    def get_key_parts(self) -> list[Any]:
        return [*super().get_key_parts(), self._network_key]

    def fit_model(self, job: TrainingJob) -> SvmNetwork:
        config, volumes = self.config, self.volumes
        rows, splits = self.load_features()[config.layer], self.split_rows(job.fold)
        columns = splits[1].train
        (matrix,) = compute_kernel_matrices(rows, columns, [config.kernel], self.device)
        options = len(volumes.label_names), config.strategy, config.c, self.recipe.svm_class_weight
        job.raw_outputs = np.full(volumes.targets.shape, np.nan, np.float32)
        for train, scored in splits:
            indices = np.searchsorted(columns, train)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                machines = fit_machines(matrix[np.ix_(train, indices)], self.truth[train], *options)
            scores = machines.compute_scores(matrix[np.ix_(scored, indices)])
            job.raw_outputs[self.runs.start[scored]] = scores
        frames: Any = copy.copy(self.network)
        frames.layers = (config.layer,)
        return SvmNetwork(frames, machines.build_head(config.kernel, rows[columns]))

    def load_features(self) -> dict[int, np.ndarray]:
        """Return each layer's (rows, features) float32, which one pass computes and stores."""
        volumes, layers = self.volumes, self.recipe.model.layers
        sources = [self.crops.entries[clip].name for clip in volumes.clips["clip"]]
        key = compute_fingerprint(self._network_key, sources, volumes.source, self.runs.start)
        entry = self.store.get_entry_path("layers", key, layers)
        if not entry.exists():
            network = self.network.to(self.device).to(memory_format=torch.channels_last)
            blocks = [
                [rows.cpu().numpy() for rows in network.extract_rows(images[:, 0], layers)]
                for (images,) in self.batches.iterate_batches(self.runs, BLOCK_SIZE, (0, 0))
            ]
            with write_entry(entry) as directory:
                for layer, parts in zip(layers, zip(*blocks, strict=True), strict=True):
                    np.save(directory / f"{layer}.npy", np.concatenate(parts))
        return {layer: np.load(entry / f"{layer}.npy", "c") for layer in layers}

    def get_rows(self, subjects: tuple[str, ...]) -> np.ndarray:
        return np.flatnonzero(self.volumes.select_timesteps(subjects)[self.runs.start])

    def split_rows(self, fold: Fold) -> tuple[RowSplit, RowSplit]:
        """Return the rows of the fit that is validated, and those of the fit that is tested."""
        train, validation, test = map(self.get_rows, (fold.train, fold.validation, fold.test))
        return RowSplit(train, validation), RowSplit(np.union1d(train, validation), test)

    def count_classes(self, subjects: tuple[str, ...]) -> np.ndarray:
        """Return the frames by class. Those without a face are included, and so count as wrong."""
        clips: np.ndarray = self.volumes.frames[:, 0]
        is_selected: np.ndarray = self.volumes.select_clips(subjects)[clips]
        return (self.volumes.truth[is_selected] == 1).sum(axis=0)

    def count_correct(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        truth: np.ndarray = self.truth[rows]
        return np.bincount(truth[scores.argmax(axis=1) == truth], minlength=scores.shape[1])

    def has_all_classes(self, fold: Fold) -> bool:
        classes = np.unique(self.truth[self.get_rows(fold.train)])
        return len(classes) == len(self.volumes.label_names)


@dataclass
class _Candidate:
    """A setting, its validation accuracy on a fold, and its scores for each held-out split."""

    accuracy: float
    config: SvmConfig
    validation: np.ndarray
    test: np.ndarray


def _average_by_class(correct_counts: np.ndarray, counts: np.ndarray) -> float:
    is_present: np.ndarray = counts > 0
    accuracies: np.ndarray = correct_counts[is_present] / counts[is_present]
    return float(accuracies.mean())


class SvmStudy:
    """The sweep. `volumes` and `crops` are by cropping."""

    def __init__(
        self,
        recipe: SvmRecipe,
        volumes: Mapping[str, Volumes],
        crops: Mapping[str, StoredClips],
        splits: Splits,
        store: Store,
    ) -> None:
        self.recipe, self.splits, self.trainers = recipe, splits, {}
        network = LayerFeatures(recipe.model)
        for cropping in volumes:
            trainer = SvmTrainer(recipe, volumes[cropping], crops[cropping], store)
            trainer.network = network
            if all(map(trainer.has_all_classes, splits.training_folds)):
                self.trainers[cropping] = trainer
        if not self.trainers:
            raise InputError(
                "Faces were found in too few training frames for every class to occur. Change "
                "svm.croppings."
            )

    def run_sweep(self) -> SvmSweep:
        recipe, folds = self.recipe, self.splits.training_folds
        test_subjects = tuple(subject for fold in folds for subject in fold.test)
        validation_counts = {
            cropping: {fold.number: trainer.count_classes(fold.validation) for fold in folds}
            for cropping, trainer in self.trainers.items()
        }
        best: dict[int, _Candidate] = {}
        results = []
        total = len(self.trainers) * len(recipe.model.layers) * len(recipe.classifier_types)
        with show_progress("Sweep", total * len(recipe.c) * len(folds), "fits") as advance:
            for config, fold_results in self._sweep_settings():
                trainer, accuracies = self.trainers[config.cropping], []
                test_correct = np.zeros(len(trainer.volumes.label_names))
                for fold, (tuning, final), (validation, test) in fold_results:
                    counts = validation_counts[config.cropping][fold.number]
                    correct = trainer.count_correct(tuning.scored, validation)
                    accuracies.append(_average_by_class(correct, counts))
                    test_correct += trainer.count_correct(final.scored, test)
                    if fold.number not in best or accuracies[-1] > best[fold.number].accuracy:
                        best[fold.number] = _Candidate(accuracies[-1], config, validation, test)
                accuracy = _average_by_class(test_correct, trainer.count_classes(test_subjects))
                results.append((config, {"validation": np.mean(accuracies), "test": accuracy}))
                advance(len(folds))
        chosen = [candidate.config for candidate in best.values()]
        table = pd.DataFrame(
            config.get_swept_values() | scores | {"chosen": chosen.count(config)}
            for config, scores in results
        )
        logits = {
            fold.number: self._calibrate(fold, best[fold.number]) for fold in self.splits.folds
        }
        config = best[self.splits.final.number].config
        trainer = self.trainers[config.cropping]
        trainer.config = config
        return SvmSweep(table, logits, trainer.train_fold(self.splits.final, seed=0))

    def _sweep_settings(self) -> Iterator[tuple[SvmConfig, Iterator]]:
        """Yield each setting, with each fold, its two `RowSplit` and their scores."""
        recipe, folds = self.recipe, self.splits.training_folds
        kernels = list(dict.fromkeys(kernel for _, kernel in recipe.classifier_types))
        for cropping, trainer in self.trainers.items():
            pairs = [trainer.split_rows(fold) for fold in folds]
            splits = [split for pair in pairs for split in pair]
            columns = np.unique(np.concatenate([split.train for split in splits]))
            for layer, rows in trainer.load_features().items():
                matrices = compute_kernel_matrices(rows, columns, kernels, trainer.device)
                for kernel, matrix in zip(kernels, matrices, strict=True):
                    for strategy in (
                        name for name, kind in recipe.classifier_types if kind == kernel
                    ):
                        options = splits, strategy, recipe.c, recipe.svm_class_weight
                        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                            all_scores = list(
                                sweep_c_values(matrix, columns, trainer.truth, *options)
                            )
                        for index, c in enumerate(recipe.c):
                            scores = all_scores[index :: len(recipe.c)]
                            score_pairs = zip(scores[::2], scores[1::2], strict=True)
                            config = recipe.build_svm_config(cropping, layer, strategy, kernel, c)
                            yield config, zip(folds, pairs, score_pairs, strict=True)

    def _calibrate(
        self, fold: Fold, best: _Candidate
    ) -> tuple[str, dict[str, tuple[np.ndarray, np.ndarray]]]:
        """Return the cropping, and for each held-out split its timesteps and their logits."""
        trainer = self.trainers[best.config.cropping]
        timesteps = {
            split: trainer.runs.start[trainer.get_rows(getattr(fold, split))]
            for split in ("validation", "test")
        }
        targets = trainer.volumes.targets[timesteps["validation"]]
        calibration = fit_temperature(best.validation, targets) if len(targets) else []
        outputs = Outputs(exclusive=True, calibration=calibration)
        return best.config.cropping, {
            split: (indices, outputs.postprocess_outputs(getattr(best, split)))
            for split, indices in timesteps.items()
        }
