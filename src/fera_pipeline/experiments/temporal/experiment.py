"""The steps in which the thesis's six pipelines differ from the default experiment."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.experiments.experiment import Experiment
from fera_pipeline.experiments.preparation import DataPreparation
from fera_pipeline.experiments.temporal.settings import ThesisRecipe
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.store.frames import find_common_frame_rate
from fera_pipeline.vision.settings import FaceSettings


class ThesisExperiment(Experiment[ThesisRecipe]):
    """Trains on the stored outputs of the backbone's frozen stages."""

    DERIVED_INPUTS: ClassVar[tuple[str, str] | None] = ("extract_frozen_features", "features")

    @property
    def face(self) -> FaceSettings:
        return self.recipe.build_config().face

    def select_labels(self, corpus: Corpus) -> tuple[Corpus, list[str]]:
        return DataPreparation.select_labels(self, corpus)

    def hash_sources(self) -> list[str]:
        head = self.recipe.model.head
        return super().hash_sources() + ([head.hash_source()] if head else [])

    def list_configs(self) -> Sequence[ThesisConfig]:
        """Return the models whose inputs the run stores."""
        return [self.recipe.build_config()]

    @cached_property
    def _distinct_configs(self) -> list[ThesisConfig]:
        """One of `list_configs` for each set of features, which several may share."""
        by_features = {
            (
                config.input,
                config.family == "i3d",
                config.pads_with_black,
                config.face,
                config.model,
            ): config
            for config in self.list_configs()
        }
        return list(by_features.values())

    def estimate_frame_bytes(self) -> dict[str, int]:
        from fera_pipeline.models.backbone import get_pretrained_backbones

        configs = self._distinct_configs
        flow_faces = {config.face for config in configs if config.uses_flow}
        backbones = (
            backbone for config in configs for backbone in get_pretrained_backbones(config)
        )
        return {
            "crops": sum(face.crop_bytes for face in {config.face for config in configs}),
            "flow": sum(face.crop_bytes for face in flow_faces),
            "features": sum(backbone.row_bytes for backbone in backbones),
        }

    def estimate_weight_count(self, label_count: int) -> int:
        import torch

        from fera_pipeline.models.backbone import get_pretrained_backbones
        from fera_pipeline.models.network import Network

        with torch.random.fork_rng(devices=[]):
            states = (
                Network(config, get_pretrained_backbones(config), label_count).state_dict()
                for config in self._distinct_configs
            )
            return max(sum(tensor.numel() for tensor in state.values()) for state in states)

    def derive_inputs(
        self, corpus: Corpus, crops: StoredClips, flow: StoredClips | None = None
    ) -> Any:
        """Run the frozen stages once a frame. With `model.fusion`, compute the flow first."""
        from fera_pipeline.models.frozen import extract_frozen_features

        config, device = self.recipe.build_config(), self.recipe.training.device
        if flow is None:
            flow = self.compute_flow(crops) if config.uses_flow else StoredClips({})
        frame_rate = config.window.frame_rate or find_common_frame_rate(crops)
        return extract_frozen_features(config, frame_rate, crops, flow, device, self.store)
