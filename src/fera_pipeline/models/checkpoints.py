"""Loading `model.weights`: a user's file of tensors for a timm backbone."""

import inspect
import pickle
import struct
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.models import adapt_input_conv
from torch import Tensor

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import print_warning

# Where training scripts put the weights, in order of preference.
_CONTAINER_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
MAX_NAMED_KEYS = 8


def load_checkpoint(network: Any, path: Path) -> None:
    """Load every tensor of `network` from `path`, and warn of the file's other tensors.

    Raises:
        InputError: if a tensor is missing from the file, or has another shape.
    """
    expected, name = network.state_dict(), network.pretrained_cfg["architecture"]
    state = _strip_prefix(_read_checkpoint(path), expected)
    # timm's filter renames the keys of a network's original release, and resizes embeddings.
    if convert_state := getattr(inspect.getmodule(network), "checkpoint_filter_fn", None):
        state = convert_state(state, network)
    first_layers = network.pretrained_cfg["first_conv"]
    for layer in [first_layers] if isinstance(first_layers, str) else first_layers or ():
        if (key := f"{layer}.weight") in state and state[key].ndim == 4:
            channel_count = expected[key].shape[1]
            if state[key].shape[1] == 3 != channel_count:
                state[key] = adapt_input_conv(channel_count, state[key])
    missing = [key for key in expected if key not in state and "num_batches_tracked" not in key]
    mismatched = [
        f"{key} {tuple(state[key].shape)}, not {tuple(tensor.shape)}"
        for key, tensor in expected.items()
        if key in state and state[key].shape != tensor.shape
    ]
    unused = [key for key in state if key not in expected]
    if missing or mismatched:
        keys = {"Missing": missing, "Of another shape": mismatched, "Unused": unused}
        details = "".join(f" {kind}: {_format_keys(keys[kind])}." for kind in keys if keys[kind])
        raise InputError(
            f"model.weights: {path} does not match {name}.{details} Set model.backbone to the "
            "file's architecture, or rename its keys."
        )
    if unused:
        print_warning(
            f"model.weights: {name} does not use these tensors of {path}: {_format_keys(unused)}."
        )
    network.load_state_dict(state, strict=False)


def _read_checkpoint(path: Path) -> dict[str, Tensor]:
    """`weights_only` builds tensors and plain containers, and runs no code from the file."""
    try:
        is_safetensors = path.suffix.lower() == ".safetensors"
        content: Any = (
            load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        )
    except (
        pickle.UnpicklingError,
        SafetensorError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
        struct.error,
    ):
        content = None
    if isinstance(content, Mapping):
        content = next(
            (content[k] for k in _CONTAINER_KEYS if isinstance(content.get(k), Mapping)), content
        )
        if tensors := {
            str(key): value for key, value in content.items() if isinstance(value, Tensor)
        }:
            return tensors
    raise InputError(
        f"model.weights: {path} is damaged, or holds objects other than tensors. Save the "
        "network's state_dict() with safetensors or torch.save."
    )


def _strip_prefix(state: dict[str, Tensor], expected: Collection[str]) -> dict[str, Tensor]:
    """Remove the prefix, such as `module.` or `backbone.`, without which most keys match."""
    prefixes = {key[: index + 1] for key in state for index, c in enumerate(key) if c == "."}
    best = max(["", *sorted(prefixes)], key=lambda p: sum(p + key in state for key in expected))
    return {key.removeprefix(best): tensor for key, tensor in state.items()}


def _format_keys(keys: list[str]) -> str:
    more_count = len(keys) - MAX_NAMED_KEYS
    return ", ".join(keys[:MAX_NAMED_KEYS]) + f" and {more_count} more" * (more_count > 0)
