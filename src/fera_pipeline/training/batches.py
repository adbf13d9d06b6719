"""Reading batches of runs from the frame or feature store."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fera_pipeline.core.cache import StoredClips, read_rows
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.store.volumes import Volumes, WindowChunks


class BatchLoader:
    """Loads batches of runs onto `device`.

    Rows that fit in half of a GPU's free memory are copied there once and indexed on the device.
    Otherwise they stay memory-mapped, and for a GPU the next batches are prefetched.

    Attributes:
        entries: for each stream, its distinct store entries; stills share theirs.
    """

    def __init__(
        self,
        volumes: Volumes,
        streams: Sequence[StoredClips],
        pads_with_black: bool,
        device: torch.device,
    ) -> None:
        self.volumes, self.device, self._pads_with_black = volumes, device, pads_with_black
        by_clip = [[stream.entries[clip] for clip in volumes.clips["clip"]] for stream in streams]
        _, first_indices, self._entry_by_clip = np.unique(
            [entry.name for entry in by_clip[0]], return_index=True, return_inverse=True
        )
        self.entries = [[stream[index] for index in first_indices] for stream in by_clip]

    def __getstate__(self) -> dict[str, Any]:
        """Omit the resident rows: another process uses another GPU."""
        return {name: value for name, value in vars(self).items() if name != "resident_rows"}

    @cached_property
    def resident_rows(self) -> list[Tensor]:
        """Each stream's rows on the device, or an empty list if they stay on disk."""
        if self.device.type != "cuda":
            return []
        size = sum(read_rows(entry).nbytes for stream in self.entries for entry in stream)
        return self.copy_to_device() if size < torch.cuda.mem_get_info()[0] / 2 else []

    def copy_to_device(self) -> list[Tensor]:
        self._lengths = np.array([len(read_rows(entry)) for entry in self.entries[0]])
        self._starts = np.cumsum(self._lengths) - self._lengths
        streams = []
        for stream in self.entries:
            row = torch.tensor(read_rows(stream[0])[0])
            rows = row.new_empty((int(self._lengths.sum()), *row.shape), device=self.device)
            for entry, target in zip(stream, rows.split(self._lengths.tolist()), strict=True):
                target.copy_(torch.tensor(read_rows(entry)))
            streams.append(rows)
        return streams

    def get_entry_indices(self, runs: WindowChunks) -> np.ndarray:
        """Return (runs,) the index in each stream's `entries` that a run reads."""
        return self._entry_by_clip[self.volumes.segments[runs.segment, 0]]

    def iterate_batches(
        self, runs: WindowChunks, batch_size: int, context: tuple[int, int]
    ) -> Iterator[list[Tensor]]:
        """Yield for each batch a (runs, before + length + after, ...) float32 tensor a stream."""
        entry_indices = self.get_entry_indices(runs)
        rows = self.volumes.get_rows(runs, *context, self._pads_with_black)
        if self.resident_rows:
            indices = self._starts[entry_indices, None] + rows % self._lengths[entry_indices, None]
            for batch in torch.from_numpy(indices).to(self.device).split(batch_size):
                yield [stream[batch].float() for stream in self.resident_rows]
            return

        def read_batch(start: int) -> list[Tensor]:
            batch = slice(start, start + batch_size)
            pairs = list(zip(entry_indices[batch], rows[batch], strict=True))
            return [
                torch.from_numpy(np.stack([read_rows(stream[i])[frames] for i, frames in pairs]))
                for stream in self.entries
            ]

        starts, is_cpu = range(0, len(runs), batch_size), self.device.type == "cpu"
        for streams in map(read_batch, starts) if is_cpu else map_in_threads(read_batch, starts, 2):
            yield [stream.to(self.device).float() for stream in streams]
