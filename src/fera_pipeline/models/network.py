"""The part of a model that trains: the backbones' last stages, if any, a head and the logits."""

import copy
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor, nn

from fera_pipeline.models.backbone import Backbone, FeatureMapShape
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.models.heads import FrameHead, LstmHead, build_head
from fera_pipeline.models.inflation import count_context_frames
from fera_pipeline.models.trainable import Trainable

# The frozen last stage mostly encodes identity. At full weight, a head that is trained on few
# subjects overfits to it.
FROZEN_MEAN_WEIGHT = 0.1
MOTION_GAIN = 2  # neighbouring frames differ far less than the features vary


class MotionHead(nn.Module):
    """A hidden layer on the labelled frame, beside an LSTM on the window's frame differences.

    Differences cancel the subject's appearance, which an LSTM on the features overfits to.
    """

    def __init__(self, config: ThesisConfig, blocks: list[FeatureMapShape]) -> None:
        super().__init__()
        window, model = config.window, config.model
        self.context, self.margins = window.length - 1, window.split_context(window.length - 1)
        self.stride = 2 if window.label_at == "centre" else 1  # central or backward differences
        changes = {
            "window": window.model_copy(update={"length": window.length - self.stride}),
            "model": model.model_copy(update={"hidden_units": model.hidden_units // 4}),
        }
        self.frame = FrameHead(config, blocks)
        self.motion = LstmHead(config.model_copy(update=changes), blocks)
        self.motion.project.weight.data *= 0.1  # its random part would pass a new face's noise
        self.width = self.frame.width + self.motion.width

    def forward(self, frames: Tensor, add_noise: Callable[[Tensor], Tensor]) -> Tensor:
        (before, after), stride = self.margins, self.stride
        differences = MOTION_GAIN * (frames[:, stride:] - frames[:, :-stride])
        labelled = add_noise(frames[:, before : -after or None])
        return torch.cat([self.frame(labelled), self.motion(differences)], dim=-1)


class ViewExperts(nn.Module):
    """A classifier of the view, and for each view and label an expert that corrects the logit.

    Attributes:
        returns_parts: whether each expert's logits and the views' follow the mixed logits.
    """

    def __init__(self, width: int, view_count: int, label_count: int) -> None:
        super().__init__()
        self.classifier = nn.Linear(width, view_count)
        # At zero, an expert of a view with few examples stays near the shared layer.
        self.weights = nn.Parameter(torch.zeros(view_count, width, label_count))
        self.biases = nn.Parameter(torch.zeros(view_count, label_count))
        self.returns_parts = False

    def forward(self, hidden: Tensor, shared_logits: Tensor) -> Tensor:
        """From (runs, length, width) and (runs, length, labels), to logits mixed by view."""
        corrections = torch.einsum("rtw,vwl->rtvl", hidden, self.weights) + self.biases
        experts, view_logits = shared_logits[:, :, None] + corrections, self.classifier(hidden)
        gates = nn.functional.logsigmoid(view_logits.detach()).softmax(dim=-1)
        mixed = (gates[..., None] * experts).sum(dim=2)
        return (
            torch.cat([mixed, experts.flatten(2), view_logits], -1) if self.returns_parts else mixed
        )


class Network(Trainable):
    """Maps each stream's stored rows to logits.

    Input is (runs, before + length + after, features) a stream, where `temporal_context` gives
    the frames before and after; output is (runs, length, labels).

    Attributes:
        noise_deviation: of the Gaussian noise on the labelled frame's features in training.
    """

    offset: Tensor
    scale: Tensor

    def __init__(
        self, config: ThesisConfig, backbones: Sequence[Backbone], label_count: int
    ) -> None:
        super().__init__()
        self.tails = nn.ModuleList(copy.deepcopy(backbone.trainable) for backbone in backbones)
        blocks = [block for backbone in backbones for block in backbone.trainable.blocks]
        has_frozen_detail = config.model.detail_grid > 1 and not config.trainable_stages
        mean_weight = FROZEN_MEAN_WEIGHT if has_frozen_detail else 1.0
        weights = [
            torch.full([block.size], mean_weight if block.width == 1 else 1.0) for block in blocks
        ]
        self.register_buffer("scale", torch.cat(weights))
        self.register_buffer("offset", torch.zeros_like(self.scale))
        self._standardises = config.model.normalise
        has_motion_head = config.family == "lstm" and config.model.recurrence == "motion"
        has_motion_head &= not config.model.head
        self.head = (MotionHead if has_motion_head else build_head)(config, blocks)
        self.noise_deviation = 0.0
        self.dropout = nn.Dropout(config.model.dropout)
        self.logits = nn.Linear(self.head.width, label_count)
        view_count, width = len(config.views), self.head.width
        self.experts = ViewExperts(width, view_count, label_count) if view_count else None
        tail_context = count_context_frames(self.tails[0])
        self._tail_context = config.window.split_context(tail_context)
        self.temporal_context = config.window.split_context(tail_context + self.head.context)
        self.tails.to(memory_format=torch.channels_last)

    def get_backbone_parameters(self) -> Iterable[nn.Parameter]:
        return self.tails.parameters()

    def extract_features(self, streams: Sequence[Tensor]) -> Tensor:
        """Return (runs, frames, features), less the frames that 3D stages take as context."""
        # Runs pass through 3D stages end to end. They mix only in the margins cut off below.
        parts = [tail(rows.flatten(0, 1)) for tail, rows in zip(self.tails, streams, strict=True)]
        runs, frames = streams[0].shape[:2]
        before, after = self._tail_context
        joined = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
        return joined.unflatten(0, (runs, frames))[:, before : frames - after]

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        standardised = torch.addcmul(self.offset, self.extract_features(streams), self.scale)
        if isinstance(self.head, MotionHead):
            hidden = self.head(standardised, self._add_noise)
        else:
            hidden = self.head(standardised if self.head.context else self._add_noise(standardised))
        hidden = self.dropout(hidden)
        return self.experts(hidden, self.logits(hidden)) if self.experts else self.logits(hidden)

    def _add_noise(self, features: Tensor) -> Tensor:
        if not (self.training and self.noise_deviation):
            return features
        return features + self.noise_deviation * torch.randn_like(features)

    @torch.no_grad()
    def fit_standardisation(self, batches: Iterable[Sequence[Tensor]]) -> None:
        """Give each feature zero mean and about unit variance over these training frames."""
        if not self._standardises:
            return
        count, total, squares = 0, torch.zeros_like(self.offset), torch.zeros_like(self.offset)
        for streams in batches:
            rows = self.extract_features(streams).flatten(0, 1).float()
            count += len(rows)
            total += rows.sum(0)
            squares += rows.square().sum(0)
        variance = (squares / count - (total / count) ** 2).clamp(min=0)
        # The floor keeps a feature that is nearly constant in training bounded on a new face.
        self.scale.mul_((variance + 0.1 * variance.mean() + 1e-12).rsqrt())
        self.offset.copy_(-total / count * self.scale)
