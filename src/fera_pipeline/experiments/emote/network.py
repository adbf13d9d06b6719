"""Emote: two convolutions, three dense layers, and a QDA for each AU on their outputs."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.experiments.emote.settings import EmoteConfig
from fera_pipeline.models.card import Card
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork

LEAK = 0.0001
FILTERS = (70, 10)
UNITS = (500, 100)
# With fewer AUs, the softmax gets a "none" output, or it could not show that all are absent.
MIN_LABELS_WITHOUT_NONE = 5
RIDGE = 1e-3


class HalfDropout(nn.Module):
    """Dropout of 0.5 from random bits. On these maps, `nn.Dropout` takes most of a step."""

    def forward(self, maps: Tensor) -> Tensor:
        if not self.training:
            return maps
        channels_last = maps.permute(0, 2, 3, 1)
        words = torch.randint(2**62, (-(-channels_last.numel() // 8),), device=maps.device)
        doubled = (words.view(torch.uint8)[: channels_last.numel()] & 2).view(channels_last.shape)
        return maps * doubled.permute(0, 3, 1, 2).to(maps.dtype)


def _build_block(inputs: int, filters: int, kernel: int) -> list[nn.Module]:
    # The ReLU is equivalent after the pooling as before it, on a quarter of the values.
    return [
        nn.ZeroPad2d(((kernel - 1) // 2, kernel // 2) * 2),
        nn.Conv2d(inputs, filters, kernel),
        HalfDropout(),
        nn.MaxPool2d(2),
        nn.LeakyReLU(LEAK),
    ]


class EmoteHead(nn.Module):
    """The last dense layer. After `fit_qda`, it gives each AU's log-odds, then the levels."""

    means: Tensor
    whiteners: Tensor
    offsets: Tensor
    levels: Tensor

    def __init__(self, labels: int, graded: int) -> None:
        super().__init__()
        output_count = labels + (labels < MIN_LABELS_WITHOUT_NONE)
        self.dense, self.is_fitted = nn.Linear(UNITS[-1], output_count), False
        nn.init.ones_(self.dense.bias)  # an output that starts below zero would hardly learn
        self.register_buffer("means", torch.zeros(labels, 2, output_count))
        self.register_buffer("whiteners", torch.eye(output_count).repeat(labels, 2, 1, 1))
        self.register_buffer("offsets", torch.zeros(labels, 2))
        self.register_buffer("levels", torch.zeros(UNITS[-1] + 1, graded))

    def compute_outputs(self, rows: Tensor) -> Tensor:
        return functional.leaky_relu(self.dense(rows), LEAK)

    def compute_log_odds(self, outputs: Tensor) -> Tensor:
        """Apply the QDAs, from (..., outputs) to (..., labels)."""
        whitened = (outputs[..., None, None, :] - self.means).unsqueeze(-2) @ self.whiteners
        absent, present = (self.offsets - whitened.square().sum((-1, -2)) / 2).unbind(-1)
        return present - absent

    def forward(self, rows: Tensor) -> Tensor:
        if not self.is_fitted:
            return self.compute_outputs(rows)
        odds = self.compute_log_odds(self.compute_outputs(rows))
        # These reach the hundreds, where probabilities round to 0 or 1. Order and sign are kept.
        odds = odds.sign() * odds.abs().log1p()
        if not self.levels.shape[1]:
            return odds
        return torch.cat([odds, rows @ self.levels[:-1] + self.levels[-1]], dim=-1)

    @torch.no_grad()
    def fit_qda(self, rows: Tensor, targets: np.ndarray, levels: np.ndarray) -> None:
        """Fit the QDAs, and the intensities by least squares, to (frames, ...) training arrays."""
        outputs = self.compute_outputs(rows).double()
        ridge = RIDGE * outputs.var(0).mean().clamp(min=1e-9) * torch.eye(outputs.shape[1])
        for label, value in np.ndindex(self.offsets.shape):
            members = outputs[targets[:, label] == value]
            centred = members - members.mean(0)
            root = torch.linalg.cholesky(centred.T @ centred / max(len(members) - 1, 1) + ridge)
            self.means[label, value], self.whiteners[label, value] = (
                members.mean(0),
                root.inverse().T,
            )
            self.offsets[label, value] = np.log(len(members)) - root.diagonal().log().sum()
        terms = functional.pad(rows, (0, 1), value=1).double()
        for label, column in enumerate(torch.from_numpy(levels).double().T):
            known_terms, expected = terms[column != UNKNOWN], column[column != UNKNOWN]
            gram = known_terms.T @ known_terms + RIDGE * (len(known_terms) + 1) * torch.eye(
                terms.shape[1]
            )
            self.levels[:, label] = torch.linalg.solve(gram, known_terms.T @ expected)
        self.is_fitted = True


def build_emote_network(config: EmoteConfig, labels: int, graded: int) -> FaceNetwork:
    size, kernel = config.face.size, config.kernel
    body = nn.Sequential(*_build_block(1, FILTERS[0], kernel), *_build_block(*FILTERS, kernel))
    dense = nn.Sequential(
        nn.Flatten(),
        nn.Linear(FILTERS[1] * (size // 4) ** 2, UNITS[0]),
        nn.LeakyReLU(LEAK),
        nn.Linear(*UNITS),
        nn.LeakyReLU(LEAK),
    )
    frames = FrameNetwork(body, dense, size, colour=False, normalise=config.normalise_brightness)
    return FaceNetwork(frames, EmoteHead(labels, graded))


def build_saved_network(card: Card) -> FaceNetwork:
    return build_emote_network(
        card.parse_config(EmoteConfig), len(card.labels), len(card.outputs.intensities)
    )
