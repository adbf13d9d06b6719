"""Training Emote."""

import numpy as np
import torch

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import get_mirrored_indices
from fera_pipeline.experiments.emote.network import EmoteHead, build_emote_network
from fera_pipeline.experiments.emote.settings import EmoteRecipe
from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.config import AugmentationSettings
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.store.volumes import WindowChunks
from fera_pipeline.training.losses import MultiLabelSoftmax
from fera_pipeline.training.trainer import Trainer, TrainingJob

MIRROR_ONLY = AugmentationSettings(rotation=0, zoom=0, shift=0, colour=0, light=0, blur=0)


class EmoteTrainer(Trainer[EmoteRecipe]):
    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        """Fit the network by gradient descent, then the QDAs to its outputs."""
        volumes, labels = self.volumes, self.volumes.label_names
        network = build_emote_network(self.config, len(labels), len(volumes.intensity_labels))
        head, settings = network.head, self.recipe.augmentation or MIRROR_ONLY
        assert isinstance(head, EmoteHead)
        network.augmentation = Augmentation(settings)
        if settings.mirror and (indices := get_mirrored_indices(labels)):
            network.mirror = [*indices, len(labels)][: head.dense.out_features]
        runs = self._select_training_runs(job)
        self.run_stage(job, network, MultiLabelSoftmax(volumes.targets), runs)
        with torch.no_grad():
            batches = self.batches.iterate_batches(runs, 64, (0, 0))
            rows = torch.cat([network.eval().frames(images[:, 0]) for (images,) in batches])
        head.cpu().fit_qda(
            rows.cpu(), volumes.targets[runs.start], volumes.intensity_targets[runs.start]
        )
        return network

    def _select_training_runs(self, job: TrainingJob) -> WindowChunks:
        """Return the training frames, less the `neutral_dropped` share of those with no AU."""
        runs = self.get_runs(job.fold, "train")
        targets = self.volumes.targets[runs.start]
        neutral_indices = np.flatnonzero(~(targets == 1).any(axis=1))
        drop_count = round(self.recipe.neutral_dropped * len(neutral_indices))
        is_kept = np.ones(len(runs), bool)
        is_kept[np.random.default_rng(job.seed).permutation(neutral_indices)[:drop_count]] = False
        for column in targets.T:  # a QDA needs both classes
            if not (column[is_kept] == 0).any():
                is_kept |= column == 0
        return runs[is_kept & (targets != UNKNOWN).any(axis=1)]

    def get_outputs(self) -> Outputs:
        return Outputs(intensities=list(self.volumes.intensity_labels))
