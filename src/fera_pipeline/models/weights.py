"""A model's PyTorch weights, from which it is rebuilt or trained further.

A kernel that the int8 graph holds is not saved a second time, in four times the bytes: the
weights file has only its scale for each channel, and the name of the graph's tensor.
"""

from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from fera_pipeline.core.errors import InputError
from fera_pipeline.models.directory import FRAMES, WEIGHTS

MIN_KERNEL_COSINE = 0.99  # that of a kernel and its quantised copy is far higher


def save_weights(state: Mapping[str, Tensor], directory: Path) -> None:
    """Write the weights to `directory`, after its graphs."""
    kernels = _read_int8_kernels(directory / FRAMES) if (directory / FRAMES).exists() else {}
    tensors, sources = {}, {}
    for name, tensor in state.items():
        tensors[name] = tensor = tensor.cpu().contiguous()
        for source, kernel in kernels.items():
            if kernel.shape != tensor.shape:
                continue
            scale = _sum_by_channel(kernel * tensor) / _sum_by_channel(kernel * kernel).clamp(min=1)
            if (scale * kernel).norm() >= MIN_KERNEL_COSINE * tensor.norm():
                tensors[name], sources[name] = scale, source
                break
    save_file(tensors, directory / WEIGHTS, sources)


def load_weights(files: Mapping[str, Path]) -> dict[str, Tensor]:
    """Return the state dict that `save_weights` wrote, from a model's files by name."""
    state = read_tensors(files[WEIGHTS])
    with safe_open(files[WEIGHTS], "pt") as file:
        sources = file.metadata() or {}
    kernels = _read_int8_kernels(files[FRAMES]) if sources else {}
    return state | {name: state[name] * kernels[source] for name, source in sources.items()}


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a copy.") from None


def _sum_by_channel(products: Tensor) -> Tensor:
    return products.sum((1, 2, 3), keepdim=True)


def _read_int8_kernels(graph: Path) -> dict[str, Tensor]:
    return {
        tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)).float()
        for tensor in onnx.load(graph, load_external_data=False).graph.initializer
        if tensor.data_type == onnx.TensorProto.INT8 and len(tensor.dims) == 4
    }
