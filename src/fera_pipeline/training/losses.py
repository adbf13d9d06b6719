"""Training objectives. Unknown labels are masked, and rare classes may get larger weights."""

import inspect
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.import_paths import ImportPath
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.evaluation.metrics import compute_epoch_scores


def compute_class_weights(targets: np.ndarray) -> np.ndarray:
    """Return (2, labels) weights that balance absent and present, with a mean of 1."""
    counts = np.stack([(targets == value).sum(axis=0) for value in (0, 1)])
    return (counts.sum(axis=0) / (2 * np.maximum(counts, 1))).astype(np.float32)


class CustomLoss:
    """`training.loss`: a function of (logits, targets), or a class whose instances are one."""

    def __init__(self, setting: ImportPath) -> None:
        self._path, target = setting.path, setting.load_target()
        if inspect.isclass(target):
            self._function = setting.build(reduction="none")
        else:
            self._function = partial(target, **setting.get_keywords(reduction="none"))

    def __call__(self, logits: Tensor, targets: Tensor, allow_rows: bool = False) -> Tensor:
        """Return a loss for each of (windows, labels), or with `allow_rows` for each window."""
        if isinstance(self._function, nn.Module):
            self._function.to(logits.device)
        rows = logits.float().flatten(0, -2)
        try:
            losses = self._function(rows, (targets == 1).float().flatten(0, -2))
        except TypeError as error:
            raise InputError(
                f"training.loss: {self._path} must take logits, targets and its arguments: {error}"
            ) from error
        shape = tuple(getattr(losses, "shape", ()))
        if shape != rows.shape and not (allow_rows and shape == rows.shape[:1]):
            raise InputError(
                f"training.loss: {self._path} returned shape {shape} for logits of shape "
                f"{tuple(rows.shape)}. Return a loss for each element, without a mean or sum, so "
                "that unknown labels can be masked."
            )
        return losses.reshape(*logits.shape[:-1], -1)


def compute_masked_loss(
    logits: Tensor, targets: Tensor, weights: Tensor, custom_loss: CustomLoss | None = None
) -> Tensor:
    """Return the mean weighted loss, by default a cross-entropy, over the known `targets`."""
    is_known, is_present = targets != UNKNOWN, targets == 1
    weight = torch.where(is_present, weights[1], weights[0]) * is_known
    if custom_loss:
        total = (custom_loss(logits, targets) * weight).sum()
    else:
        total = functional.binary_cross_entropy_with_logits(
            logits.float(), is_present.float(), weight, reduction="sum"
        )
    return total / is_known.sum().clamp(min=1)


@dataclass
class Objective:
    """A loss, and the scores of an epoch. `targets` is (timesteps, columns), or `UNKNOWN`."""

    targets: np.ndarray
    custom_loss: CustomLoss | None = field(default=None, kw_only=True)

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean loss of (..., outputs) and (..., columns)."""
        raise NotImplementedError

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        """Return metrics by name, from (windows, outputs) and (windows, columns)."""
        raise NotImplementedError

    def remove_class_weights(self, network: nn.Module) -> None:
        """Correct the trained `network` for the loss's class weights, unless calibration does."""


@dataclass
class MultiLabel(Objective):
    """A cross-entropy for each label. Columns after the labels are intensities, from 0 to 5."""

    weights: Tensor

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        label_count, self.weights = self.weights.shape[1], self.weights.to(outputs.device)
        loss = compute_masked_loss(
            outputs[..., :label_count], targets[..., :label_count], self.weights, self.custom_loss
        )
        if targets.shape[-1] == label_count:
            return loss
        levels, expected = outputs[..., label_count:].float(), targets[..., label_count:]
        # Intensities are clipped at 0 later, so any negative output for an absent AU is right.
        levels = torch.where(expected == 0, levels.relu(), levels)
        is_known = expected != UNKNOWN
        errors = functional.smooth_l1_loss(levels, expected, reduction="none") * is_known
        return loss + errors.sum() / is_known.sum().clamp(min=1)

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        label_count = self.weights.shape[1]
        return compute_epoch_scores(targets[:, :label_count], outputs[:, :label_count].numpy())


@dataclass
class MultiClass(Objective):
    """A softmax over classes that exclude each other, with smoothed labels and class weights."""

    smoothing: float = 0
    weights: Tensor | None = None

    @classmethod
    def create(
        cls, targets: np.ndarray, timesteps: np.ndarray, is_weighted: bool, smoothing: float = 0
    ) -> Self:
        """If `is_weighted`, all classes weigh the same over the training `timesteps`."""
        shares = torch.from_numpy((targets[timesteps] == 1).mean(axis=0)).float()
        # A stage of the hierarchy has no frames of the other group's classes.
        weights = torch.where(shares > 0, 1 / (shares.count_nonzero() * shares), 1)
        return cls(targets, smoothing, weights if is_weighted else None)

    def remove_class_weights(self, network: nn.Module) -> None:
        """Shift the last layer's bias, so that the probabilities follow the true class shares."""
        if self.weights is not None:
            *_, layer = (module for module in network.modules() if isinstance(module, nn.Linear))
            layer.bias.data = self.unweight_logits(layer.bias.data)

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_known = (targets == 1).any(dim=-1).flatten()
        if self.weights is not None:
            self.weights = self.weights.to(outputs.device)
        classes = targets.argmax(dim=-1).flatten()
        if self.custom_loss:
            losses = self.custom_loss(outputs, targets, allow_rows=True).sum(-1).flatten()
            losses = losses if self.weights is None else losses * self.weights[classes]
        else:
            logits = outputs.float().flatten(0, -2)
            losses = functional.cross_entropy(
                logits, classes, self.weights, reduction="none", label_smoothing=self.smoothing
            )
        return (losses * is_known).sum() / is_known.sum().clamp(min=1)

    def unweight_logits(self, logits: Tensor) -> Tensor:
        """Divide out the class weights, which multiply the odds that a network learns."""
        return logits if self.weights is None else logits - self.weights.to(logits.device).log()

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        outputs = self.unweight_logits(outputs)
        is_correct = targets[np.arange(len(targets)), outputs.argmax(dim=1).numpy()]
        log_probabilities = outputs.log_softmax(dim=1)
        margins = log_probabilities - log_probabilities.amax(dim=1, keepdim=True)
        return compute_epoch_scores(targets, margins.numpy()) | {
            "accuracy": float(is_correct[is_correct != UNKNOWN].mean()),
            "auc": compute_epoch_scores(targets, log_probabilities.numpy())["auc"],
        }


@dataclass
class MultiLabelSoftmax(Objective):
    """Ghosh et al.'s loss: minus the sum of the present labels' log-probabilities in one softmax.

    An output after the labels, if there is one, stands for "none of them".
    """

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        is_known = (targets != UNKNOWN).any(dim=-1, keepdim=True)
        if outputs.shape[-1] > targets.shape[-1]:
            is_neutral = (targets == 0).all(dim=-1, keepdim=True).to(targets.dtype)
            targets = torch.cat([targets, is_neutral], dim=-1)
        if self.custom_loss:
            return compute_masked_loss(outputs, targets, outputs.new_ones(2, 1), self.custom_loss)
        log_probabilities = (
            outputs.float().masked_fill(targets == UNKNOWN, -1e4).log_softmax(dim=-1)
        )
        return -(log_probabilities * (targets == 1)).sum() / is_known.sum().clamp(min=1)

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        log_ratios = outputs.log_softmax(dim=1) + np.log(outputs.shape[1])
        return compute_epoch_scores(targets, log_ratios[:, : targets.shape[1]].numpy())
