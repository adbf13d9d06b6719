"""Networks that train on crops: a network for single frames, then a head."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.backbone import create_stages
from fera_pipeline.models.config import BodySettings
from fera_pipeline.models.trainable import Trainable

LUMA = (0.299, 0.587, 0.114)


class FrameNetwork(nn.Module):
    """From (frames, size, size, 3) RGB crops to (frames, features) rows.

    Args:
        body: from (frames, channels, `input_size`, `input_size`) to a map.
        readout: from that map to the rows.
        normalise: give each crop zero mean and unit variance, for invariance to brightness.
    """

    def __init__(
        self, body: nn.Module, readout: nn.Module, input_size: int, colour: bool, normalise: bool
    ) -> None:
        super().__init__()
        self.body, self.readout = body, readout
        self.input_size, self.colour, self.normalise = input_size, colour, normalise

    def convert_channels(self, planes: Tensor) -> Tensor:
        """Convert (..., 3, size, size) RGB to greyscale, unless the network takes colour."""
        if self.colour:
            return planes
        red, green, blue = planes.split(1, dim=-3)
        return LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue

    def extract_features(self, planes: Tensor) -> Tensor:
        if self.normalise:
            centred = planes - planes.mean((1, 2, 3), keepdim=True)
            planes = centred * (centred.square().mean((1, 2, 3), keepdim=True) + 1).rsqrt()
        else:
            planes = planes / 255
        return self.readout(self.body(planes.contiguous(memory_format=torch.channels_last)))

    def forward(self, images: Tensor) -> Tensor:
        planes = self.convert_channels(images.permute(0, 3, 1, 2).float())
        if int(planes.shape[-1]) != self.input_size:
            planes = functional.interpolate(planes, self.input_size, mode="bilinear")
        return self.extract_features(planes)


class AugmentedTrainable(Trainable):
    """A network that augments its images while training.

    Attributes:
        mirror: for each output, the index of its counterpart in a mirrored face; None disables
            mirroring.
    """

    _mirror_indices: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.augmentation: Augmentation | None = None
        self.register_buffer("_mirror_indices", None, persistent=False)

    @property
    def mirror(self) -> Sequence[int] | None:
        return None if self._mirror_indices is None else self._mirror_indices.tolist()

    @mirror.setter
    def mirror(self, indices: Sequence[int] | None) -> None:
        # A buffer, since indexing by a list would copy it to the GPU at every step.
        self._mirror_indices = torch.tensor(indices) if indices else None

    def draw_mirror_mask(self, images: Tensor) -> Tensor:
        """Return (runs,) whether to mirror each run."""
        probability = 0 if self._mirror_indices is None else 0.5
        return torch.rand(len(images), device=images.device) < probability

    def unmirror_outputs(self, outputs: Tensor, is_mirrored: Tensor) -> Tensor:
        """Swap left and right outputs of mirrored runs, so that the targets need no change."""
        if self._mirror_indices is None:
            return outputs
        swapped = outputs.index_select(-1, self._mirror_indices)
        return torch.where(is_mirrored[:, None, None], swapped, outputs)


class FaceNetwork(AugmentedTrainable):
    """`head` maps (..., before + length + after, features) to (..., length, outputs).

    Attributes:
        sizes: input sizes for equal parts of training, since small early sizes save time.
    """

    def __init__(self, frames: FrameNetwork, head: nn.Module) -> None:
        super().__init__()
        self.frames, self.head = frames, head
        self.sizes: Sequence[int] = (frames.input_size,)
        self.to(memory_format=torch.channels_last)

    def get_backbone_parameters(self) -> Iterable[nn.Parameter]:
        return self.frames.body.parameters()

    def train(self, mode: bool = True) -> FaceNetwork:
        super().train(mode)
        for module in (self.frames, self.frames.body):  # frozen layers keep their statistics
            if not any(parameter.requires_grad for parameter in module.parameters()):
                module.eval()
        return self

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        (images,) = streams
        if not (self.training and self.augmentation):
            return self.head(self.frames(images.flatten(0, 1)).unflatten(0, images.shape[:2]))
        is_mirrored = self.draw_mirror_mask(images)
        size = self.sizes[int((self.trained_fraction - 1e-6) * len(self.sizes))]
        with torch.autocast(images.device.type, enabled=False):
            planes = self.frames.convert_channels(
                self.augmentation.tint_images(images.movedim(-1, 2))
            )
            planes = self.augmentation.distort_images(planes, size, is_mirrored)
        rows = self.frames.extract_features(planes.flatten(0, 1))
        return self.unmirror_outputs(self.head(rows.unflatten(0, images.shape[:2])), is_mirrored)


def build_body(settings: BodySettings, size: int, pretrained: bool) -> tuple[nn.Module, torch.Size]:
    """Return the backbone's first stages, and the (channels, height, width) of their map."""
    channels = 3 if settings.colour else 1
    _, stages, strides = create_stages(
        settings.backbone, (size, size, channels), pretrained, settings.weights
    )
    selected = [
        stage for stage, stride in zip(stages, strides, strict=True) if stride <= settings.stride
    ]
    body = nn.Sequential(*selected)
    with torch.no_grad():
        return body, body(torch.zeros(1, channels, size, size)).shape[1:]
