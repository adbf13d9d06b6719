"""The one way from volumes to a model. Caching, calibration and export serve every family."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from fera_pipeline.core.cache import Store, StoredClips, compute_fingerprint, write_entry
from fera_pipeline.core.devices import choose_device
from fera_pipeline.core.label_names import get_mirrored_indices
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.evaluation.held_out import EpochScores
from fera_pipeline.labels.splits import Fold
from fera_pipeline.models import scoring
from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.compiling import compile_face_network
from fera_pipeline.models.config import Precision, locate_weights
from fera_pipeline.models.directory import ModelDirectory, save_seen_images
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.inputs import FrozenFeatures
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.runtime import Runtime
from fera_pipeline.models.signature import Signature
from fera_pipeline.models.trainable import Trainable
from fera_pipeline.models.weights import save_weights
from fera_pipeline.store.duplicates import get_image_digests
from fera_pipeline.store.features import StoredInput
from fera_pipeline.store.volumes import Volumes, WindowChunks
from fera_pipeline.training.batches import BatchLoader
from fera_pipeline.training.calibration import calibrate_labels, fit_temperature
from fera_pipeline.training.cluster_training import load_cached_result, train_on_cluster
from fera_pipeline.training.divergence import check_convergence, check_outputs
from fera_pipeline.training.loop import (
    SCORING_RUN_LENGTH,
    TrainingLoop,
    check_examples,
    predict_outputs,
)
from fera_pipeline.training.losses import (
    CustomLoss,
    MultiClass,
    MultiLabel,
    Objective,
    compute_class_weights,
)
from fera_pipeline.training.recipes import ClassRecipe, Recipe
from fera_pipeline.training.results import TrainingResult
from fera_pipeline.training.settings import TrainingSettings

QUANTIZATION_CROP_COUNT = 192
EXPORT_CHECK_CROP_COUNT = 128
DIVERGENCE_CHECK_WINDOW_COUNT = 32


@dataclass
class TrainingJob:
    """The state of one fold's training. Epochs are numbered consecutively across its stages.

    Attributes:
        search: a row for each setting that `fit_model` tried.
        settings: those of the first stage.
        raw_outputs: (timesteps, outputs) held-out outputs, if `fit_model` computes them itself.
    """

    fold: Fold
    seed: int
    title: str
    entry: Path
    on_epoch: Callable[[EpochScores], None]
    history: list[EpochScores] = field(default_factory=list)
    best_epoch: int = 0
    search: list[dict[str, Any]] = field(default_factory=list)
    checkpoints: list[Path] = field(default_factory=list)
    settings: TrainingSettings | None = None
    raw_outputs: np.ndarray | None = None


class Trainer[RecipeType: Recipe]:
    """Trains `recipe` on any fold, with any seed. A model family implements `fit_model`.

    Attributes:
        features: the stored outputs of frozen stages, for a family that trains on those.
        parent: the saved model that training starts from.
    """

    SCORED_SPLITS: ClassVar[tuple[str, ...]] = ("validation", "test")

    def __init__(
        self,
        recipe: RecipeType,
        volumes: Volumes,
        crops: StoredClips,
        store: Store,
        features: FrozenFeatures | None = None,
    ) -> None:
        self.recipe, self.volumes, self.crops, self.store = recipe, volumes, crops, store
        self.config: Any = recipe.build_config()
        self.device = choose_device(recipe.training.device)
        self.features, self.parent = features or self.extract_features(), self.load_parent()

    def fit_model(self, job: TrainingJob) -> Trainable:
        """Build the network and fit it to `job.fold`; `run_stage` does so by gradient descent."""
        raise NotImplementedError

    def extract_features(self) -> FrozenFeatures | None:
        return None

    def load_parent(self) -> ModelDirectory | None:
        return None

    def get_outputs(self) -> Outputs:
        """Return the meaning of the network's outputs, before calibration."""
        return Outputs(exclusive=isinstance(self.recipe, ClassRecipe))

    def get_key_parts(self) -> list[Any]:
        """Return everything that determines the result, except the fold and the seed."""
        volumes, parent = self.volumes, self.parent
        clips = volumes.clips["clip"]
        return [
            self.config,
            self.recipe.model_dump(mode="json", exclude={"split"}),
            self.recipe.training.hash_sources(),
            self.device.type,
            [[stream.entries[clip].name for clip in clips] for stream in self._streams],
            volumes.clips["subject"].tolist(),
            volumes.label_names,
            volumes.intensity_labels,
            *(volumes.source, volumes.segments, volumes.targets, volumes.intensity_targets),
            [hash_file(locate_weights(source)) for source in self.recipe.backbones],
            parent and (parent.card.labels, parent.card.seen_people),
            *map(hash_file, parent.files.values() if parent else ()),
        ]

    @property
    def _streams(self) -> Sequence[StoredClips]:
        return self.features.streams if self.features else [self.crops]

    @property
    def signature(self) -> Signature:
        return self.features.signature if self.features else self.config.build_signature()

    @cached_property
    def batches(self) -> BatchLoader:
        return BatchLoader(self.volumes, self._streams, self.signature.pads_with_black, self.device)

    def train_fold(
        self,
        fold: Fold,
        seed: int,
        title: str = "",
        on_epoch: Callable[[EpochScores], None] = lambda scores: None,
        calibration_fits: Sequence[TrainingResult] | None = None,
        export: bool = True,
    ) -> TrainingResult:
        """Train, resume from a checkpoint, or load from the store.

        Args:
            on_epoch: called for every epoch, including those that are loaded.
            calibration_fits: for a fold that trains on every subject, the folds whose test outputs
                calibrate it.
            export: whether to write the graphs and weights, which a search does not need.
        """
        fit_names = [result.directory.name for result in calibration_fits or ()]
        key = compute_fingerprint(*self.get_key_parts())
        entry = self.store.get_entry_path("fits", key, fold, seed, fit_names, export)
        if entry.exists():
            result = load_cached_result(fold, entry, on_epoch)
        else:
            job = TrainingJob(fold, seed, title, entry, on_epoch)
            if calibration_fits:
                job.raw_outputs = self._pool_test_outputs(calibration_fits)
            self._run_job(job, export)
            result = TrainingResult.read_entry(fold, entry, reused=False)
        return replace(result, signature=self.signature, features=self.features)

    def train_on_cluster(self, folds: Iterable[Fold], seed: int) -> None:
        """Train `folds` on the store's cluster, if it has one, so that `train_fold` loads them."""
        trainings = (partial(self.train_fold, fold, seed) for fold in folds)
        train_on_cluster(self.store, self.recipe.training, trainings)

    def _run_job(self, job: TrainingJob, export: bool) -> None:
        fold, volumes, parent = job.fold, self.volumes, self.parent
        self.check_fold(fold)
        torch.manual_seed(job.seed)
        network = self.fit_model(job).eval()
        if export and job.settings:  # in a search, a network that learns nothing is a result
            self._check_outputs(network, fold, job.settings)
        with write_entry(job.entry) as directory:
            precision = self.export_model(network.cpu(), job, directory) if export else "float32"
            raw = job.raw_outputs
            if raw is None:
                # Graphs are faster on a CPU, and int8 ones differ from the network.
                uses_graphs = export and (self.device.type == "cpu" or precision == "int8")
                raw = self.score_held_out(network, fold, directory if uses_graphs else None)
            outputs = self.get_outputs()
            outputs = outputs.model_copy(update={"calibration": self.fit_calibration(fold, raw)})
            np.save(directory / "raw.npy", raw)
            np.save(directory / "logits.npy", scoring.postprocess_volumes(outputs, volumes, raw))
            digests = get_image_digests(volumes.clips, self.crops, {*fold.train, *fold.validation})
            save_seen_images(digests.union(parent.read_seen_images() if parent else ()), directory)
            record = {
                "history": job.history,
                "best_epoch": job.best_epoch,
                "search": job.search,
                "precision": precision,
                "settings": job.settings.model_dump(mode="json") if job.settings else {},
                "device": self.device.type,
                "outputs": outputs.model_dump(),
                "design": self.config.model_dump(mode="json"),
                "inherited_people": parent.card.seen_people if parent else [],
            }
            (directory / "fit.json").write_text(json.dumps(record))
        for checkpoint in job.checkpoints:
            checkpoint.unlink(missing_ok=True)

    def check_fold(self, fold: Fold) -> None:
        """Raise `InputError` if `fold` cannot be trained or scored."""
        train, validation = self.get_runs(fold, "train"), self.get_runs(fold, "validation")
        check_examples(self.volumes, fold, train, validation)
        subjects = self._get_scored_subjects(fold)
        scoring.check_baseline_clips(self.get_outputs(), self.volumes, self.crops, subjects)

    def get_runs(self, fold: Fold, split: str, length: int = 1) -> WindowChunks:
        return self.volumes.select_split(fold, split).build_chunks(getattr(fold, split), length)

    def read_crops(self, runs: WindowChunks) -> np.ndarray:
        """Return the (runs, size, size, 3) uint8 crop at the start of each run."""
        return scoring.read_first_crops(self.volumes, self.crops, runs)

    def compute_class_weights(self, fold: Fold) -> np.ndarray:
        """Return the (2, labels) weights of absent and present in a multi-label loss."""
        weights = compute_class_weights(self.volumes.targets[self.get_runs(fold, "train").start])
        return weights if self.recipe.training.class_weighting else np.ones_like(weights)

    def build_objective(self, fold: Fold, label_smoothing: float = 0) -> Objective:
        """Return the default loss: a softmax for classes, else a cross-entropy for each label."""
        volumes, outputs = self.volumes, self.get_outputs()
        if outputs.exclusive:
            timesteps = self.get_runs(fold, "train").start
            is_weighted = self.recipe.training.class_weighting
            return MultiClass.create(volumes.targets, timesteps, is_weighted, label_smoothing)
        targets = volumes.targets
        if outputs.intensities:
            targets = np.hstack([targets, volumes.intensity_targets])
        return MultiLabel(targets, torch.from_numpy(self.compute_class_weights(fold)))

    def add_augmentation(self, network: FaceNetwork, output_names: Sequence[str] = ()) -> None:
        """Apply `recipe.augmentation` in training. `output_names` default to the labels."""
        if settings := self.recipe.augmentation:
            network.augmentation = Augmentation(settings)
            if settings.mirror:
                names = output_names or self.volumes.label_names
                network.mirror = get_mirrored_indices(names, self.get_outputs().intensities)

    def run_stage(
        self,
        job: TrainingJob,
        network: Trainable,
        objective: Objective | None = None,
        runs: WindowChunks | None = None,
        settings: TrainingSettings | None = None,
        batches: BatchLoader | None = None,
    ) -> None:
        """Fit `network` by gradient descent, and leave the best epoch's weights in it.

        The defaults are `build_objective`, every training frame, `recipe.training` and `batches`.
        """
        fold, epoch_offset = job.fold, len(job.history)
        objective = objective or self.build_objective(fold)
        settings = settings or self.recipe.training
        if not settings.backbone_rate_factor:
            for parameter in network.get_backbone_parameters():
                parameter.requires_grad_(False)
        objective.custom_loss = CustomLoss(settings.loss) if settings.loss else None
        runs = self.get_runs(fold, "train") if runs is None else runs
        if not fold.validation:
            settings = settings.model_copy(update={"monitor": "last", "patience": None})

        def record_epoch(scores: EpochScores) -> None:
            job.history.append(scores | {"epoch": epoch_offset + scores["epoch"]})
            job.on_epoch(job.history[-1])

        checkpoint = self.store.root / "checkpoints" / f"{job.entry.name}-{len(job.checkpoints)}.pt"
        job.checkpoints.append(checkpoint)
        length = SCORING_RUN_LENGTH if any(network.temporal_context) else 1
        validation, seed = self.get_runs(fold, "validation", length), job.seed + epoch_offset
        progress = TrainingLoop(
            network,
            batches or self.batches,
            objective,
            runs,
            validation,
            settings,
            seed,
            checkpoint,
        ).fit_network(job.title, record_epoch)
        timesteps = {"train": runs.start, "validation": self.get_runs(fold, "validation").start}
        check_convergence(progress.history[progress.best_epoch - 1], objective, settings, timesteps)
        objective.remove_class_weights(network)
        job.best_epoch, job.settings = epoch_offset + progress.best_epoch, job.settings or settings

    def export_model(self, network: Any, job: TrainingJob, directory: Path) -> Precision:
        """Write the graphs and weights, and return the precision that reproduces `network`."""

        def sample_crops(split: str, count: int) -> np.ndarray:
            runs = self.get_runs(job.fold, split)
            indices = np.random.default_rng(job.seed).permutation(len(runs))[:count]
            return self.read_crops(runs[indices])

        crops = sample_crops("train", QUANTIZATION_CROP_COUNT)
        split = "validation" if job.fold.validation else "train"
        samples = sample_crops(split, EXPORT_CHECK_CROP_COUNT)
        precision = compile_face_network(network, self.recipe.precision, crops, directory, samples)
        save_weights(network.get_saved_weights(), directory)
        return precision

    def score_held_out(self, network: Trainable, fold: Fold, directory: Path | None) -> np.ndarray:
        """Return (timesteps, outputs) raw outputs for `SCORED_SPLITS`, and NaN elsewhere.

        Crops are scored by the graphs in `directory` if it is given, and else by `network`.
        """
        signature, subjects = self.signature, self._get_scored_subjects(fold)
        runs = scoring.build_scoring_chunks(signature, self.get_outputs(), self.volumes, subjects)
        if not directory or self.features:
            return predict_outputs(network, self.batches, runs)
        runtime = Runtime.from_directory(signature, directory)
        return scoring.compute_raw_outputs(runtime, self.volumes, [StoredInput([self.crops])], runs)

    def fit_calibration(self, fold: Fold, raw: np.ndarray) -> list[tuple[float, float]]:
        """Return `Outputs.calibration`, from the raw outputs of subjects not trained on."""
        outputs, volumes = self.get_outputs(), self.volumes
        timesteps = self.get_runs(fold, "validation" if fold.validation else "train").start
        timesteps = timesteps[~np.isnan(raw[timesteps, 0])]
        selection, targets = (
            np.s_[timesteps, : len(volumes.label_names)],
            volumes.targets[timesteps],
        )
        if outputs.exclusive:
            return fit_temperature(raw[selection], targets)
        logits = scoring.postprocess_volumes(outputs, volumes, raw)[selection]
        absent, present = self.compute_class_weights(fold)
        # The prior offset undoes the class weights, and restores the mean that a baseline removed.
        baseline = (raw[selection] - logits).sum(axis=0) / max(len(logits), 1)
        subject_count = len(fold.validation or fold.train)
        return calibrate_labels(logits, targets, subject_count, np.log(absent / present) + baseline)

    def _get_scored_subjects(self, fold: Fold) -> set[str]:
        return {subject for split in self.SCORED_SPLITS for subject in getattr(fold, split)}

    def _check_outputs(self, network: Trainable, fold: Fold, settings: TrainingSettings) -> None:
        runs = self.get_runs(fold, "train")
        runs = runs[:: max(len(runs) // DIVERGENCE_CHECK_WINDOW_COUNT, 1)]
        inputs = next(self.batches.iterate_batches(runs, len(runs), (0, 0)))[0].cpu().numpy()
        check_outputs(inputs, predict_outputs(network, self.batches, runs)[runs.start], settings)

    def _pool_test_outputs(self, results: Sequence[TrainingResult]) -> np.ndarray:
        pooled = np.full_like(results[0].load_raw_outputs(), np.nan)
        for result in results:
            is_tested = self.volumes.select_timesteps(result.fold.test)
            pooled[is_tested] = result.load_raw_outputs()[is_tested]
        return pooled
