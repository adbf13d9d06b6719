"""Training on a cluster, before the local loop that then loads each result from the store."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import torch

from fera_pipeline.core.cache import Store
from fera_pipeline.core.devices import choose_device
from fera_pipeline.core.workers import get_core_count
from fera_pipeline.labels.splits import Fold
from fera_pipeline.training.results import EpochScores, TrainingResult
from fera_pipeline.training.settings import TrainingSettings

# Entries that workers trained for this process. Loading one for the first time is no cache hit.
_new_entry_names: set[str] = set()


def train_on_cluster(
    store: Store, settings: TrainingSettings, trainings: Iterable[Callable[[], TrainingResult]]
) -> None:
    """Run `trainings` on the store's cluster. Without one, do nothing: the caller's loop trains."""
    if store.cluster.address:
        device = choose_device(settings.device).type
        tasks = [partial(_run_training, device, training) for training in trainings]
        results = store.cluster.run_tasks(
            "Training", tasks, gpus=settings.processes * (device == "cuda")
        )
        _new_entry_names.update(result.directory.name for result in results if not result.is_cached)


def load_cached_result(
    fold: Fold, entry: Path, on_epoch: Callable[[EpochScores], None]
) -> TrainingResult:
    """Read a finished training from the store, and replay its epochs to `on_epoch`."""
    result = TrainingResult.read_entry(fold, entry, reused=entry.name not in _new_entry_names)
    _new_entry_names.discard(entry.name)
    for scores in result.history:
        on_epoch(scores)
    return result


def _run_training(device: str, training: Callable[[], TrainingResult]) -> TrainingResult:
    choose_device(device)
    torch.set_num_threads(get_core_count())
    return training()
