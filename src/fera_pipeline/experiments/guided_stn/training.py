"""Training the spatial transformers, and the two models of their table that need no training."""

from pathlib import Path

import numpy as np
import torch

from fera_pipeline.core.cache import Store, StoredClips
from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.subjects import compute_person_fingerprints
from fera_pipeline.experiments.guided_stn.network import Transformer, build_stn_network
from fera_pipeline.experiments.guided_stn.settings import StnConfig, StnRecipe
from fera_pipeline.labels.splits import Fold
from fera_pipeline.labels.valence import VALENCES
from fera_pipeline.models.directory import CARD, ModelDirectory
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.weights import load_weights
from fera_pipeline.store.duplicates import find_copies
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.results import TrainingResult
from fera_pipeline.training.trainer import Trainer, TrainingJob


def load_parent_model(recipe: StnRecipe) -> ModelDirectory | None:
    """Load the same model from the run in `start_from`, or else its top-level model."""
    if not recipe.start_from:
        return None
    directory = Path(recipe.start_from, recipe.models[0])
    model = ModelDirectory.read(directory if (directory / CARD).exists() else recipe.start_from)
    if model.card.family != "stn":
        raise InputError(
            f"stn.start_from: {recipe.start_from} is another kind of model "
            f"({model.card.signature.title}). Give a run of compare_guided_stn."
        )
    return model


def check_no_subject_overlap(model: ModelDirectory, people: list[str], crops: StoredClips) -> None:
    """Raise `InputError` if `model` was trained on any of `people` or `crops`: all get tested."""
    overlap = set(model.card.seen_people).intersection(compute_person_fingerprints(people))
    if overlap or find_copies(model.read_seen_images(), crops):
        raise InputError(
            f"stn.start_from was trained on {model.card.corpus}, including faces that would be "
            "tested here. Start from a model of another corpus."
        )


class StnTrainer(Trainer[StnRecipe]):
    """For a guided model, `crops` are guide images."""

    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        network = build_stn_network(self.config, len(self.volumes.label_names))
        if self.parent:  # not strict, since the simple CNN has no localiser
            network.load_state_dict(load_weights(self.parent.files), strict=False)
        self.add_augmentation(network)
        face_count = len(self.get_runs(job.fold, "train"))
        self.run_stage(job, network, settings=self.recipe.get_training_settings(face_count))
        return network

    def load_parent(self) -> ModelDirectory | None:
        return load_parent_model(self.recipe)


@torch.no_grad()
def compute_transformer_stages(result: TrainingResult, images: np.ndarray) -> np.ndarray:
    """Return (3, images, size, size) uint8: `compute_stages` of a trained model."""
    network = build_stn_network(StnConfig(**result.design), len(VALENCES))
    network.load_state_dict(load_weights({path.name: path for path in result.directory.iterdir()}))
    body, planes = network.frames.body, torch.from_numpy(images).permute(0, 3, 1, 2)
    assert isinstance(body, Transformer)
    stages = torch.stack(body.compute_stages(network.frames.convert_channels(planes / 255)))[
        :, :, 0
    ]
    return (127.5 * (stages + 1)).round().byte().numpy()


def build_fallback_model(
    binary: TrainingResult, saliency: TrainingResult, lacks_landmarks: np.ndarray, store: Store
) -> TrainingResult:
    """Build the paper's v3, which uses the saliency model for faces without landmarks."""
    logits = np.where(lacks_landmarks[:, None], saliency.load_logits(), binary.load_logits())
    return TrainingResult.store_logits(binary.fold, logits, store)


def build_zero_r(volumes: Volumes, fold: Fold, store: Store) -> TrainingResult:
    """Build ZeroR, which predicts the most frequent class of the training split."""
    counts = (volumes.targets[volumes.select_timesteps(fold.train)] == 1).sum(axis=0)
    logits = (
        Outputs(exclusive=True)
        .postprocess_outputs(np.log(counts[None] + 1.0))
        .repeat(len(volumes.targets), 0)
    )
    return TrainingResult.store_logits(fold, logits, store)
