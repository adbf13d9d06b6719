"""`Model`: any saved model, ready to run."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import hash_file
from fera_pipeline.core.workers import get_core_count
from fera_pipeline.models.card import Card
from fera_pipeline.models.directory import HEAD, ModelDirectory, list_graph_names
from fera_pipeline.models.inputs import prepare_inputs
from fera_pipeline.models.outputs import compute_probabilities
from fera_pipeline.models.runtime import Runtime
from fera_pipeline.vision.cropping import Crop

if TYPE_CHECKING:
    import onnx
    from torch import nn

BLOCK_SIZE = 8
DEVICES = ("auto", "cpu", "cuda", "mps")
_executor = ThreadPoolExecutor(get_core_count())


class Predictions(NamedTuple):
    """Scores with a row for each frame.

    Attributes:
        probabilities, decisions: a column for each of `card.labels`.
        intensities: from 0 to 5, a column for each of `card.outputs.intensities`.
    """

    probabilities: np.ndarray
    decisions: np.ndarray
    intensities: np.ndarray


class _LastBatch(threading.local):
    """The key of the feature extractor that this thread ran last, with its inputs and output."""

    extractor_key: object = None
    inputs: Sequence[np.ndarray] = ()
    rows = np.empty(0)


_last_batch = _LastBatch()


class Model:
    """A model directory or a bundled model. Any thread may call its methods.

    Args:
        name: a directory, or `action_units` or `expression`.
        device: where frozen backbone stages and their head run. Other models use the CPU.
        build_network: for `to_torch`, returns the card's untrained network, if its family has one.

    Attributes:
        card: labels, thresholds, scores and provenance.
        signature: the inputs, crop and temporal context.
    """

    def __init__(
        self,
        name: Path | str | ModelDirectory,
        device: str = "auto",
        build_network: Callable[[Card], Any] | None = None,
    ) -> None:
        if device not in DEVICES:
            raise InputError(f"device must be one of {', '.join(DEVICES)}, but it is {device!r}.")
        self.directory = name if isinstance(name, ModelDirectory) else ModelDirectory.read(name)
        self.name = name.card.signature.title if isinstance(name, ModelDirectory) else str(name)
        self._build_network = build_network
        self.card, files = self.directory.card, self.directory.files
        # Asking PyTorch for a GPU would cost the seconds of its import on every machine.
        is_cpu = device == "cpu" or (device == "auto" and not shutil.which("nvidia-smi"))
        self._extractor_key = object()
        if HEAD in files and (is_cpu or not self.card.signature.supports_gpu):
            self.runtime = Runtime.from_files(self.card.signature, files)
            graph_names = list_graph_names(self.card.signature)
            self._extractor_key = [hash_file(files[name]) for name in graph_names]
        else:
            from fera_pipeline.models.torch_runtime import load_torch_runtime

            self.runtime = load_torch_runtime(self.directory, device)
        self.signature = self.runtime.signature

    def __repr__(self) -> str:
        return f"Model({self.name!r}: {self.signature.title}, for {' '.join(self.card.labels)})"

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the stored card and files."""
        return self.directory.compute_fingerprint()

    @property
    def temporal_context(self) -> tuple[int, int]:
        """The frames before and after a scored frame that its scores depend on."""
        return self.signature.temporal_context

    @cached_property
    def padding_row(self) -> np.ndarray | None:
        """The features that extend a tracklet, or None if its end rows repeat."""
        if not self.signature.pads_with_black:
            return None
        shapes = map(self.signature.get_input_shape, self.signature.inputs)
        return self.runtime.extract_features([np.zeros((1, *s), np.uint8) for s in shapes])[0]

    def preprocess_inputs(self, crop: Crop, previous_crop: Crop | None = None) -> list[np.ndarray]:
        """Return a uint8 image for each of `signature.inputs`.

        `previous_crop` is from one timestep earlier in the same tracklet, for optical flow.
        """
        return prepare_inputs(self.signature, crop, previous_crop)

    def extract_features(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        """Return (frames, features) rows from (frames, height, width, channels) of each input.

        The frames of `signature.feature_context`, at the two ends, get no row.
        """
        (before, after), frame_count = self.signature.feature_context, len(inputs[0])
        if before or after or self.runtime.on_gpu:
            return self.runtime.extract_features(inputs)[before : frame_count - after]
        # Models that share a backbone, as the bundled ones do, get the same crops in turn.
        last, key = _last_batch, self._extractor_key
        if last.extractor_key != key or not all(
            map(np.array_equal, last.inputs, inputs, strict=True)
        ):
            starts = range(0, frame_count, BLOCK_SIZE)
            blocks = [[images[i : i + BLOCK_SIZE] for images in inputs] for i in starts]
            map_blocks = _executor.map if len(blocks) > 1 else map
            last.rows = np.concatenate(list(map_blocks(self.runtime.extract_features, blocks)))
            last.extractor_key, last.inputs = key, [images.copy() for images in inputs]
        return last.rows.copy()

    def run_head(self, rows: np.ndarray) -> np.ndarray:
        """Return raw (frames, outputs) for consecutive rows, but for `signature.head_context`."""
        return self.runtime.head(rows)

    def postprocess_outputs(self, raw: np.ndarray, mean: np.ndarray | None = None) -> Predictions:
        """Calibrate and threshold `raw` outputs.

        A per-person baseline subtracts the face's `mean` raw output, by default that of `raw`.
        """
        card = self.card
        log_odds, intensities = np.hsplit(
            card.outputs.postprocess_outputs(raw, mean), [len(card.labels)]
        )
        probabilities = compute_probabilities(log_odds)
        decisions = card.outputs.decide_labels(probabilities, card.labels, card.thresholds)
        return Predictions(probabilities, decisions, intensities)

    def load_graphs(self) -> list[onnx.ModelProto]:
        """Return the ONNX graph of each input, then that of the head."""
        import onnx

        files = self.directory.files
        with tempfile.TemporaryDirectory() as temporary:
            if HEAD in files:
                paths = [files[name] for name in (*list_graph_names(self.signature), HEAD)]
            else:
                from fera_pipeline.models.torch_runtime import export_graphs

                paths = export_graphs(self.directory, Path(temporary))
            # External data could name any file of this machine.
            return [onnx.load(path, load_external_data=False) for path in paths]

    def to_torch(self, *, trust_code: bool = False) -> nn.Module:
        """Return the PyTorch network, on the CPU and in evaluation mode.

        It maps the arguments of `extract_features`, as tensors, to the outputs of `run_head`.

        Args:
            trust_code: allows importing the `model.head` that the card names, which runs its code.

        Raises:
            InputError: if the model has no PyTorch form, or needs `trust_code`.
        """
        from fera_pipeline.models.torch_runtime import rebuild_network

        return rebuild_network(self.directory, self._build_network, trust_code)
