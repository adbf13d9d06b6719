"""Estimating and checking the disk space that a run needs."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from rich.filesize import decimal

from fera_pipeline.core.errors import DISK_FULL_REMEDY, InputError


def get_free_bytes(directory: Path) -> int:
    """Return the free bytes on the disk of `directory`, which need not exist."""
    existing = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    return shutil.disk_usage(existing).free


def check_disk_space(directory: Path, size: int) -> None:
    if size > (free := get_free_bytes(directory)):
        raise InputError(
            f"{directory} needs {decimal(size)} more, but only {decimal(free)} is free. "
            + DISK_FULL_REMEDY
        )


def estimate_checkpoint_bytes(weight_count: int) -> int:
    """Peak disk use of checkpointing a network with `weight_count` float32 weights.

    A checkpoint has the current and best weights and AdamW's two moments. The previous checkpoint
    exists until the next is complete.
    """
    return 2 * 4 * 4 * weight_count


def format_disk_estimate(
    directory: Path, frame_count: int, bytes_per_frame: Mapping[str, int], checkpoint_bytes: int = 0
) -> str:
    parts = ", ".join(
        f"{name} {decimal(frame_count * size)}" for name, size in bytes_per_frame.items()
    )
    checkpoints = (
        f"Checkpoints take up to {decimal(checkpoint_bytes)}. " if checkpoint_bytes else ""
    )
    total_bytes = frame_count * sum(bytes_per_frame.values())
    return (
        f"Disk: {frame_count:,} frames take {decimal(total_bytes)} in the "
        f"store ({parts}), less what is cached. {checkpoints}"
        f"{decimal(get_free_bytes(directory))} is free."
    )
