"""Training Chudasama et al.'s six models."""

import warnings
from functools import partial

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor, nn

from fera_pipeline.core.cache import compute_fingerprint, write_entry
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.experiments.deep_svm.sweep import Machines, compute_kernel_matrices, fit_machines
from fera_pipeline.experiments.fer_studies.settings import STUDY_SIZE
from fera_pipeline.experiments.shallow_deep import networks
from fera_pipeline.experiments.shallow_deep.features import fit_eigenfaces, select_gabor_features
from fera_pipeline.experiments.shallow_deep.gabor import build_gabor_bank, build_response_weights
from fera_pipeline.experiments.shallow_deep.settings import ShallowDeepRecipe
from fera_pipeline.labels.splits import Fold
from fera_pipeline.labels.valence import group_indices_by_valence
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.store.volumes import WindowChunks
from fera_pipeline.training.losses import MultiClass
from fera_pipeline.training.trainer import Trainer, TrainingJob

BLOCK_SIZE = 2048


class ShallowDeepTrainer(Trainer[ShallowDeepRecipe]):
    SCORED_SPLITS = ("train", "validation", "test")

    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        targets, model = self.volumes.targets, self.recipe.models[0]
        if model == "cnn":
            return self._fit_cnn(job, targets)
        if model == "hierarchy":
            groups = group_indices_by_valence(self.volumes.label_names)
            group_targets = np.column_stack([targets[:, group].max(axis=1) for group in groups])
            class_targets = [
                np.where(group_targets[:, [index]] == 1, targets[:, group], np.int8(UNKNOWN))
                for index, group in enumerate(groups)
            ]
            stages = [self._fit_cnn(job, stage) for stage in (group_targets, *class_targets)]
            return networks.build_hierarchy(stages, groups)
        features, feature_count = self._fit_features(job.fold, job.seed)
        if model.endswith("svm"):
            return self._fit_svm(job, features)
        network = networks.build_shallow_network(features, feature_count, targets.shape[1])
        settings = self.recipe.get_training_settings(len(self.get_runs(job.fold, "train")))
        # Adam's step has the same size for every weight, so a wider layer needs a lower rate.
        rate = {"learning_rate": settings.learning_rate * min(300 / feature_count, 1)}
        self.run_stage(job, network, settings=settings.model_copy(update=rate))
        return network

    def _fit_cnn(self, job: TrainingJob, targets: np.ndarray) -> FaceNetwork:
        runs, class_count = self.get_runs(job.fold, "train"), targets.shape[1]
        runs = runs[(targets[runs.start] == 1).any(axis=1)]
        network = networks.build_cnn(self._apply_body(nn.Identity(), runs, False), class_count)
        self.add_augmentation(network, list(map(str, range(class_count))))
        objective = MultiClass.create(targets, runs.start, self.recipe.training.class_weighting)
        self.run_stage(job, network, objective, runs, self.recipe.get_training_settings(len(runs)))
        return network

    @torch.no_grad()
    def _apply_body(self, body: nn.Module, runs: WindowChunks, normalise: bool = True) -> Tensor:
        """Return the outputs of `body` for the runs' greyscale crops."""
        frames = networks.build_grey_frames(body, normalise)
        blocks = (
            self.read_crops(runs[i : i + BLOCK_SIZE]) for i in range(0, len(runs), BLOCK_SIZE)
        )
        return torch.cat([frames(torch.from_numpy(block)) for block in blocks])

    def _fit_features(self, fold: Fold, seed: int) -> tuple[nn.Module, int]:
        """Return the standardised features and their count. An SVM and a network share them."""
        recipe, runs = self.recipe, self.get_runs(fold, "train")
        faces = self._apply_body(nn.Identity(), runs)
        if recipe.models[0].startswith("eigenfaces"):
            projection = networks.Projection(fit_eigenfaces(faces, recipe.components, seed), False)
        else:
            truth, gabor = self.volumes.targets[runs.start].argmax(axis=1), recipe.gabor
            entry = self.store.get_entry_path(
                "gabor", compute_fingerprint(faces.numpy(), truth), gabor, seed
            )
            if not entry.exists():
                with write_entry(entry) as directory:
                    planes = faces[:, 0].to("cpu" if self.device.type == "mps" else self.device)
                    selected = select_gabor_features(
                        planes, truth, gabor.rounds, gabor.candidates, seed, directory
                    )
                    np.save(directory / "chosen.npy", selected)
            weights = build_response_weights(
                build_gabor_bank(STUDY_SIZE), np.load(entry / "chosen.npy")
            )
            projection = networks.Projection(weights, complex_pairs=True)
        rows = projection(faces)
        return nn.Sequential(projection, networks.Standardise(rows)), rows.shape[1]

    def _fit_svm(self, job: TrainingJob, features: nn.Module) -> FaceNetwork:
        """Return the grid's best on the validation split, fitted to `svm.most_frames` faces."""
        settings, targets = self.recipe.svm, self.volumes.targets
        train, validation = (self.get_runs(job.fold, split) for split in ("train", "validation"))
        truth, expected = (targets[runs.start].argmax(axis=1) for runs in (train, validation))
        sampled = np.random.default_rng(job.seed).permutation(len(train))[: settings.most_frames]
        train_indices = np.union1d(sampled, np.unique(truth, return_index=True)[1])
        features, train_count = nn.Sequential(features, networks.UnitLength()), len(train_indices)
        rows = torch.cat(
            [self._apply_body(features, runs) for runs in (train[train_indices], validation)]
        ).numpy()
        matrices = compute_kernel_matrices(
            rows, np.arange(train_count), settings.kernels, self.device
        )
        candidates: list[Machines] = []
        with (
            show_progress(job.title, len(settings.kernels) * len(settings.c), "fits") as advance,
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            for kernel, matrix in zip(settings.kernels, matrices, strict=True):
                data = matrix[:train_count], truth[train_indices], targets.shape[1]
                solve = partial(
                    fit_machines,
                    *data,
                    "one_against_one",
                    class_weight=self.recipe.svm_class_weight,
                )
                for c, machines in zip(settings.c, map_in_threads(solve, settings.c), strict=True):
                    is_correct = (
                        machines.compute_scores(matrix[train_count:]).argmax(axis=1) == expected
                    )
                    sizes = {"features": rows.shape[1], "frames": train_count}
                    job.search.append(
                        {"kernel": kernel, "c": c, **sizes, "validation": is_correct.mean()}
                    )
                    candidates.append(machines)
                    advance(1)
        best = int(np.argmax([row["validation"] for row in job.search]))
        head = candidates[best].build_head(job.search[best]["kernel"], rows[:train_count])
        return FaceNetwork(networks.build_grey_frames(features, normalise=True), head)
