"""Luna-Jiménez et al.'s small CNN, behind a spatial transformer that a mask may guide."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.experiments.fer_studies.settings import STUDY_SIZE
from fera_pipeline.experiments.guided_stn.settings import StnConfig
from fera_pipeline.models.card import Card
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork
from fera_pipeline.vision.masks import FEATURES, JAW


def _build_pooling() -> list[nn.Module]:
    return [nn.MaxPool2d(2), nn.ReLU(inplace=True)]


def _build_localiser() -> nn.Module:
    affine = nn.Linear(32, 6)
    with torch.no_grad():
        affine.weight.zero_()
        affine.bias.copy_(torch.eye(2, 3).flatten())
    maps = [nn.Conv2d(1, 8, 7), *_build_pooling(), nn.Conv2d(8, 10, 5), *_build_pooling()]
    return nn.Sequential(*maps, nn.Flatten(), nn.Linear(640, 32), nn.ReLU(), affine)


def _build_classifier() -> nn.Module:
    first = [nn.Conv2d(1, 10, 3), nn.ReLU(inplace=True), nn.Conv2d(10, 10, 3), *_build_pooling()]
    second = [nn.Conv2d(10, 10, 3), nn.ReLU(inplace=True), nn.Conv2d(10, 10, 3), nn.BatchNorm2d(10)]
    dense = [nn.Flatten(), nn.Dropout(0.5), nn.Linear(810, 50), nn.ReLU()]
    return nn.Sequential(*first, *second, *_build_pooling(), *dense)


def apply_masks(model: str, guide: Tensor) -> tuple[Tensor, Tensor]:
    """Return the localiser's and the sampler's input, from (faces, 3, size, size) guides."""
    grey, regions, saliency = guide.split(1, dim=1)
    lacks_landmarks = regions.amax((2, 3), keepdim=True) == 0
    binary, features = (
        ((regions > level / 255) | lacks_landmarks).float() for level in (0, (JAW + FEATURES) / 2)
    )
    match model:
        case "binary_v1":
            return binary, grey
        case "binary_v2":
            return torch.where(lacks_landmarks, saliency, binary), grey
        case "soft":
            return (1 + binary) / 2, grey
        case "dilated":
            return functional.max_pool2d(features, 3, 1, 1), grey
        case "patches":
            return binary, grey * features
        case "weighted":
            return binary, grey * (1 + binary) / 2
    return saliency, grey


class Transformer(nn.Module):
    """From (faces, channels, 48, 48) planes of 0 to 1, to 50 features."""

    pixels: Tensor

    def __init__(self, config: StnConfig) -> None:
        super().__init__()
        self.config, self.classifier = config, _build_classifier()
        self.localiser = None if config.model == "cnn" else _build_localiser()
        steps = (2 * torch.arange(STUDY_SIZE) + 1) / STUDY_SIZE - 1
        pixels = torch.cartesian_prod(torch.ones(1), steps, steps).flip(1)
        self.register_buffer("pixels", pixels.T.contiguous(), persistent=False)

    def compute_stages(self, planes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the localiser's input, the sampler's, and the sampler's output, from -1 to 1."""
        pair = apply_masks(self.config.model, planes) if self.config.is_guided else (planes,) * 2
        localiser_input, image = (2 * plane - 1 for plane in pair)
        if self.localiser is None:
            return localiser_input, image, image
        # Half precision would move the samples by a large fraction of a pixel.
        with torch.autocast(planes.device.type, enabled=False):
            sources = self.localiser(localiser_input).reshape(-1, 3) @ self.pixels
            grid = sources.reshape(-1, 2, STUDY_SIZE, STUDY_SIZE).permute(0, 2, 3, 1)
            return localiser_input, image, functional.grid_sample(image, grid, align_corners=False)

    def forward(self, planes: Tensor) -> Tensor:
        return self.classifier(self.compute_stages(planes)[2])


def build_stn_network(config: StnConfig, classes: int) -> FaceNetwork:
    frames = FrameNetwork(
        Transformer(config), nn.Identity(), STUDY_SIZE, config.is_guided, normalise=False
    )
    return FaceNetwork(frames, nn.Linear(50, classes))


def build_saved_network(card: Card) -> FaceNetwork:
    return build_stn_network(card.parse_config(StnConfig), len(card.labels))
