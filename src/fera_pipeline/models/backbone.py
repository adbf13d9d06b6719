"""A timm network, cut into the frozen stages that run once a frame and the stages that train."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import fetch_backbone_weights, hash_file
from fera_pipeline.models.checkpoints import load_checkpoint
from fera_pipeline.models.config import Stream, ThesisConfig, locate_weights
from fera_pipeline.models.inflation import count_context_frames, inflate
from fera_pipeline.models.stages import DETAIL_STRIDE, cut_into_stages


class FeatureMapShape(NamedTuple):
    """A feature map within a flat row of features, stored channels-last."""

    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return math.prod(self)


class Stages(nn.Module):
    """Consecutive stages, each of which may add its pooled map to a frame's features.

    The features hold the last stage's mean, as usual, and before it the stride-8 stage's
    maxima on a coarse grid: an AU is a small, local change, which a mean would dilute.
    """

    def __init__(self, stages: list[nn.Sequential], grids: list[int]) -> None:
        super().__init__()
        self.stages, self.grids = nn.ModuleList(stages), grids

    def forward(self, maps: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return the pooled maps and the last stage's output, all NCHW."""
        pooled = []
        for stage, grid in zip(self.stages, self.grids, strict=True):
            maps = stage(maps)
            if grid:
                pool = functional.max_pool2d if grid > 1 else functional.avg_pool2d
                pooled.append(pool(maps, *get_pooling_windows(maps, min(grid, int(maps.shape[3])))))
        return pooled, maps


