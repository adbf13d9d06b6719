"""Chudasama et al.'s networks: a shallow one on fixed features, a CNN, and a hierarchy of CNNs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fera_pipeline.experiments.fer_studies.settings import STUDY_SIZE
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork

DENSE_UNITS = 512


class Standardise(nn.Module):
    """Gives each value zero mean and unit variance over `examples`."""

    mean: Tensor
    spread: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", examples.mean(0))
        self.register_buffer("spread", examples.std(0) + 1e-6)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class Projection(nn.Module):
    """A fixed linear projection; with `complex_pairs`, the square roots of its magnitudes."""

    weights: Tensor

    def __init__(self, weights: Tensor, complex_pairs: bool) -> None:
        super().__init__()
        self.register_buffer("weights", weights)
        self.complex_pairs = complex_pairs

    def forward(self, planes: Tensor) -> Tensor:
        sums = planes.flatten(1) @ self.weights
        if not self.complex_pairs:
            return sums
        real, imaginary = sums.square().split(self.weights.shape[1] // 2, dim=1)
        return (real + imaginary).sqrt().sqrt()


class UnitLength(nn.Module):
    """On rows of unit length, one range of an SVM's C suits any number of features."""

    def forward(self, rows: Tensor) -> Tensor:
        return nn.functional.normalize(rows)


class _SubtractMean(nn.Module):
    def forward(self, planes: Tensor) -> Tensor:
        return planes - planes.mean((1, 2, 3), keepdim=True)


def build_grey_frames(body: nn.Module, normalise: bool) -> FrameNetwork:
    return FrameNetwork(body, nn.Identity(), STUDY_SIZE, colour=False, normalise=normalise)


def build_shallow_network(features: nn.Module, feature_count: int, classes: int) -> FaceNetwork:
    head = nn.Sequential(
        nn.Linear(feature_count, 3 * feature_count),
        nn.Tanh(),
        nn.Linear(3 * feature_count, classes),
    )
    return FaceNetwork(build_grey_frames(features, normalise=True), head)


def build_cnn(faces: Tensor, classes: int) -> FaceNetwork:
    """The training `faces`, (faces, 1, 48, 48) from 0 to 1, set each pixel's standardisation."""
    layers: list[nn.Module] = [_SubtractMean()]
    layers.append(Standardise(layers[0](faces)))
    for inputs, outputs, padding in ((1, 32, 0), (32, 32, 0), (32, 64, 2)):
        convolution = nn.Conv2d(inputs, outputs, 5, padding=padding)
        layers += [convolution, nn.MaxPool2d(2, ceil_mode=True), nn.ReLU(inplace=True)]
    dense = [nn.Flatten(), nn.Linear(64 * 5 * 5, DENSE_UNITS), nn.ReLU()]
    head = nn.Sequential(nn.Dropout(0.2), nn.Linear(DENSE_UNITS, classes))
    return FaceNetwork(build_grey_frames(nn.Sequential(*layers, *dense), normalise=False), head)


class _Parallel(nn.ModuleList):
    def forward(self, planes: Tensor) -> Tensor:
        return torch.cat([stage(planes) for stage in self], dim=1)


class Routing(nn.Module):
    """From the logits of the groups, then of each group's classes, to a logit for each class.

    A group's best class takes the group's logit, so the first stage alone picks the group.
    """

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        super().__init__()
        self.sizes = [len(groups), *map(len, groups)]
        members = [member for group in groups for member in group]
        self.order = sorted(range(len(members)), key=members.__getitem__)

    def forward(self, rows: Tensor) -> Tensor:
        group_logits, *class_logits = rows.split(self.sizes, dim=-1)
        parts = zip(group_logits.split(1, dim=-1), class_logits, strict=True)
        logits = [group + classes - classes.amax(-1, keepdim=True) for group, classes in parts]
        return torch.cat(logits, dim=-1)[..., self.order]


def build_hierarchy(stages: Sequence[FaceNetwork], groups: Sequence[Sequence[int]]) -> FaceNetwork:
    """Join trained CNNs: the one that predicts the group, then one for each group."""
    body = _Parallel(nn.Sequential(stage.frames.body, stage.head) for stage in stages)
    return FaceNetwork(build_grey_frames(body, normalise=False), Routing(groups))
