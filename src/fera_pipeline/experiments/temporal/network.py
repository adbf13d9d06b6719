"""A thesis network behind its frozen stages, for training on augmented crops."""

import copy
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from fera_pipeline.models.augmentation import Augmentation
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.config import AugmentationSettings, ThesisConfig
from fera_pipeline.models.face_network import AugmentedTrainable
from fera_pipeline.models.network import Network

# These would change the direction or the speed that a flow image's colours encode.
_UNSAFE_FOR_FLOW = dict.fromkeys(("mirror", "rotation", "colour", "light", "blur", "degrade"), 0)


class AugmentedNetwork(AugmentedTrainable):
    """Takes (runs, frames, size, size, 3) crops and, if the model reads it, flow of that shape.

    The frozen stages run at every step, since no two epochs see the same images.
    """

    def __init__(
        self,
        config: ThesisConfig,
        backbones: Sequence[Backbone],
        network: Network,
        settings: AugmentationSettings,
        mirror: Sequence[int] | None,
    ) -> None:
        super().__init__()
        self.frozen = nn.ModuleList(copy.deepcopy(backbone.frozen) for backbone in backbones)
        self.network, self.streams = network, config.streams
        self.frozen_context = before, after = backbones[0].frozen_context
        self.temporal_context = (
            network.temporal_context[0] + before,
            network.temporal_context[1] + after,
        )
        settings = settings.model_copy(update=_UNSAFE_FOR_FLOW if config.uses_flow else {})
        self.augmentation: Augmentation = Augmentation(settings)
        self.mirror = mirror if settings.mirror else None

    def get_backbone_parameters(self) -> Iterable[nn.Parameter]:
        return self.network.get_backbone_parameters()

    def fit_standardisation(self, batches: Iterable[Sequence[Tensor]]) -> None:
        self.network.fit_standardisation(self._run_frozen(torch.cat(list(x), -1)) for x in batches)

    def forward(self, streams: Sequence[Tensor]) -> Tensor:
        images = torch.cat(list(streams), dim=-1)
        if not self.training:
            return self.network(self._run_frozen(images))
        is_mirrored = self.draw_mirror_mask(images)
        with torch.autocast(images.device.type, enabled=False):
            planes = self.augmentation.tint_images(images.movedim(-1, 2))
            images = self.augmentation.distort_images(planes, images.shape[2], is_mirrored).movedim(
                2, -1
            )
        return self.unmirror_outputs(self.network(self._run_frozen(images)), is_mirrored)

    @torch.no_grad()
    def _run_frozen(self, images: Tensor) -> list[Tensor]:
        """From (runs, frames, size, size, 3 or 6) to each stream's (runs, frames, features)."""
        (before, after), frames = self.frozen_context, images.flatten(0, 1)
        inputs = {"rgb": frames[..., :3], "flow": frames[..., 3:], "channels": frames}
        inputs["stacked"] = torch.cat(frames.split(3, dim=-1), dim=1)
        return [
            frozen.eval()(inputs[stream]).unflatten(0, images.shape[:2])[:, before : -after or None]
            for frozen, stream in zip(self.frozen, self.streams, strict=True)
        ]
