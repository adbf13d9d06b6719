"""The training loop. It writes a checkpoint after every epoch, and resumes from it."""

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fera_pipeline.core.atomic import write_file
from fera_pipeline.core.devices import use_contiguous_layout
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.workers import show_progress
from fera_pipeline.evaluation.held_out import EpochScores
from fera_pipeline.labels.splits import Fold
from fera_pipeline.models.trainable import Trainable
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes, WindowChunks
from fera_pipeline.training.batches import BatchLoader
from fera_pipeline.training.distributed import ProcessGroup, run_in_processes
from fera_pipeline.training.losses import Objective
from fera_pipeline.training.results import get_monitored_metric
from fera_pipeline.training.settings import TrainingSettings
from fera_pipeline.training.step import Step

MIN_IMPROVEMENT = 0.002
WARM_UP_FRACTION = 0.05
STANDARDISATION_WINDOW_COUNT = 1024
SCORING_RUN_LENGTH = 32


@dataclass
class TrainingProgress:
    """The history of a training, and its best epoch. Epochs count from 1."""

    history: list[EpochScores] = field(default_factory=list)
    best_epoch: int = 0
    best_value: float = -math.inf
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    stale_epochs: int = 0

    def record_epoch(self, scores: EpochScores, monitor: str, network: Trainable) -> None:
        self.history.append(scores)
        value = get_monitored_metric(scores, monitor)
        has_improved = value > self.best_value + MIN_IMPROVEMENT
        self.stale_epochs = 0 if has_improved else self.stale_epochs + 1
        if value > self.best_value:
            self.best_epoch, self.best_value = len(self.history), value
            self.best_weights = {
                name: tensor.to("cpu", copy=True) for name, tensor in network.state_dict().items()
            }


