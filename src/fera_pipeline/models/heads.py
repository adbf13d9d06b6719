"""Heads: from each frame's features to one vector a window.

A head takes (chunks, length + `context`, features) and returns (chunks, length, `width`). Whatever
depends on one frame alone is computed once, however many windows hold that frame.
"""

import torch
from torch import Tensor, nn

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.import_paths import ImportPath
from fera_pipeline.models.backbone import FeatureMapShape
from fera_pipeline.models.config import ThesisConfig


def _restore_time_axis(values: Tensor, template: Tensor) -> Tensor:
    """Split axis 1 as axes 1 and 2 of `template`. Tracing `unflatten` would fix their lengths."""
    return values.reshape(*template.shape[:3], *values.shape[2:])


class FrameHead(nn.Module):
    """A hidden layer on the labelled frame's features."""

    context = 0

    def __init__(self, config: ThesisConfig, blocks: list[FeatureMapShape]) -> None:
        super().__init__()
        features, softmax_units = sum(block.size for block in blocks), config.model.softmax_units
        self.width = softmax_units or config.model.hidden_units
        self.layer = nn.Linear(features, self.width)
        self.activation = nn.Softmax(dim=-1) if softmax_units else nn.ReLU()

    def forward(self, frames: Tensor) -> Tensor:
        return self.activation(self.layer(frames))


class RecurrentHead(nn.Module):
    """Reads a window from each end up to the labelled frame; a causal one, from its start only."""

    width: int

    def __init__(self, config: ThesisConfig) -> None:
        super().__init__()
        self.context = config.window.length - 1
        self.before, after = config.window.split_context(self.context)
        self.directions = 2 if after else 1

    def add_state_gates(self, inputs: Tensor, state: Tensor) -> Tensor:
        """Add `state`'s term to `inputs`. Both are (directions, windows, units...)."""
        raise NotImplementedError

    def run_lstm(self, gate_inputs: Tensor) -> Tensor:
        """Run the LSTM over (directions, chunks, before + length, 4 * units...) gate inputs.

        The second direction is given, and returned, in reverse order of time.
        """
        length = gate_inputs.shape[2] - self.before
        state = cell = None
        for step in range(self.before + 1):
            inputs = gate_inputs[:, :, step : step + length].flatten(1, 2)
            gates = inputs if state is None else self.add_state_gates(inputs, state)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=2)
            update = input_gate.sigmoid() * candidate.tanh()
            cell = update if cell is None else torch.addcmul(update, forget_gate.sigmoid(), cell)
            state = output_gate.sigmoid() * cell.tanh()
        assert state is not None
        forwards, *backwards = state.reshape(
            self.directions, -1, length, self.width // self.directions
        )
        return torch.cat([forwards, *(states.flip(1) for states in backwards)], dim=-1)

    def order_by_direction(self, frames: Tensor) -> Tensor:
        """(directions, chunks, before + length, ...) the frames in each one's reading order."""
        if self.directions == 1:
            return frames[None]
        return torch.stack([frames[:, : -self.before], frames[:, self.before :].flip(1)])


class LstmHead(RecurrentHead):
    """Equals a bidirectional `nn.LSTM` read at the labelled frame, after a linear projection."""

    def __init__(self, config: ThesisConfig, blocks: list[FeatureMapShape]) -> None:
        super().__init__(config)
        units = config.model.hidden_units // self.directions
        self.width = units * self.directions
        self.project = nn.Linear(sum(block.size for block in blocks), self.width)
        self.dropout = nn.Dropout(config.model.dropout)

        def create_parameter(rows: int) -> nn.Parameter:
            weights = torch.empty(self.directions, rows, 4 * units)
            return nn.Parameter(weights.uniform_(-(units**-0.5), units**-0.5))

        self.input_weight, self.state_weight = create_parameter(self.width), create_parameter(units)
        self.bias = create_parameter(1)

    def add_state_gates(self, inputs: Tensor, state: Tensor) -> Tensor:
        return torch.baddbmm(inputs, state, self.state_weight)

    def forward(self, frames: Tensor) -> Tensor:
        ordered = self.order_by_direction(self.dropout(self.project(frames)))
        gate_inputs = torch.baddbmm(self.bias, ordered.flatten(1, 2), self.input_weight)
        return self.run_lstm(_restore_time_axis(gate_inputs, ordered))


