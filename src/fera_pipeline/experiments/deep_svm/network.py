"""Ouellet's model: a layer of a frozen ImageNet network, and a support vector machine on it."""

import pickle
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.deep_svm.settings import ALEXNET, FeatureSettings, Kernel, Strategy
from fera_pipeline.models.backbone import create_timm_model, get_pooling_windows
from fera_pipeline.models.face_network import LUMA, FaceNetwork

MAP_VALUES = 9216  # of AlexNet's fifth layer; larger maps are pooled to about as many
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


class SvmNetwork(FaceNetwork):
    def get_saved_weights(self) -> dict[str, Tensor]:
        """The graphs hold the other tensors, and no training starts from an SVM."""
        return {"offsets": self.head.get_buffer("offsets")}


class _AlexNetLayers(nn.Module):
    """The outputs of layers 1 to 7, in the form of timm's feature networks."""

    pretrained_cfg = IMAGENET

    def __init__(self, weights: str | None) -> None:
        super().__init__()
        from torchvision.models import AlexNet_Weights, alexnet

        network = alexnet()
        try:
            if not weights:
                state = AlexNet_Weights.IMAGENET1K_V1.get_state_dict(check_hash=True)
            elif weights.lower().endswith(".safetensors"):
                state = load_file(Path(weights).expanduser())
            else:
                state = torch.load(Path(weights).expanduser(), "cpu", weights_only=True)
            network.load_state_dict(state)
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, SafetensorError) as error:
            raise InputError(
                f"Cannot load AlexNet's weights from {weights or 'torchvision'} "
                f"({type(error).__name__}). Name torchvision's file in svm.model.weights, or "
                "choose a timm model in svm.model.backbone."
            ) from None
        maps, dense = network.features, network.classifier
        sixth = nn.Sequential(nn.Flatten(), *dense[1:3])
        self.layers = nn.ModuleList(
            [maps[:3], maps[3:6], maps[6:8], maps[8:10], maps[10:], sixth, dense[4:6]]
        )

    def forward(self, planes: Tensor) -> list[Tensor]:
        return [planes := layer(planes) for layer in self.layers]


class LayerFeatures(nn.Module):
    """From (frames, size, size, 3) RGB crops, as greyscale, to the rows of each of `layers`."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: FeatureSettings) -> None:
        super().__init__()
        self.layers, self.input_size = settings.layers, settings.input_size
        self.body: Any
        if settings.backbone == ALEXNET:
            self.body, self.input_size = _AlexNetLayers(settings.weights), 224
        else:
            self.body, self.input_size = _create_timm_layers(settings.backbone, self.input_size)
        for name, key in (("mean", "mean"), ("deviation", "std")):
            values = self.body.pretrained_cfg[key]
            self.register_buffer(name, 255 * torch.tensor(values)[:, None, None])
        self.eval().requires_grad_(False)
        layer_count = len(self.body(torch.zeros(1, 3, self.input_size, self.input_size)))
        if max(self.layers) > layer_count:
            raise InputError(
                f"{settings.backbone} has layers 1 to {layer_count}. Change svm.model.layers."
            )

    def extract_rows(self, images: Tensor, layers: Sequence[int]) -> list[Tensor]:
        grey = (images.float() * images.new_tensor(LUMA, dtype=torch.float32)).sum(-1)[:, None]
        grey = functional.interpolate(grey, self.input_size, mode="bilinear")
        outputs = self.body((grey - self.mean) / self.deviation)
        if getattr(self.body, "output_fmt", "NCHW") == "NHWC":
            outputs = [maps.permute(0, 3, 1, 2) for maps in outputs]
        return [_pool_maps(outputs[layer - 1]) for layer in layers]

    def forward(self, images: Tensor) -> Tensor:
        """Return the rows of the first of `layers`, for export."""
        return self.extract_rows(images, self.layers[:1])[0]


def _create_timm_layers(name: str, size: int) -> tuple[nn.Module, int]:
    network = create_timm_model(name, 3, pretrained=True, features_only=True)
    config = timm.get_pretrained_cfg(name)
    return network, config.input_size[-1] if config.fixed_input_size else size


def _pool_maps(maps: Tensor) -> Tensor:
    if maps.ndim == 4:
        grid = max(round((MAP_VALUES / int(maps.shape[1])) ** 0.5), 1)
        maps = functional.avg_pool2d(
            maps, *get_pooling_windows(maps, min(grid, int(maps.shape[2])))
        )
    return maps.flatten(1)


def compute_kernel(kernel: Kernel, dots: Tensor, lengths: Tensor, other_lengths: Tensor) -> Tensor:
    """Return the (rows, other rows) kernel matrix from dot products and norms.

    The nonlinear kernels use rows of unit norm, so they need no scale fitted to each fold.
    """
    if kernel == "linear":
        return dots
    cosines = dots / (lengths[..., None] * other_lengths).clamp(min=1e-12)
    return (4 * (cosines - 1)).exp() if kernel == "rbf" else (1 + cosines) ** 3


def compute_class_scores(decisions: np.ndarray | Tensor, class_count: int) -> Tensor:
    """Convert (frames, pairs) one-against-one decisions to votes; margins break ties."""
    decisions = torch.as_tensor(decisions)
    pairs = torch.tensor(list(combinations(range(class_count), 2)))
    first, second = torch.eye(class_count)[pairs.T].to(decisions.device)
    signs = (first - second).to(decisions.dtype)
    margins = decisions @ signs
    votes = (decisions >= 0).to(decisions.dtype) @ signs + second.sum(0)
    return votes + margins / (3 * (margins.abs() + 1))


class SvmHead(nn.Module):
    """From rows to a score for each class.

    Args:
        support: (vectors, features) training rows.
        weights: (vectors, machines) the weight of each in each two-class machine.
    """

    support: Tensor
    lengths: Tensor
    weights: Tensor
    offsets: Tensor

    def __init__(
        self,
        strategy: Strategy,
        kernel: Kernel,
        class_count: int,
        support: Tensor,
        weights: Tensor,
        offsets: Tensor,
    ) -> None:
        super().__init__()
        self.strategy, self.kernel, self.class_count = strategy, kernel, class_count
        if kernel == "linear":  # one vector for each machine is equivalent
            support, weights = weights.T @ support.double(), torch.eye(weights.shape[1])
        parts = {"support": support, "weights": weights, "offsets": offsets}
        for name, tensor in (parts | {"lengths": support.norm(dim=1)}).items():
            self.register_buffer(name, tensor.float())

    def forward(self, rows: Tensor) -> Tensor:
        lengths = rows.square().sum(-1).sqrt()
        values = compute_kernel(self.kernel, rows @ self.support.T, lengths, self.lengths)
        decisions = values @ self.weights + self.offsets
        one_against_one = self.strategy == "one_against_one"
        return compute_class_scores(decisions, self.class_count) if one_against_one else decisions