@torch.no_grad()
def _compute_outputs(network: Trainable, batches: BatchLoader, runs: WindowChunks) -> Tensor:
    """Return (runs, length, outputs) on the batches' device."""
    network.eval()
    batch_size = max(128 // runs.length, 1) * (1 if batches.device.type == "cpu" else 4)
    return torch.cat(
        [
            network(batch)
            for batch in batches.iterate_batches(runs, batch_size, network.temporal_context)
        ]
    )


def predict_outputs(network: Trainable, batches: BatchLoader, runs: WindowChunks) -> np.ndarray:
    """Return (timesteps, outputs) float32 for the timesteps of `runs`, and NaN elsewhere."""
    timestep_count, label_count = batches.volumes.targets.shape
    if not len(runs):
        return np.full((timestep_count, label_count), np.nan, np.float32)
    run_outputs = _compute_outputs(network.to(batches.device), batches, runs).float().cpu().numpy()
    outputs = np.full((timestep_count, run_outputs.shape[-1]), np.nan, np.float32)
    timesteps = batches.volumes.get_timesteps(runs)
    outputs[timesteps[timesteps != NO_TIMESTEP]] = run_outputs[timesteps != NO_TIMESTEP]
    return outputs


@dataclass
class TrainingLoop:
    """A network, its data and its settings. `checkpoint` is the file that it resumes from."""

    network: Trainable
    batches: BatchLoader
    objective: Objective
    train: WindowChunks
    validation: WindowChunks
    settings: TrainingSettings
    seed: int
    checkpoint: Path

    def __post_init__(self) -> None:
        settings, length = self.settings, self.train.length
        self._targets = self.batches.volumes.get_chunk_targets(self.train, self.objective.targets)
        self._window_counts = (self._targets != UNKNOWN).any(axis=2).sum(axis=1)
        self._runs_per_batch = max(settings.batch_size // length, 1)
        max_windows = settings.windows_per_epoch or 2**62
        self._runs_per_epoch = min(len(self.train), -(-max_windows // length))
        # Limited too, or on a large corpus validation would take far longer than a short epoch.
        order = np.random.default_rng(self.seed).permutation(len(self.validation))
        max_runs = -(-max_windows // self.validation.length)
        self.validation = self.validation[np.sort(order[:max_runs])]

    def fit_network(self, title: str, on_epoch: Callable[[EpochScores], None]) -> TrainingProgress:
        """Train until validation stops improving, and leave the best weights in `network`."""
        progress = self._load_checkpoint()[0]
        settings, device = self.settings, self.batches.device
        epoch_count = settings.epochs - len(progress.history)
        total = round(self._window_counts.mean() * self._runs_per_epoch) * epoch_count
        self.network.cpu()  # or every process would first load it onto the first GPU
        with (
            show_progress(title, total, "windows") as advance,
            closing(run_in_processes(self._run_epochs, settings.processes, device.type)) as events,
        ):
            for event in events:
                if isinstance(event, TrainingProgress):
                    progress = event
                elif isinstance(event, int):
                    advance(event)
                else:
                    on_epoch(event)
        self.network.to(device).load_state_dict(progress.best_weights)
        return progress

    def _load_checkpoint(self) -> tuple[TrainingProgress, list[dict[str, Any]]]:
        """Return the checkpoint's progress, and the state of its `Step`."""
        if not self.checkpoint.exists():
            return TrainingProgress(), []
        state = torch.load(self.checkpoint, "cpu", weights_only=True)
        return TrainingProgress(**state["progress"]), state["step"]

    def _save_checkpoint(self, progress: TrainingProgress, step: Step) -> None:
        self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        # Given a path instead of a file, PyTorch does not report why a write failed.
        with write_file(self.checkpoint) as partial_path, partial_path.open("wb") as file:
            torch.save({"progress": vars(progress), "step": step.state_dict()}, file)

    def _run_epochs(self, group: ProcessGroup) -> Iterator[int | EpochScores | TrainingProgress]:
        """Yield each step's window count, each epoch's scores, and last the progress."""
        network, settings, device = self.network, self.settings, self.batches.device
        if device.type == "mps":
            use_contiguous_layout(network)
        step = Step(network.to(device), self.objective, settings, device, group)
        progress, state = self._load_checkpoint()
        # Reported from this read: a concurrent run may have advanced the checkpoint since the last.
        yield from progress.history
        if state:
            step.load_state_dict(state)
        else:
            order = np.random.default_rng(self.seed).permutation(len(self.train))
            sample = self.train[order[: max(STANDARDISATION_WINDOW_COUNT // self.train.length, 1)]]
            with step.autocast():
                network.fit_standardisation(
                    self.batches.iterate_batches(
                        sample, self._runs_per_batch, network.temporal_context
                    )
                )
        for epoch in range(len(progress.history) + 1, settings.epochs + 1):
            if settings.patience and progress.stale_epochs >= settings.patience:
                break
            start_time = time.perf_counter()
            scores = yield from self._train_epoch(step, epoch, group)
            group.broadcast_buffers(network)
            if len(self.validation):
                scores |= self._validate_epoch(step, group)
            scores = {"epoch": epoch, **scores, "seconds": time.perf_counter() - start_time}
            progress.record_epoch(scores, settings.monitor, network)
            plateau_length, stale_epochs = settings.slow_down_after, progress.stale_epochs
            if plateau_length and stale_epochs and stale_epochs % plateau_length == 0:
                step.reduce_learning_rates()
            if not group.rank:
                self._save_checkpoint(progress, step)
            yield scores
        yield progress

    def _train_epoch(
        self, step: Step, epoch: int, group: ProcessGroup
    ) -> Generator[int, None, EpochScores]:
        network, settings, batch_size = self.network, self.settings, self._runs_per_batch
        # Seeding each epoch by its number makes a resumed run equal an uninterrupted one.
        rng = np.random.default_rng([self.seed, epoch])
        torch.manual_seed(rng.integers(2**62) + group.rank)
        order = rng.permutation(len(self.train))[: self._runs_per_epoch]
        batches = np.split(order, range(batch_size, len(order), batch_size))
        shards = [group.get_shard(batch) for batch in batches]
        network.train()
        network.trained_fraction = epoch / settings.epochs
        targets = torch.from_numpy(self._targets[order]).to(self.batches.device).split(batch_size)
        inputs = self.batches.iterate_batches(
            self.train[np.concatenate(shards)], len(shards[0]), network.temporal_context
        )

        def get_rate_factor(index: int) -> float:
            if settings.schedule == "constant" or index == len(batches):
                return 1
            # One cycle: a linear warm-up, then a linear decay to 0.
            fraction = (epoch - 1 + (index + 0.5) / len(batches)) / settings.epochs
            factor = min(fraction / WARM_UP_FRACTION, (1 - fraction) / (1 - WARM_UP_FRACTION))
            # A short last batch would move the weights as far as a full one, on fewer examples.
            return factor * len(batches[index]) / len(batches[0])

        step.start_epoch(get_rate_factor)
        outputs = []
        for index, streams in enumerate(inputs):
            if streams[0].shape[:2].numel() == 1:  # one pooled value has no batch statistics
                for module in network.modules():
                    if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                        module.eval()
            outputs.append(step(streams, targets[index]))
            yield int(self._window_counts[batches[index]].sum())
        return self._score_split("train", torch.cat(outputs), self._targets[order])

    def _validate_epoch(self, step: Step, group: ProcessGroup) -> EpochScores:
        run_count = len(self.validation)
        with step.autocast():
            shard = self.validation[group.get_shard(np.arange(run_count))]
            outputs = _compute_outputs(self.network, self.batches, shard)
            outputs = group.gather_rows(outputs, run_count).float().cpu()
        timesteps = self.batches.volumes.get_timesteps(self.validation)
        is_valid = timesteps != NO_TIMESTEP
        targets = self.objective.targets[timesteps[is_valid]]
        return self._score_split("validation", outputs[is_valid], targets)

    def _score_split(self, split: str, outputs: Tensor, targets: np.ndarray) -> EpochScores:
        outputs, targets = outputs.cpu().flatten(0, -2), targets.reshape(-1, targets.shape[-1])
        loss = float(self.objective.compute_loss(outputs, torch.from_numpy(targets)))
        if not math.isfinite(loss):
            raise InputError(
                "Training diverged: the loss is not finite. Lower training.learning_rate."
            )
        scores = {"loss": loss, **self.objective.compute_scores(outputs, targets)}
        return {f"{split}_{name}": value for name, value in scores.items()}


def check_examples(
    volumes: Volumes, fold: Fold, train: WindowChunks, validation: WindowChunks
) -> None:
    """Raise `InputError` if excluded clips or missing faces left a split without examples."""
    errors = [
        f"{name} is not both present and absent in the training subjects' usable frames"
        for name, column in zip(
            volumes.label_names, volumes.get_chunk_targets(train).T, strict=True
        )
        if not ((column == 1).any() and (column == 0).any())
    ]
    if fold.validation and not len(validation):
        errors.append(f"no frame of the validation subjects {fold.validation[:10]} is usable")
    if errors:
        raise InputError(
            f"In fold {fold.number}, {errors[0]}. Repair or remove any clips that were excluded; "
            "if no faces were found, choose another face.method."
        )