def get_pooling_windows(maps: Tensor, grid: int) -> tuple[list[int], list[int]]:
    """Return the kernel and stride that pool to `grid` x `grid`.

    Adaptive pooling has neither an ONNX form nor a repeatable gradient on a GPU.
    """
    sizes = [int(size) for size in maps.shape[2:]]
    return [size - (grid - 1) * (size // grid) for size in sizes], [size // grid for size in sizes]


def flatten_maps(maps: list[Tensor]) -> Tensor:
    return torch.cat([tensor.permute(0, 2, 3, 1).flatten(1) for tensor in maps], dim=1)


class FrozenPart(nn.Module):
    """From (frames, height, width, channels) uint8 RGB images to the rows that are stored."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, stages: Stages, mean: Tensor, deviation: Tensor, keeps_map: bool) -> None:
        super().__init__()
        self.body, self.keeps_map = stages, keeps_map
        self.register_buffer("mean", 255 * mean)
        self.register_buffer("deviation", 255 * deviation)

    def compute_maps(self, images: Tensor) -> list[Tensor]:
        scaled = (images.float() - self.mean) / self.deviation
        pooled, last = self.body(scaled.permute(0, 3, 1, 2))
        return [*pooled, last] if self.keeps_map else pooled

    def forward(self, images: Tensor) -> Tensor:
        return flatten_maps(self.compute_maps(images))


class TrainablePart(nn.Module):
    """From stored rows to features laid out as `blocks`, both (frames, features)."""

    def __init__(self, stages: Stages, stored: list[FeatureMapShape]) -> None:
        super().__init__()
        self.body, self.stored, self.blocks = stages, stored, stored
        if stages.grids:
            with torch.no_grad():
                pooled, _ = stages(torch.zeros(1, *stored[-1]).permute(0, 3, 1, 2))
            self.blocks = stored[:-1] + _get_map_shapes(pooled)

    def train(self, mode: bool = True) -> TrainablePart:
        # Batches hold a few people's neighbouring frames, too alike for batch statistics.
        return super().train(False)

    def forward(self, rows: Tensor) -> Tensor:
        if not self.body.grids:
            return rows
        last = self.stored[-1]
        maps = rows[:, -last.size :].reshape(-1, *last).contiguous().permute(0, 3, 1, 2)
        return torch.cat([rows[:, : -last.size], flatten_maps(self.body(maps)[0])], dim=1)


class Backbone:
    """The network of one stream. `pretrained=False` leaves weights to be loaded from a model."""

    def __init__(self, config: ThesisConfig, stream: Stream, pretrained: bool = True) -> None:
        settings, size = config.model, config.face.size
        self.image_shape = config.build_signature().get_input_shape(stream)
        network, stages, strides = create_stages(
            settings.backbone, self.image_shape, pretrained, settings.weights
        )
        if config.family == "i3d":
            inflate(stages, config.window.length, causal=config.window.label_at == "end")
        grids = [settings.detail_grid * (stride == DETAIL_STRIDE) for stride in strides[:-1]]
        # Without a stride-8 stage, the last stage supplies the grid instead of its mean.
        grids.append(1 if DETAIL_STRIDE in strides else max(settings.detail_grid, 1))
        frozen_count = max(len(stages) - config.trainable_stages, 0)
        # Repeated along a whole row of pixels: ONNX Runtime is slow at broadcasting three values.
        mean, deviation = (
            torch.tensor(network.pretrained_cfg[key] if settings.normalise else identity).repeat(
                size, self.image_shape[2] // 3
            )
            for key, identity in (("mean", [0.0] * 3), ("std", [1.0] * 3))
        )
        frozen_stages = Stages(stages[:frozen_count], grids[:frozen_count])
        self.frozen = FrozenPart(frozen_stages, mean, deviation, frozen_count < len(stages)).eval()
        self.frozen.requires_grad_(False)
        stored = _get_map_shapes(
            self.frozen.compute_maps(torch.zeros(1, *self.image_shape, dtype=torch.uint8))
        )
        self.trainable = TrainablePart(
            Stages(stages[frozen_count:], grids[frozen_count:]).eval(), stored
        )
        self.frozen_context = config.window.split_context(count_context_frames(self.frozen))
        self.row_width = sum(block.size for block in stored)
        self.row_bytes = 2 * self.row_width  # rows are stored as float16


def get_pretrained_backbones(config: ThesisConfig) -> tuple[Backbone, ...]:
    """Return a backbone for each input, shared by all the steps of a run. Do not modify them."""
    # A notebook may rewrite the file between two trainings.
    model = config.model
    return _build_backbones(
        config, model.weights and hash_file(locate_weights(model.weights_source))
    )


@lru_cache(maxsize=1)
def _build_backbones(config: ThesisConfig, weights_hash: str | None) -> tuple[Backbone, ...]:
    return tuple(Backbone(config, stream) for stream in config.streams)


def _get_map_shapes(maps: list[Tensor]) -> list[FeatureMapShape]:
    return [FeatureMapShape(tensor.shape[2], tensor.shape[3], tensor.shape[1]) for tensor in maps]


def create_timm_model(
    name: str, channels: int, pretrained: bool, weights: str | None = None, **options: Any
) -> Any:
    """Return timm's network `name`, with the file `weights` instead of its own if given."""
    if not timm.is_model(name):
        raise InputError(f"timm has no model named {name}. Try model.backbone=resnet50.tv_in1k.")
    uses_hub = pretrained and not weights
    source = {"file": str(fetch_backbone_weights(name)), "custom_load": False} if uses_hub else None
    network = timm.create_model(
        name, uses_hub, pretrained_cfg_overlay=source, in_chans=channels, num_classes=0, **options
    )
    if pretrained and weights:
        load_checkpoint(network, locate_weights(str(Path(weights).expanduser().absolute())))
    return network.eval()


def has_fixed_input_size(name: str) -> bool:
    """Return whether the timm model is built for one image size, as most transformers are."""
    config = timm.get_pretrained_cfg(name.partition(".")[0])
    return bool(config and config.fixed_input_size)


def create_stages(
    name: str, image_shape: tuple[int, int, int], pretrained: bool, weights: str | None = None
) -> tuple[Any, list[nn.Sequential], list[int]]:
    """Return a timm network for (height, width, channels) images, and `cut_into_stages` of it."""
    height, width, channels = image_shape
    options = {"img_size": (height, width)} if has_fixed_input_size(name) else {}
    images = torch.randn((1, channels, height, width), generator=torch.Generator().manual_seed(0))
    try:
        network = create_timm_model(name, channels, pretrained, weights, **options)
        return network, *cut_into_stages(network, images)
    except (AssertionError, RuntimeError, TypeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{name} cannot run on images of {width} x {height} pixels ({cause}). Change "
            "face.size or model.backbone."
        ) from None
