"""One optimisation step, in mixed precision where the hardware has it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from fera_pipeline.core.devices import get_autocast_dtype
from fera_pipeline.models.trainable import Trainable
from fera_pipeline.training.distributed import ProcessGroup
from fera_pipeline.training.losses import Objective
from fera_pipeline.training.muon import KernelMuon
from fera_pipeline.training.settings import TrainingSettings

MIN_LEARNING_RATE = 1e-6


class Step:
    """Owns the optimisers. A call trains on one batch and returns that batch's outputs.

    `streams` are this process's shard of the batch; the targets and outputs are the whole batch.
    """

    def __init__(
        self,
        network: Trainable,
        objective: Objective,
        settings: TrainingSettings,
        device: torch.device,
        process_group: ProcessGroup,
    ) -> None:
        self._process_group, self._forward = process_group, process_group.wrap_network(network)
        self._network, self._objective, self._device = network, objective, device
        self._dtype = get_autocast_dtype(device) if settings.mixed_precision else torch.float32
        self._scaler = torch.GradScaler(device.type, enabled=self._dtype == torch.float16)
        optimizer, rate = settings.optimizer, settings.learning_rate
        rate = optimizer.arguments.get("lr", rate) if optimizer else rate  # type: ignore[assignment]
        backbone = [weight for weight in network.get_backbone_parameters() if weight.requires_grad]
        kernels = list(filter(_is_dense_kernel, backbone)) if settings.kernel_rate else []
        trainable = [weight for weight in network.parameters() if weight.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": _exclude_parameters(trainable, backbone)},
            {
                "params": _exclude_parameters(backbone, kernels),
                "lr": rate * settings.backbone_rate_factor,
            },
        ]
        options: dict[str, Any] = {"lr": rate, "weight_decay": settings.weight_decay}
        options["betas"] = settings.momentum, 0.999
        self._optimisers: list[torch.optim.Optimizer] = [
            optimizer.build(groups, momentum=settings.momentum, **options)
            if optimizer
            else torch.optim.AdamW(groups, fused=True, **options)
        ]
        if kernels:
            self._optimisers.append(KernelMuon(kernels, settings.kernel_rate, self._dtype))
        self._schedulers: list[LambdaLR] = []

    def start_epoch(self, get_rate_factor: Callable[[int], float]) -> None:
        """Scale the learning rates by `get_rate_factor` of each batch's index in the epoch."""
        self._schedulers = [LambdaLR(optimiser, get_rate_factor) for optimiser in self._optimisers]

    def autocast(self) -> torch.autocast:
        is_mixed = self._dtype != torch.float32
        return torch.autocast(
            self._device.type, self._dtype if is_mixed else None, enabled=is_mixed
        )

    def __call__(self, streams: list[Tensor], targets: Tensor) -> Tensor:
        with self.autocast():
            outputs = self._process_group.gather_rows(self._forward(streams), len(targets))
        self._scaler.scale(self._objective.compute_loss(outputs, targets)).backward()
        for optimiser in self._optimisers:
            self._scaler.step(optimiser)
            optimiser.zero_grad()
        self._scaler.update()
        for scheduler in self._schedulers:
            scheduler.step()
        return outputs.detach().float()

    def reduce_learning_rates(self) -> None:
        """Divide the base rates by 10, from the next `start_epoch` on."""
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["initial_lr"] = max(group["initial_lr"] / 10, MIN_LEARNING_RATE)

    def _get_components(self) -> list[Any]:
        return [self._network, self._scaler, *self._optimisers]

    def state_dict(self) -> list[dict[str, Any]]:
        return [component.state_dict() for component in self._get_components()]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for component, state in zip(self._get_components(), states, strict=True):
            if state:  # the scaler's is empty if the run began in another precision
                component.load_state_dict(state)


def _is_dense_kernel(parameter: nn.Parameter) -> bool:
    """Return whether `parameter` is a convolution kernel, other than a stem or depthwise one."""
    return parameter.ndim == 4 and parameter.shape[1] > 3


def _exclude_parameters(
    parameters: list[nn.Parameter], others: list[nn.Parameter]
) -> list[nn.Parameter]:
    excluded_ids = set(map(id, others))
    return [parameter for parameter in parameters if id(parameter) not in excluded_ids]
