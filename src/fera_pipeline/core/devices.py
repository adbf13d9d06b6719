"""Choosing the device and the floating-point type of training."""

from functools import cache

import torch
from torch import Tensor, nn

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import disable_heap_trimming, print_warning


def choose_device(name: str) -> torch.device:
    """Return the named device. `auto` is a working NVIDIA GPU, else the CPU; never Apple's GPU."""
    if name in ("auto", "cuda") and torch.cuda.is_available():
        failure = _probe_cuda()
        if failure and name == "cuda":
            raise InputError(f"{failure} Or set training.device=auto.")
        name = "cpu" if failure else "cuda"
    elif name == "auto":
        name = "cpu"
    elif name == "cuda" or (name == "mps" and not torch.backends.mps.is_available()):
        raise InputError(f"PyTorch finds no {name} device here. Set training.device=auto.")
    torch.backends.cudnn.deterministic = True
    # Gradients of a confident model underflow, and a CPU is many times slower on such numbers.
    torch.set_flush_denormal(True)
    disable_heap_trimming()
    return torch.device(name)


@cache
def _probe_cuda() -> str | None:
    """Return why no kernel runs on the GPU, if none does: this PyTorch may not support it."""
    try:
        torch.ones(1, device="cuda").item()
    except RuntimeError as error:
        if "out of memory" in str(error):
            raise
        cause = str(error).splitlines()[0]
        failure = f"This PyTorch cannot use the GPU ({cause}). Install a build that supports it."
        print_warning(failure)
        return failure
    return None


def use_contiguous_layout(network: nn.Module) -> None:
    """For Apple's GPU, on which channels-last tensors get wrong gradients (pytorch#175189)."""
    network.to(memory_format=torch.contiguous_format)
    for module in network.modules():
        if not any(module.children()):
            module.register_forward_pre_hook(_make_contiguous)


def _make_contiguous(module: nn.Module, inputs: tuple[object, ...]) -> tuple[object, ...]:
    return tuple(value.contiguous() if isinstance(value, Tensor) else value for value in inputs)


def get_autocast_dtype(device: torch.device) -> torch.dtype:
    """Return the 16-bit type that `device` has hardware for, else float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if is_native else torch.float16
    if device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16"):
        return torch.bfloat16
    return torch.float32
