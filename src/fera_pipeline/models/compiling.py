"""Compiling networks for ONNX Runtime, which runs them several times faster on a CPU."""

import logging
import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from fera_pipeline.core.workers import print_warning
from fera_pipeline.models.backbone import Backbone
from fera_pipeline.models.config import Precision
from fera_pipeline.models.directory import FRAMES, HEAD
from fera_pipeline.models.export_check import (
    MAX_DEVIATION,
    check_deviation,
    compute_graph_outputs,
    compute_network_outputs,
    measure_deviation,
    measure_graph_deviation,
)
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.trainable import Trainable

CALIBRATION_IMAGES = 24
CHECKED_IMAGES = 4


def compile_frozen(backbone: Backbone, precision: Precision, path: Path) -> None:
    """Write the frozen stages to `path`, taking `images` and giving `rows`."""
    images = generate_calibration_images(backbone.image_shape)
    export_graph(backbone.frozen, {"images": torch.from_numpy(images[:2])}, "rows", path)
    if precision == "int8":
        quantise_graph(path, images)
    else:
        check_deviation(measure_frozen_deviation(backbone, path))


def measure_frozen_deviation(backbone: Backbone, path: Path) -> float:
    """Return how far the graph at `path` is from the frozen stages, on generated images."""
    images = generate_calibration_images(backbone.image_shape)[-CHECKED_IMAGES:]
    return measure_graph_deviation(backbone.frozen, path, images)


class JoinedHead(nn.Module):
    """A network on frozen stages, from (timesteps, all inputs' features) to (timesteps, labels)."""

    def __init__(self, network: nn.Module, backbones: Sequence[Backbone]) -> None:
        super().__init__()
        self.network, self.widths = network, [backbone.row_width for backbone in backbones]
        self.eval()

    def forward(self, rows: Tensor) -> Tensor:
        return self.network(rows[None].split(self.widths, dim=2))[0]


def export_head(network: Trainable, backbones: Sequence[Backbone], directory: Path) -> None:
    """Write the graph of the `network` that follows the frozen stages of `backbones`."""
    head = JoinedHead(network, backbones)
    rows = np.random.default_rng(0).random(
        (sum(network.temporal_context) + 5, sum(head.widths)), np.float32
    )
    # Traced on fewer rows than it is checked on, so that a constant length would be noticed.
    export_graph(head, {"rows": torch.from_numpy(rows[2:])}, "outputs", directory / HEAD)
    check_deviation(measure_graph_deviation(head, directory / HEAD, rows))


def compile_face_network(
    network: FaceNetwork,
    precision: Precision,
    crops: np.ndarray,
    directory: Path,
    validation_crops: np.ndarray | None = None,
) -> Precision:
    """Write the two graphs of `network`, and return the precision that they have.

    That is float32 if int8 would change the network's outputs.

    Args:
        crops: (crops, size, size, 3) uint8 training crops, which set the int8 ranges.
        validation_crops: those on which graphs and network are compared; by default `crops`.
    """
    network.eval()
    samples = crops if validation_crops is None else validation_crops
    expected = compute_network_outputs(
        network.frames, network.head, network.temporal_context, samples
    )
    images = torch.from_numpy(crops[:2])
    with torch.no_grad():
        rows = network.frames(images)[:1].repeat(sum(network.temporal_context) + 2, 1)
    export_graph(network.head, {"rows": rows}, "outputs", directory / HEAD)

    def export_frames(candidate: Precision) -> float:
        export_graph(network.frames, {"images": images}, "rows", directory / FRAMES)
        if candidate == "int8":
            quantise_graph(directory / FRAMES, crops)
        return measure_deviation(
            expected, compute_graph_outputs(directory, network.temporal_context, samples)
        )

    if precision == "int8":
        if (deviation := export_frames("int8")) <= MAX_DEVIATION:
            return "int8"
        warn_about_int8(deviation, MAX_DEVIATION)
    check_deviation(export_frames("float32"))
    return "float32"


def warn_about_int8(deviation: float, limit: float) -> None:
    print_warning(
        f"int8 would change this network's outputs by {deviation:.0%} of their spread, and "
        f"{limit:.0%} is allowed, so float32 is used."
    )


def export_graph(module: nn.Module, inputs: dict[str, Tensor], output: str, path: Path) -> None:
    """Trace `module`. The first axis of its inputs and output may vary."""
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor takes 5 s longer for a ResNet-50.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            tuple(inputs.values()),
            path,
            dynamo=False,
            input_names=list(inputs),
            output_names=[output],
            dynamic_axes={name: {0: f"{name}_count"} for name in (*inputs, output)},
        )


def quantise_graph(path: Path, images: np.ndarray) -> None:
    """Rewrite the graph at `path` with int8 convolutions, whose ranges cover `images`."""
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        feeds = iter([{"images": block} for block in np.array_split(images, -(-len(images) // 8))])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    logging.disable(logging.WARNING)  # the quantiser gives general advice on the root logger
    try:
        quantization.quantize_static(
            path,
            path,
            Calibration(),
            # Pooled features are left in float: their steps would be coarser than an AU's effect.
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
            per_channel=True,
            # Seven-bit weights cannot overflow on processors without VNNI, so all agree.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)


def generate_calibration_images(shape: tuple[int, int, int]) -> np.ndarray:
    """Overlapping discs, which have the statistics of photographs: (images, *shape) uint8.

    Ranges set on fixed images depend on no corpus, so no test subject shapes the model, and stored
    features stay valid as a corpus grows.
    """
    rng = np.random.default_rng(0)
    height, width, channels = shape
    images = np.zeros((CALIBRATION_IMAGES * channels // 3, height, width, 3), np.uint8)
    for image in images:
        colourfulness = rng.uniform(20, 120)
        for radius in np.sort(width * 0.01 / rng.uniform(0.02, 1, rng.integers(20, 400)))[::-1]:
            colour = (rng.uniform(0, 255) + rng.normal(0, colourfulness, 3)).clip(0, 255)
            centre = rng.integers(0, (width, height)).tolist()
            cv2.circle(image, centre, round(radius), colour.tolist(), cv2.FILLED, cv2.LINE_AA)
        cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1.5), image)
    return np.concatenate(np.split(images, channels // 3), axis=-1)
