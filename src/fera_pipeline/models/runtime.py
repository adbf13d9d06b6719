"""Running a model's two parts: a feature extractor for each input, and the head."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fera_pipeline.core.onnx_sessions import create_session
from fera_pipeline.models.directory import HEAD, list_graph_names
from fera_pipeline.models.signature import Signature

ArrayFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Runtime:
    """Any thread may call its functions.

    Attributes:
        extractors: for each input, from (frames, height, width, channels) uint8 to (frames,
            features) rows. Only 3D stages let a row depend on other frames.
        head: from the (before + timesteps + after, features) float32 rows of all inputs, side by
            side, to (timesteps, outputs): a logit for each label, then each intensity.
    """

    signature: Signature
    extractors: Sequence[ArrayFunction]
    head: ArrayFunction
    output_count: int
    on_gpu: bool = False

    @classmethod
    def from_files(cls, signature: Signature, files: Mapping[str, Path]) -> Runtime:
        """Load the ONNX graphs among `files`, which are keyed by their names."""
        extractors = [load_graph(files[name]) for name in list_graph_names(signature)]
        head = create_session(files[HEAD])
        return cls(
            signature, extractors, partial(_run_session, head), head.get_outputs()[0].shape[1]
        )

    @classmethod
    def from_directory(cls, signature: Signature, directory: Path) -> Runtime:
        """Load the ONNX graphs in `directory`, which needs no card."""
        return cls.from_files(signature, {path.name: path for path in directory.iterdir()})

    def extract_features(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        rows = [extract(images) for extract, images in zip(self.extractors, inputs, strict=True)]
        # The head of frozen stages was trained on the store's float16 rows.
        dtype = np.float16 if self.signature.has_frozen_stages else np.float32
        return np.hstack(rows, dtype=dtype).astype(np.float32, copy=False)


def load_graph(path: Path) -> ArrayFunction:
    """Return the function of an ONNX file with one input and one output."""
    return partial(_run_session, create_session(path))


def _run_session(session: Any, values: np.ndarray) -> np.ndarray:
    return session.run(None, {session.get_inputs()[0].name: values})[0]