class ConvLstmHead(RecurrentHead):
    """An LSTM whose state is a map and whose gates are convolutions (Shi et al. 2015)."""

    def __init__(self, config: ThesisConfig, blocks: list[FeatureMapShape]) -> None:
        super().__init__(config)
        units, groups = config.model.hidden_units // 4, self.directions
        self.blocks = blocks
        self.width = groups * units * max(block.height * block.width for block in blocks)
        self.project = nn.ModuleList(nn.Linear(block.channels, units) for block in blocks)
        self.dropout = nn.Dropout(config.model.dropout)
        self.input_conv, self.state_conv = (
            nn.Conv2d(groups * units, groups * 4 * units, 3, padding=1, groups=groups, bias=bias)
            for bias in (True, False)
        )

    def _convolve(self, conv: nn.Conv2d, maps: Tensor) -> Tensor:
        grouped = maps.transpose(0, 1).flatten(1, 2)
        return (
            conv(grouped)
            .reshape(maps.shape[1], self.directions, -1, *maps.shape[3:])
            .transpose(0, 1)
        )

    def add_state_gates(self, inputs: Tensor, state: Tensor) -> Tensor:
        return inputs + self._convolve(self.state_conv, state)

    def forward(self, frames: Tensor) -> Tensor:
        parts = frames.split([block.size for block in self.blocks], dim=-1)
        # A map of one cell, the last stage's mean, is added to every cell of the grid.
        first, *others = (
            project(part.reshape(*part.shape[:2], *block))
            for project, part, block in zip(self.project, parts, self.blocks, strict=True)
        )
        ordered = self.order_by_direction(self.dropout(sum(others, first)).permute(0, 1, 4, 2, 3))
        gate_inputs = self._convolve(self.input_conv, ordered.flatten(1, 2))
        return self.run_lstm(_restore_time_axis(gate_inputs, ordered))


class CustomHead(nn.Module):
    """A user's `model.head`, from (windows, window length, features) to (windows, any width).

    Only the LSTM pipelines give it more than one frame.
    """

    def __init__(
        self, config: ThesisConfig, head: ImportPath, blocks: list[FeatureMapShape]
    ) -> None:
        super().__init__()
        self.context = config.window.length - 1 if config.family == "lstm" else 0
        shape = 2, self.context + 1, sum(block.size for block in blocks)
        self.module = head.build(shape[-1])
        usage = f"model.head: {head.path} must be a torch.nn.Module that maps {shape} to (2, width)"
        try:
            output_shape = tuple(self.module.eval()(torch.zeros(shape)).shape)
        except (AttributeError, RuntimeError, TypeError, ValueError, IndexError) as error:
            raise InputError(f"{usage}, but it raised {error!r}.") from error
        if len(output_shape) != 2 or output_shape[0] != 2:
            raise InputError(f"{usage}, but it returned {output_shape}.")
        self.width = output_shape[1]
        self.train()

    def forward(self, frames: Tensor) -> Tensor:
        shifted = [frames[:, i : i - self.context or None] for i in range(self.context + 1)]
        outputs = self.module(torch.stack(shifted, dim=2).flatten(0, 1))
        return outputs.reshape(frames.shape[0], -1, self.width)


def build_head(
    config: ThesisConfig, blocks: list[FeatureMapShape]
) -> FrameHead | LstmHead | ConvLstmHead | CustomHead:
    if config.model.head:
        return CustomHead(config, config.model.head, blocks)
    if config.family != "lstm":
        return FrameHead(config, blocks)
    if config.model.recurrence == "convlstm":
        return ConvLstmHead(config, blocks)
    return LstmHead(config, blocks)
