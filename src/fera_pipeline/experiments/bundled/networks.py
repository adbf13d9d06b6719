"""The teachers, and the student whose backbone serves both bundled models."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.experiments.au.network import AuHead, build_au_network, inherit_weights
from fera_pipeline.experiments.bundled.settings import (
    BundledSettings,
)
from fera_pipeline.experiments.bundled.targets import AU_NAMES, EXPRESSION
from fera_pipeline.experiments.expression.network import build_expression_network
from fera_pipeline.models.backbone import create_timm_model, has_fixed_input_size
from fera_pipeline.models.face_network import FaceNetwork, FrameNetwork


class AuBranch(nn.Module):
    """An AU network's readout and head, on (..., channels) means of the backbone's last map."""

    def __init__(self, network: FaceNetwork) -> None:
        super().__init__()
        self.readout, self.head = network.frames.readout, network.head

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.readout(rows[..., None, None]))


class JointHead(nn.Module):
    """From (runs, 1, channels) to each AU's logit, each AU's intensity, and the expressions."""

    def __init__(self, action_units: AuBranch, expression: nn.Module) -> None:
        super().__init__()
        self.action_units, self.expression = action_units, expression

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([self.action_units(rows[:, 0])[:, None], self.expression(rows)], dim=-1)


def build_teacher(name: str, size: int) -> FaceNetwork:
    options: dict[str, Any] = {"img_size": size} if has_fixed_input_size(name) else {}
    body = create_timm_model(name, 1, True, drop_path_rate=0.2, **options)
    head = nn.Linear(body.head_hidden_size, EXPRESSION.stop)
    return FaceNetwork(FrameNetwork(body, nn.Identity(), size, False, normalise=True), head)


def build_student(settings: BundledSettings, pretrained: bool) -> FaceNetwork:
    network = build_expression_network(settings.expression_config, len(EXPRESSIONS), pretrained)
    branch = AuBranch(build_au_network(settings.au_config, AU_NAMES, AU_NAMES, pretrained=False))
    assert isinstance(branch.head, AuHead)
    branch.head.dropout.p = 0  # the student underfits the teachers' labels
    network.head = JointHead(branch, network.head)
    return network


def split_student(
    student: FaceNetwork, settings: BundledSettings, au_names: Sequence[str]
) -> tuple[FaceNetwork, FaceNetwork]:
    """Return the student as an ordinary AU network of `au_names`, and an expression network."""
    head = student.head
    assert isinstance(head, JointHead)
    frames = build_au_network(settings.au_config, AU_NAMES, AU_NAMES, pretrained=False).frames
    frames.body, frames.readout = student.frames.body, head.action_units.readout
    state = FaceNetwork(frames, head.action_units.head).state_dict()
    action_units = build_au_network(settings.au_config, au_names, au_names, pretrained=False)
    inherit_weights(action_units, au_names, state, AU_NAMES)
    return action_units.eval(), FaceNetwork(student.frames, head.expression).eval()
