"""Cutting any timm network into stages, which take and give NCHW maps."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

DETAIL_STRIDE = 8
TRANSFORMER_STAGE_COUNT = 4


@torch.no_grad()
def cut_into_stages(network: Any, images: Tensor) -> tuple[list[nn.Sequential], list[int]]:
    """Return the stages, and their outputs' strides, which are 0 unless the network is a chain.

    A network that is neither a chain of layers nor a plain vision transformer is one stage.

    Args:
        images: an example of the network's input.
    """
    aspect_ratio = images.shape[2] / images.shape[3]
    if type(network).forward_features is VisionTransformer.forward_features:
        stages = _cut_transformer(network, aspect_ratio)
        return stages, [0] * len(stages)
    stages, strides = _cut_chain(network)
    if DETAIL_STRIDE in strides and _reproduces_network(stages, network, images):
        return stages, strides
    stage = _NhwcStage(_WholeNetwork(network))
    stage.takes_images = True
    if network.forward_features(images).ndim == 3:
        stage.append(_TokenGrid(getattr(network, "num_prefix_tokens", 0), aspect_ratio))
    return [stage], [0]


class _NhwcStage(nn.Sequential):
    """Layers that pass (frames, height, width, channels) maps, behind the usual NCHW interface."""

    takes_images = False  # the first stage, whose input is NCHW in every layout

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps if self.takes_images else maps.permute(0, 2, 3, 1)
        return super().forward(maps).permute(0, 3, 1, 2)


def _cut_chain(network: nn.Module) -> tuple[list[nn.Sequential], list[int]]:
    """Group the network's layers by the stride of their output."""
    ends = {info["reduction"]: info["module"] for info in getattr(network, "feature_info", [])}
    is_nhwc = getattr(network, "output_fmt", "NCHW") == "NHWC"
    stages, layers = [], []
    for path, layer in _iterate_layers(network, set(ends.values())):
        layers.append(layer)
        if path in ends.values():
            stages.append(_NhwcStage(*layers) if is_nhwc else nn.Sequential(*layers))
            layers = []
    if stages and isinstance(stages[0], _NhwcStage):
        stages[0].takes_images = True
    return stages, list(ends) if len(stages) == len(ends) else []


def _iterate_layers(
    parent: nn.Module, ends: set[str], prefix: str = ""
) -> Iterator[tuple[str, nn.Module]]:
    for name, child in parent.named_children():
        path = prefix + name
        if isinstance(child, nn.Sequential) and any(end.startswith(f"{path}.") for end in ends):
            yield from _iterate_layers(child, ends, f"{path}.")
        else:
            yield path, child


def _reproduces_network(stages: list[nn.Sequential], network: Any, images: Tensor) -> bool:
    """Return whether the network's forward pass only calls the layers of `stages` in order."""
    outputs: list[Any] = []

    def record_output(module: nn.Module, inputs: object, output: object) -> None:
        outputs.append(output.clone() if isinstance(output, Tensor) else torch.nan)

    with stages[-1][-1].register_forward_hook(record_output):
        network.forward_features(images)
        try:
            nn.Sequential(*stages)(images)
            return len(outputs) == 2 and torch.allclose(
                outputs[0], outputs[1], rtol=1e-3, atol=1e-4
            )
        except TypeError, AttributeError, RuntimeError, ValueError:  # layers with other interfaces
            return False


class _WholeNetwork(nn.Module):
    """`forward_features`, channels-last. Tokens are a map of one column."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network: Any = network

    def forward(self, images: Tensor) -> Tensor:
        features = self.network.forward_features(images)
        if features.ndim == 3:
            return features[:, :, None]
        is_nhwc = getattr(self.network, "output_fmt", "NCHW") == "NHWC"
        return features if is_nhwc else features.permute(0, 2, 3, 1)


class _TokenGrid(nn.Module):
    """From a column of tokens to the map of its patches, without class and register tokens."""

    def __init__(self, prefix_count: int, aspect_ratio: float) -> None:
        super().__init__()
        self.prefix_count, self.aspect_ratio = prefix_count, aspect_ratio

    def forward(self, tokens: Tensor) -> Tensor:
        patch_count, channel_count = int(tokens.shape[1]) - self.prefix_count, int(tokens.shape[3])
        width = int(math.sqrt(patch_count / self.aspect_ratio))
        patches = tokens[:, self.prefix_count :]
        return patches.reshape(tokens.shape[0], patch_count // width, width, channel_count)


class _TokenBlocks(nn.Sequential):
    """Transformer blocks on (frames, tokens, 1, channels): a map of one column."""

    def forward(self, tokens: Tensor) -> Tensor:
        return super().forward(tokens[:, :, 0])[:, :, None]


def _cut_transformer(network: VisionTransformer, aspect_ratio: float) -> list[nn.Sequential]:
    """Only the last stage gives a spatial map. The others also pass on the class token."""
    blocks = list(network.blocks)
    size = math.ceil(len(blocks) / TRANSFORMER_STAGE_COUNT)
    groups = [_TokenBlocks(*blocks[start : start + size]) for start in range(0, len(blocks), size)]
    groups[-1].append(network.norm)
    network.blocks = network.norm = nn.Identity()  # what remains embeds the patches
    stages: list[Any] = [_NhwcStage(group) for group in groups]
    stages[0].insert(0, _WholeNetwork(network))
    stages[0].takes_images = True
    stages[-1].append(_TokenGrid(network.num_prefix_tokens, aspect_ratio))
    return stages
