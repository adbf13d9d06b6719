"""Rebuilding a saved model in PyTorch: for a GPU, for formats 1 to 3, and for `to_torch`."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fera_pipeline.core.cache import Store
from fera_pipeline.core.devices import choose_device
from fera_pipeline.core.errors import InputError
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.card import Card
from fera_pipeline.models.compiling import JoinedHead, export_head
from fera_pipeline.models.config import ThesisConfig
from fera_pipeline.models.directory import (
    HEAD,
    WEIGHTS,
    ModelDirectory,
    get_frozen_file_name,
    list_graph_names,
)
from fera_pipeline.models.frozen import FrozenRunner
from fera_pipeline.models.network import Network
from fera_pipeline.models.runtime import Runtime
from fera_pipeline.models.weights import load_weights, read_tensors


def load_parts(
    directory: ModelDirectory, device: torch.device, store: Store, trust_code: bool = False
) -> tuple[list[FrozenRunner], Network]:
    """Return each input's frozen stages, and the trained network. Nothing is downloaded."""
    card, files, config = directory.card, directory.files, directory.card.parse_config(ThesisConfig)
    if config.model.head and not trust_code:
        raise InputError(
            f"Rebuilding this model would import and run {config.model.head.path}, which its card "
            "names. If you trust that code, call to_torch(trust_code=True)."
        )
    runners = []
    for name, graph_name in zip(config.streams, list_graph_names(card.signature), strict=True):
        backbone = Backbone(config, name, pretrained=False)
        backbone.frozen.load_state_dict(read_tensors(files[get_frozen_file_name(name)]))
        graph = files.get(graph_name) or files.get(get_frozen_file_name(name, "onnx"))
        runners.append(FrozenRunner(backbone, card.precision, device, store, graph))
    network = Network(config, [runner.backbone for runner in runners], len(card.labels))
    network.load_state_dict(read_tensors(files[WEIGHTS]))
    return runners, network.to(device).eval()


def load_torch_runtime(directory: ModelDirectory, device_name: str) -> Runtime:
    device = choose_device(device_name)
    with tempfile.TemporaryDirectory() as temporary:
        runners, network = load_parts(directory, device, Store(Path(temporary)))
        extractors = [runner.load_extractor() for runner in runners]
    backbones = [runner.backbone for runner in runners]
    head = JoinedHead(network, backbones)

    @torch.inference_mode()
    def run_head(rows: np.ndarray) -> np.ndarray:
        return head(torch.from_numpy(rows).to(device)).cpu().numpy()

    # Cards before format 4 do not say how much of the window frozen 3D stages consume.
    signature = directory.card.parse_config(ThesisConfig).build_signature(
        backbones[0].frozen_context
    )
    return Runtime(signature, extractors, run_head, len(directory.card.labels), runners[0].on_gpu)


def export_graphs(directory: ModelDirectory, output_directory: Path) -> list[Path]:
    """Write the graphs that formats 1 to 3 lack, and return each input's, then the head's."""
    runners, network = load_parts(directory, torch.device("cpu"), Store(output_directory))
    export_head(network, [runner.backbone for runner in runners], output_directory)
    return [*(runner.compile_graph() for runner in runners), output_directory / HEAD]


class TorchModel(nn.Module):
    """From (frames, height, width, channels) RGB images of each input, 0 to 255, to raw outputs.

    The frames of the temporal context, at the two ends, get no row.
    """

    def __init__(
        self, extractors: Iterable[nn.Module], head: nn.Module, feature_context: tuple[int, int]
    ) -> None:
        super().__init__()
        self.extractors, self.head = nn.ModuleList(extractors), head
        self.feature_context = feature_context
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        rows = [extract(images) for extract, images in zip(self.extractors, inputs, strict=True)]
        before, after = self.feature_context
        return self.head(torch.cat(rows, dim=1)[before : -after or None])


def rebuild_network(
    directory: ModelDirectory, build_network: Callable[[Card], Any] | None, trust_code: bool
) -> TorchModel:
    """See `Model.to_torch`."""
    card = directory.card
    if card.signature.has_frozen_stages:
        # The store is not written to, since no graph is compiled.
        runners, network = load_parts(directory, torch.device("cpu"), Store(Path()), trust_code)
        backbones = [runner.backbone for runner in runners]
        extractors = (backbone.frozen for backbone in backbones)
        return TorchModel(extractors, JoinedHead(network, backbones), backbones[0].frozen_context)
    if not build_network:
        raise InputError("to_torch needs a model from fera_pipeline.load_model.")
    if not (face_network := build_network(card)):
        raise InputError(f"This model ({card.signature.title}) is saved only as ONNX graphs.")
    face_network.load_state_dict(load_weights(directory.files))
    return TorchModel([face_network.frames], face_network.head, (0, 0))
