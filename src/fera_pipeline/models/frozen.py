"""Running frozen stages: as an ONNX graph on a CPU, in half precision on a GPU."""

import copy
import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from fera_pipeline.core.cache import Store, StoredClips, compute_fingerprint, write_entry
from fera_pipeline.core.devices import choose_device
from fera_pipeline.models.backbone import Backbone, get_pretrained_backbones
from fera_pipeline.models.compiling import compile_frozen, measure_frozen_deviation, warn_about_int8
from fera_pipeline.models.config import Precision, ThesisConfig
from fera_pipeline.models.directory import get_frozen_file_name, list_graph_names
from fera_pipeline.models.export_check import MAX_FEATURE_DEVIATION
from fera_pipeline.models.inputs import FrozenFeatures, select_input
from fera_pipeline.models.runtime import ArrayFunction, load_graph
from fera_pipeline.store.features import FeatureExtractor, store_features


def choose_precision(config: ThesisConfig, device: torch.device) -> Precision:
    """Return int8 on a CPU, for ResNets only: other architectures lose too much accuracy."""
    suits_int8 = device.type == "cpu" and config.model.backbone.startswith("resnet")
    return config.model.precision or ("int8" if suits_int8 else "float32")


class FrozenRunner:
    """A backbone's frozen stages, ready to run at one precision on one device.

    Args:
        graph_path: a saved model's ONNX file, which is then not compiled again.
    """

    def __init__(
        self,
        backbone: Backbone,
        precision: Precision,
        device: torch.device,
        store: Store,
        graph_path: Path | None = None,
    ) -> None:
        self.backbone, self.precision, self._store = backbone, precision, store
        self._device = torch.device("cpu") if precision == "int8" else device
        self._graph_path = graph_path
        frozen = backbone.frozen
        self._weights = {name: value.contiguous() for name, value in frozen.state_dict().items()}
        structure = (
            frozen.body.grids,
            frozen.keeps_map,
            backbone.image_shape,
            backbone.frozen_context,
        )
        arrays = (value.numpy() for value in self._weights.values())
        self.key = compute_fingerprint(structure, precision, self._device.type, *arrays)
        self.on_gpu = self._device.type != "cpu"

    def save_weights(self) -> Path:
        """Return the frozen weights as a safetensors file in the store."""
        return self._store_file("frozen.safetensors", lambda path: save_file(self._weights, path))

    def compile_graph(self) -> Path:
        """Return the frozen stages as an ONNX file in the store."""
        return self._graph_path or self._store_file(
            "frozen.onnx", lambda path: compile_frozen(self.backbone, self.precision, path)
        )

    def measure_deviation(self) -> float:
        """Return `measure_frozen_deviation` of the graph."""

        def write_deviation(path: Path) -> None:
            deviation = measure_frozen_deviation(self.backbone, self.compile_graph())
            path.write_text(json.dumps(deviation))

        return json.loads(self._store_file("deviation.json", write_deviation).read_text())

    def _store_file(self, name: str, write: Callable[[Path], object]) -> Path:
        entry = self._store.get_entry_path("backbones", self.key, name)
        if not entry.exists():
            with write_entry(entry) as directory:
                write(directory / name)
        return entry / name

    def load_extractor(self) -> ArrayFunction:
        """Return a function from (frames, height, width, channels) uint8 to feature rows."""
        if self.on_gpu:
            return load_torch_extractor(self.backbone, self._device)
        return load_graph(self.compile_graph())


def load_torch_extractor(backbone: Backbone, device: torch.device) -> ArrayFunction:
    """Return the function of `FrozenRunner.load_extractor`, in PyTorch."""
    frozen = copy.deepcopy(backbone.frozen).to(device).to(memory_format=torch.channels_last)

    @torch.inference_mode()
    def extract_features(images: np.ndarray) -> np.ndarray:
        batch = torch.from_numpy(images).to(device)
        # cuDNN plans anew for every batch size, which costs far more than a few spare frames.
        padded_count = 1 << (len(batch) - 1).bit_length()
        batch = torch.cat([batch, batch[-1:].expand(padded_count - len(batch), -1, -1, -1)])
        with torch.autocast("cuda", torch.float16, enabled=device.type == "cuda"):
            return frozen(batch)[: len(images)].half().cpu().numpy()

    return extract_features


def extract_frozen_features(
    config: ThesisConfig,
    frame_rate: float,
    crops: StoredClips,
    flow: StoredClips,
    device: torch.device | str,
    store: Store,
) -> FrozenFeatures:
    """Run each input's frozen stages on the clips that the store lacks.

    They run in float32 if int8 would change their features too much.
    """
    device = choose_device(device) if isinstance(device, str) else device
    backbones, precision = get_pretrained_backbones(config), choose_precision(config, device)
    runners = [FrozenRunner(backbone, precision, device, store) for backbone in backbones]
    deviation = max(runner.measure_deviation() for runner in runners) if precision == "int8" else 0
    if deviation > MAX_FEATURE_DEVIATION:
        warn_about_int8(deviation, MAX_FEATURE_DEVIATION)
        runners = [FrozenRunner(backbone, "float32", device, store) for backbone in backbones]
    signature = config.build_signature(backbones[0].frozen_context)
    streams = []
    files: dict[str, Path] = {}
    for name, graph_name, runner in zip(
        signature.inputs, list_graph_names(signature), runners, strict=True
    ):
        images, width = select_input(name, {"rgb": crops, "flow": flow}), runner.backbone.row_width
        extractor = FeatureExtractor(
            runner.key,
            runner.load_extractor,
            signature.feature_context,
            signature.pads_with_black,
            runner.on_gpu,
        )
        streams.append(store_features(name, images, crops, frame_rate, extractor, width, store))
        files |= {
            graph_name: runner.compile_graph(),
            get_frozen_file_name(name): runner.save_weights(),
        }
    return FrozenFeatures(tuple(streams), runners[0].precision, files, signature)
