"""Inflating a ResNet to 3D (Carreira and Zisserman 2017).

Activations keep the shape (frames, channels, height, width), with time as the batch axis.
A kernel one frame long is then the 2D layer itself, and only the longer ones need replacing.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.errors import InputError

KERNEL_FRAMES = 3
MOTION_GAIN = 3


class InflatedConv(nn.Module):
    """A 3D convolution whose weights start as a 2D one's, repeated over time and rescaled.

    The kernel is stored as that constant part plus a part that sums to zero over time. Neighbouring
    frames are so alike that, were the taps trained directly, their common signal would dominate the
    gradient, and motion would take several times longer to learn.
    """

    def __init__(self, convolution: nn.Conv2d, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        self.stride, self.padding = convolution.stride, convolution.padding
        self.still = nn.Parameter(convolution.weight.detach().clone())
        self.slope = nn.Parameter(torch.zeros_like(self.still))
        self.bend = nn.Parameter(torch.zeros_like(self.still))

    def compute_kernel(self) -> Tensor:
        """Return (frames, out channels, in channels, height, width)."""
        share, slope = self.still / KERNEL_FRAMES, MOTION_GAIN * self.slope
        outer = share + self.bend
        return torch.stack([outer - slope, share - 2 * self.bend, outer + slope])

    def forward(self, frames: Tensor) -> Tensor:
        # Each tap as a 2D convolution, then shifted in time: conv3d's result, on faster routines.
        kernels = self.compute_kernel().flatten(0, 1)
        taps = functional.conv2d(frames, kernels, None, self.stride, self.padding)
        earliest, middle, latest = taps.permute(0, 2, 3, 1).chunk(KERNEL_FRAMES, dim=3)
        if self.causal:
            total = _delay_frames(_delay_frames(earliest)) + _delay_frames(middle) + latest
        else:
            total = _delay_frames(earliest) + middle + torch.cat([latest[1:], latest[-1:]])
        return total.permute(0, 3, 1, 2)


def _delay_frames(frames: Tensor) -> Tensor:
    """Shift by one frame, with replicate padding."""
    return torch.cat([frames[:1], frames[:-1]])


def inflate(stages: list[nn.Sequential], window_length: int, causal: bool) -> None:
    """Inflate just enough layers that one output depends on `window_length` frames, and no more.

    Each inflated layer, the first of a residual block or the stem, adds two frames. The last stage
    comes first because it trains; the rest are spread over the other stages, deepest first.
    """
    if len(stages) < 3:
        raise InputError("This backbone cannot be inflated. Set model.backbone to a plain ResNet.")
    *earlier, last = [
        [block for block in stage.modules() if hasattr(block, "conv1")] for stage in stages[1:]
    ]
    deepest = max(map(len, earlier))
    spread = [blocks[i] for i in range(deepest) for blocks in earlier[::-1] if i < len(blocks)]
    sites = [(block, "conv1") for block in last + spread]
    stem = stages[0][0] if isinstance(stages[0][0], nn.Sequential) else stages[0]
    sites.insert(len(last) + len(earlier), (stem, "0"))
    layer_count = (window_length - 1) // (KERNEL_FRAMES - 1)
    if layer_count > len(sites):
        raise InputError(
            f"This backbone is too shallow to be inflated to {window_length} frames. Set "
            f"window.length to {2 * len(sites) + 1} or less."
        )
    for parent, name in sites[:layer_count]:
        setattr(parent, name, InflatedConv(getattr(parent, name), causal))


def count_context_frames(module: nn.Module) -> int:
    """Return the number of other frames that one output of `module` depends on."""
    return (KERNEL_FRAMES - 1) * sum(isinstance(part, InflatedConv) for part in module.modules())
