"""Stopping a training that diverged, before its network is scored or saved."""

from collections.abc import Mapping

import numpy as np
import torch

from fera_pipeline.core.errors import InputError
from fera_pipeline.training.losses import Objective
from fera_pipeline.training.settings import TrainingSettings

# A network that is confidently wrong on every frame, with logits of 20, has 30 times the loss.
MAX_LOSS_RATIO = 50
MAX_MEDIAN_OUTPUT = 1000


def check_convergence(
    scores: Mapping[str, float],
    objective: Objective,
    settings: TrainingSettings,
    timesteps: Mapping[str, np.ndarray] | None = None,
) -> None:
    """Raise `InputError` if an epoch's loss far exceeds that of a network whose outputs are 0.

    Args:
        scores: those of the epoch whose weights are kept.
        timesteps: by split, the rows of `objective.targets` in it; by default all.
    """
    for split in ("train", "validation"):
        if (loss := scores.get(f"{split}_loss")) is None:
            continue
        targets = torch.from_numpy(
            objective.targets[timesteps[split]] if timesteps else objective.targets
        )
        reference = float(objective.compute_loss(torch.zeros(targets.shape), targets))
        if 0 < MAX_LOSS_RATIO * reference < loss:
            symptom = f"{split}_loss is {loss:.3g}, against {reference:.3g} for constant outputs"
            raise _build_error(symptom, settings)


def check_outputs(inputs: np.ndarray, outputs: np.ndarray, settings: TrainingSettings) -> None:
    """Raise `InputError` if (frames, outputs) are huge, or constant although `inputs` differ."""
    magnitude = np.median(np.abs(outputs))
    if not magnitude < MAX_MEDIAN_OUTPUT:
        raise _build_error(f"the median magnitude of its outputs is {magnitude:.3g}", settings)
    if np.allclose(outputs, outputs[0], rtol=1e-6, atol=0) and (inputs != inputs[0]).any():
        raise _build_error("the network gives every frame the same output", settings)


def _build_error(symptom: str, settings: TrainingSettings) -> InputError:
    rates = f"training.learning_rate (now {settings.learning_rate:g})"
    if settings.kernel_rate:
        rates += f" or training.kernel_rate (now {settings.kernel_rate:g})"
    return InputError(f"Training diverged: {symptom}. No model is saved. Lower {rates}.")
