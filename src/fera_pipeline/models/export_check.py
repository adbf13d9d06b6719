"""Comparing exported ONNX graphs with the PyTorch modules that they were traced from."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fera_pipeline.core.errors import InputError
from fera_pipeline.models.directory import FRAMES, HEAD
from fera_pipeline.models.runtime import load_graph

BATCH_SIZE = 16
# The largest RMS error, as a share of the values' standard deviation: a correlation of 0.995.
MAX_DEVIATION = 0.1
# The same for frozen stages in int8. Their head is trained on the graph's own features, so only a
# loss of information matters: ResNets have 0.15 to 0.2, MobileNetV3 0.6 and EfficientNet-B0 1.7.
MAX_FEATURE_DEVIATION = 0.35
MIN_SPREAD = 0.01  # keeps rounding errors in a constant output from counting as a deviation


def measure_deviation(expected: np.ndarray, actual: np.ndarray, by_column: bool = True) -> float:
    """Return the RMS error of (frames, columns) `actual` over the spread of `expected`.

    With `by_column` it is that of the worst column. A value that is not finite gives infinity.
    """
    error = np.square(actual.astype(np.float64) - expected).mean(axis=0)
    variance = expected.var(axis=0, dtype=np.float64)
    if not by_column:
        error, variance = error.mean(), variance.mean()
    deviation = np.max(np.sqrt(error / np.maximum(variance, MIN_SPREAD**2)))
    return float(deviation) if np.isfinite(deviation) else np.inf


def run_in_batches(function: Callable[[np.ndarray], np.ndarray], images: np.ndarray) -> np.ndarray:
    starts = range(0, len(images), BATCH_SIZE)
    return np.concatenate([function(images[start : start + BATCH_SIZE]) for start in starts])


@torch.no_grad()
def run_module(module: nn.Module, inputs: np.ndarray) -> np.ndarray:
    return module(torch.from_numpy(inputs)).numpy()


def _pad_rows(rows: np.ndarray, context: tuple[int, int]) -> np.ndarray:
    return np.pad(rows, (context, (0, 0)), "edge")


def compute_network_outputs(
    frames: nn.Module, head: nn.Module, context: tuple[int, int], crops: np.ndarray
) -> np.ndarray:
    """Return PyTorch's (crops, outputs) for (crops, size, size, 3) uint8, read as one sequence."""
    rows = run_in_batches(lambda batch: run_module(frames, batch), crops)
    return run_module(head, _pad_rows(rows, context))


def compute_graph_outputs(
    directory: Path, context: tuple[int, int], crops: np.ndarray
) -> np.ndarray:
    """Return the same from the two graphs in `directory`."""
    rows = run_in_batches(load_graph(directory / FRAMES), crops)
    return load_graph(directory / HEAD)(_pad_rows(rows, context))


def measure_graph_deviation(module: nn.Module, path: Path, inputs: np.ndarray) -> float:
    """Return the deviation, over all columns, of the graph at `path`."""
    return measure_deviation(run_module(module, inputs), load_graph(path)(inputs), by_column=False)


def check_deviation(deviation: float) -> None:
    """Raise `InputError` if a float32 graph does not reproduce its network."""
    if deviation > MAX_DEVIATION:
        raise InputError(
            f"The ONNX export does not reproduce the network: its outputs deviate by "
            f"{deviation:.0%} of their spread, and {MAX_DEVIATION:.0%} is allowed. Choose another "
            "model.backbone or model.head."
        )
