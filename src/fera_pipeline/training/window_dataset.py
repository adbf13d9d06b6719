"""The store's windows as a PyTorch `Dataset`."""

from typing import Any

import cv2
import numpy as np
import pandas as pd
import torch
from torch.utils.data import Dataset

from fera_pipeline.core.cache import StoredClips, read_rows
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes, WindowChunks


class WindowDataset(Dataset[dict[str, Any]]):
    """An item for each labelled frame with a face. It holds paths, so each worker maps the store.

    An item has `frames`, a (window length, 3, size, size) uint8 RGB tensor; `labels`, float32 with
    NaN where unknown; and the labelled frame's `clip`, `subject` and `frame`.

    Attributes:
        label_names: the columns of `labels`.
        frame_rate: of the frames in a window.
    """

    def __init__(
        self,
        volumes: Volumes,
        crops: StoredClips,
        subjects: tuple[str, ...],
        context: tuple[int, int],
        columns: dict[str, Any],
        notices: list[str],
    ) -> None:
        """`columns` and `notices` are added to the table of `build_predictions`."""
        self.label_names, self.frame_rate = list(volumes.label_names), volumes.frame_rate
        self._columns, self._notices = columns, notices
        is_selected = volumes.select_clips(subjects)[volumes.frames[:, 0]]
        clip_indices, frames, timesteps = volumes.frames[is_selected].T
        truth = volumes.truth[is_selected]
        self._truth = np.where(truth == UNKNOWN, np.nan, truth).astype(np.float32)
        self._keys = volumes.clips.iloc[clip_indices].assign(frame=frames).reset_index(drop=True)
        self._has_face = timesteps != NO_TIMESTEP
        starts = timesteps[self._has_face]
        segments = np.searchsorted(volumes.segments[:, 2], starts, side="right")
        self._rows = volumes.get_rows(WindowChunks(segments, starts, 1), *context, False).astype(
            np.int32
        )
        # Arrays, since forked workers would copy the pages of a long list of Python objects.
        self._items = np.column_stack([clip_indices, frames])[self._has_face]
        self._labels = self._truth[self._has_face]
        self._clips = [
            (clip, subject, crops.entries[clip]) for clip, subject in volumes.clips.to_numpy()
        ]

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> dict[str, Any]:
        clip_index, frame = self._items[index].tolist()
        clip, subject, entry = self._clips[clip_index]
        images, rows = read_rows(entry), self._rows[index].tolist()
        window = np.empty((len(rows), 3, *images.shape[1:3]), np.uint8)
        for planes, row in zip(window, rows, strict=True):
            cv2.split(images[row], list(planes))  # several times faster than a transposing copy
        return {
            "frames": torch.from_numpy(window),
            "labels": torch.from_numpy(self._labels[index].copy()),
            "clip": clip,
            "subject": subject,
            "frame": frame,
        }

    def build_predictions(self, scores: np.ndarray | torch.Tensor) -> pd.DataFrame:
        """Return a table for `evaluate_predictions`, from (items, labels) scores in item order.

        Labelled frames without a face get a row with no score, so they count as in our pipelines.
        """
        values = torch.as_tensor(scores).detach().cpu().double().numpy()
        if values.shape != self._labels.shape:
            raise InputError(
                f"scores must have the shape {self._labels.shape}, a row for each item and a "
                f"column for each label, but has {values.shape}."
            )
        all_scores = np.full(self._truth.shape, np.nan)
        all_scores[self._has_face] = values
        tables = [
            self._keys.assign(**self._columns, label=label, truth=truth, score=score)
            for label, truth, score in zip(
                self.label_names, self._truth.T, all_scores.T, strict=True
            )
        ]
        table = pd.concat(tables).dropna(subset="truth").reset_index(drop=True)
        table.attrs["notices"] = self._notices
        return table
