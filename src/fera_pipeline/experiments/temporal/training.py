"""Training the thesis's networks on the stored outputs of their frozen stages."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.core.label_names import get_mirrored_indices
from fera_pipeline.experiments.temporal.network import AugmentedNetwork
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.experiments.temporal.views import ViewExpertObjective, find_views
from fera_pipeline.models.backbone import get_pretrained_backbones
from fera_pipeline.models.compiling import export_head
from fera_pipeline.models.config import Precision
from fera_pipeline.models.frozen import extract_frozen_features
from fera_pipeline.models.inputs import FrozenFeatures
from fera_pipeline.models.network import Network
from fera_pipeline.models.weights import save_weights
from fera_pipeline.store.flows import store_flow
from fera_pipeline.training.batches import BatchLoader
from fera_pipeline.training.trainer import Trainer, TrainingJob


class ThesisTrainer(Trainer[ThesisRecipe]):
    features: FrozenFeatures

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._view_indices = np.empty(0, int)
        if self.recipe.model.view_experts:
            views, self._view_indices = find_views(self.volumes, self.crops, self.store)
            self.config = self.config.model_copy(update={"views": views})

    def get_key_parts(self) -> list[Any]:
        head = self.recipe.model.head
        return [*super().get_key_parts(), head and head.hash_source(), self._view_indices]

    def fit_model(self, job: TrainingJob) -> Network:
        config, settings, labels = self.config, self.recipe.training, self.volumes.label_names
        with torch.random.fork_rng(devices=[]):  # only the first call draws random numbers
            backbones = get_pretrained_backbones(self.recipe.build_config())
        network = Network(config, backbones, len(labels))
        if config.model.normalise and not config.trainable_stages:
            # Like a ridge penalty, it matters less with fewer features and more subjects.
            ratio = len(network.scale) / len(job.fold.train)
            network.noise_deviation = config.model.feature_noise * ratio**0.5
        # Runs share frames between windows; single frames make more varied batches on their own.
        length = min(settings.run_length, settings.batch_size) if config.is_temporal else 1
        runs = self.get_runs(job.fold, "train", length)
        objective: Any = self.build_objective(job.fold)
        if network.experts:
            objective = ViewExpertObjective.create(objective, self._view_indices, len(config.views))
            network.experts.returns_parts = True
        if augmentation := self.recipe.augmentation:
            mirror = (
                None if network.experts else get_mirrored_indices(labels)
            )  # it changes the view
            augmented = AugmentedNetwork(config, backbones, network, augmentation, mirror)
            images = [self.crops, self._flow] if config.uses_flow else [self.crops]
            batches = BatchLoader(self.volumes, images, False, self.device)
            self.run_stage(job, augmented, objective, runs, batches=batches)
        else:
            self.run_stage(job, network, objective, runs)
        if network.experts:
            network.experts.returns_parts = False
        return network

    @cached_property
    def _flow(self) -> StoredClips:
        if not self.config.uses_flow:
            return StoredClips({})
        return store_flow(self.crops, self.config.flow, self.volumes.frame_rate, self.store)

    def extract_features(self) -> FrozenFeatures:
        inputs = self.volumes.frame_rate, self.crops, self._flow
        return extract_frozen_features(self.config, *inputs, self.device, self.store)

    def export_model(self, network: Any, job: TrainingJob, directory: Path) -> Precision:
        export_head(network, get_pretrained_backbones(self.recipe.build_config()), directory)
        save_weights(network.state_dict(), directory)
        return self.features.precision
