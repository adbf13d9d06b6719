"""The AU network: region-wise layers beside a whole-face branch, then time and relations."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from fera_pipeline.experiments.au.settings import AuConfig
from fera_pipeline.models.backbone import get_pooling_windows
from fera_pipeline.models.card import Card
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork, build_body

AU_UNITS = 32
MOTION_UNITS = 32
DROPOUT = 0.2


def _create_weights(*shape: int) -> nn.Parameter:
    """Create the weights of parallel linear layers, of shape (..., inputs, outputs)."""
    return nn.Parameter(torch.randn(shape) / shape[-2] ** 0.5)


class RegionReadout(nn.Module):
    """From a map to rows: a layer on its mean, and a separate one on each cell of a grid."""

    def __init__(self, channels: int, grid: int, units: int) -> None:
        super().__init__()
        self.grid, self.width = grid, units + grid**2 * (units // 2)
        self.whole = nn.Linear(channels, units)
        self.regions = _create_weights(grid**2, channels, units // 2)
        self.region_bias = nn.Parameter(torch.zeros(grid**2, 1, units // 2))

    def forward(self, maps: Tensor) -> Tensor:
        parts = [self.whole(maps.mean((2, 3)))]
        if self.grid:
            cells = functional.max_pool2d(maps, *get_pooling_windows(maps, self.grid))
            regional = cells.flatten(2).permute(2, 0, 1) @ self.regions + self.region_bias
            parts.append(regional.transpose(0, 1).flatten(1))
        return functional.gelu(torch.cat(parts, dim=1))


class TemporalLayer(nn.Module):
    """Blends each row with its neighbours, and reads each AU's motion from their differences.

    It starts as the identity. Time is the last axis but one, which loses the `context` frames.
    """

    def __init__(self, width: int, context: tuple[int, int], labels: int) -> None:
        super().__init__()
        self.before, self.length = context[0], sum(context) + 1
        self.blend = nn.Parameter(torch.zeros(self.length))
        self.narrow = nn.Linear(width, MOTION_UNITS, bias=False)
        self.motion = nn.Linear(self.length * MOTION_UNITS, 2 * MOTION_UNITS, bias=False)
        self.readout = nn.Parameter(torch.zeros(labels, 2 * MOTION_UNITS))

    def forward(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Return the blended rows, and what motion adds to each logit."""
        last = self.length - 1
        window = torch.stack([rows[..., i : i - last or None, :] for i in range(last + 1)], -2)
        current = window[..., self.before, :]
        changes = window - current.unsqueeze(-2)
        motion = self.motion(self.narrow(changes).flatten(-2)).tanh()
        return current + (changes * self.blend[:, None]).sum(-2), motion @ self.readout.T


class AuHead(nn.Module):
    """From rows to a logit for each AU, then a level for each of the `graded` ones.

    Each AU has a few separate features, which give both. With relations, it also receives a
    learned mixture of the other AUs' features.
    """

    BY_LABEL = ("own", "own_bias", "readout", "readout_bias", "temporal.readout")
    graded: Tensor

    def __init__(self, config: AuConfig, width: int, labels: int, graded: Sequence[int]) -> None:
        super().__init__()
        self.uses_time = config.is_temporal
        self.register_buffer("graded", torch.tensor(graded, dtype=torch.long), persistent=False)
        self.temporal = (
            TemporalLayer(width, config.temporal_context, labels)
            if self.uses_time
            else nn.Identity()
        )
        self.dropout = nn.Dropout(DROPOUT)
        self.own = _create_weights(labels, width, AU_UNITS)
        self.own_bias = nn.Parameter(torch.zeros(labels, AU_UNITS))
        self.readout = _create_weights(labels, AU_UNITS, 2)
        self.readout_bias = nn.Parameter(torch.tensor([0.0, 1.0]).repeat(labels, 1))
        self.uses_relations = config.model.relations and labels > 1
        self.relations = nn.Parameter(torch.zeros(labels, labels))
        self.message = nn.Linear(AU_UNITS, AU_UNITS)

    def forward(self, rows: Tensor) -> Tensor:
        rows, motion = self.temporal(rows) if self.uses_time else (rows, 0)
        rows = self.dropout(rows)
        features = (rows @ self.own.transpose(0, 1).flatten(1)).unflatten(-1, (-1, AU_UNITS))
        features = functional.gelu(features + self.own_bias)
        if self.uses_relations:
            features = features + self.relations @ self.message(features)
        outputs = (features[..., None] * self.readout).sum(-2) + self.readout_bias
        logits, levels = outputs.unbind(-1)
        logits = logits + motion
        if not len(self.graded):
            return logits
        return torch.cat([logits, levels.index_select(-1, self.graded)], dim=-1)


def build_au_network(
    config: AuConfig, labels: Sequence[str], graded: Sequence[str], pretrained: bool
) -> FaceNetwork:
    settings = config.model
    size = settings.input_size or config.face.size
    body, (channels, map_size, _) = build_body(settings, size, pretrained)
    readout = RegionReadout(channels, min(settings.regions, map_size), settings.hidden_units)
    head = AuHead(config, readout.width, len(labels), [labels.index(name) for name in graded])
    network = FaceNetwork(FrameNetwork(body, readout, size, settings.colour, normalise=True), head)
    network.temporal_context = config.temporal_context
    return network


@torch.no_grad()
def inherit_weights(
    network: FaceNetwork,
    labels: Sequence[str],
    state: Mapping[str, Tensor],
    parent_labels: Sequence[str],
) -> bool:
    """Copy the tensors of equal shape from a model of `parent_labels`, matching AUs by name.

    Returns whether the whole backbone was copied.
    """
    shared = [name for name in labels if name in parent_labels]
    indices, parent_indices = (
        [names.index(name) for name in shared] for names in (labels, parent_labels)
    )
    has_backbone = True
    for name, tensor in network.state_dict().items():
        source = state.get(name, torch.empty(0))
        if name == "head.relations" and name in state:
            tensor[torch.tensor(indices, dtype=torch.long)[:, None], indices] = source[
                parent_indices
            ][:, parent_indices]
        elif name.removeprefix("head.") in AuHead.BY_LABEL:
            if source.shape[1:] == tensor.shape[1:]:
                tensor[indices] = source[parent_indices]
        elif source.shape == tensor.shape:
            tensor.copy_(source)
        elif name.startswith("frames.body."):
            has_backbone = False
    return has_backbone


def build_saved_network(card: Card) -> FaceNetwork:
    return build_au_network(
        card.parse_config(AuConfig), card.labels, card.outputs.intensities, False
    )
