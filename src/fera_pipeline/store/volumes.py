"""Volumes: windows of frames, held as indices into the stores and never as copies."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import KEY_COLUMNS, Corpus
from fera_pipeline.labels.splits import FRAME_SPLIT_BOUNDS, SPLIT_NAMES, Fold
from fera_pipeline.store.frames import find_common_frame_rate
from fera_pipeline.store.timeline import NO_TIMESTEP, Timeline
from fera_pipeline.store.track import Track

BLACK_ROW = -1
"""Under black padding, every entry of the feature store ends with the row of a black frame."""


@dataclass(frozen=True)
class WindowChunks:
    """Chunks of `length` consecutive windows, which overlap and so share their frames' features.

    Attributes:
        segment: (chunks,) the row of `Volumes.segments` that each lies in.
        start: (chunks,) the timestep that its first window labels.
    """

    segment: np.ndarray
    start: np.ndarray
    length: int

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: np.ndarray | slice) -> WindowChunks:
        return WindowChunks(self.segment[index], self.start[index], self.length)


@dataclass(frozen=True)
class Volumes:
    """A window for every timestep of every clip (see `Timeline`), with the labels.

    Attributes:
        clips: `clip`, `subject` and any `view` of each usable clip.
        frame_rate: the model's timesteps a second.
        source: (timesteps,) the frame of its clip that each timestep shows.
        segments: (segments, 3) row of `clips`, start timestep and stop timestep of each segment.
        targets: (timesteps, labels) int8 labels to learn from.
        frames: (labelled frames, 3) row of `clips`, frame, and timestep or `NO_TIMESTEP`.
        truth: (labelled frames, labels) int8 labels to be scored against.
        levels, level_truth: the same two for the intensities of `intensity_labels`, as float32.
    """

    clips: pd.DataFrame
    label_names: tuple[str, ...]
    frame_rate: float
    source: np.ndarray
    segments: np.ndarray
    targets: np.ndarray
    frames: np.ndarray
    truth: np.ndarray
    intensity_targets: np.ndarray
    intensity_truth: np.ndarray
    intensity_labels: tuple[str, ...] = ()

    def select_clips(self, subjects: Collection[str]) -> np.ndarray:
        """(clips,) whether each clip shows one of `subjects`."""
        return self.clips["subject"].isin(subjects).to_numpy()

    def select_timesteps(self, subjects: Collection[str]) -> np.ndarray:
        """(timesteps,) whether each timestep shows one of `subjects`."""
        clip, first, stop = self.segments.T
        return np.repeat(self.select_clips(subjects)[clip], stop - first)

    def build_chunks(self, subjects: Collection[str], length: int) -> WindowChunks:
        """Cover the labelled timesteps of `subjects`, each exactly once."""
        clip, first, stop = self.segments.T
        timesteps = np.flatnonzero((self.targets != UNKNOWN).any(axis=1))
        segment = np.searchsorted(stop, timesteps, side="right")
        starts = timesteps - (timesteps - first[segment]) % length
        selected = self.select_clips(subjects)[clip[segment]]
        starts, kept = np.unique(starts[selected], return_index=True)
        return WindowChunks(segment[selected][kept], starts, length)

    def get_timesteps(self, chunks: WindowChunks) -> np.ndarray:
        """(chunks, length) each window's timestep; `NO_TIMESTEP` past its segment's end."""
        timesteps = chunks.start[:, None] + np.arange(chunks.length)
        return np.where(timesteps < self.segments[chunks.segment, 2:], timesteps, NO_TIMESTEP)

    def get_chunk_targets(
        self, chunks: WindowChunks, targets: np.ndarray | None = None
    ) -> np.ndarray:
        """(chunks, length, columns) from (timesteps, columns) `targets`, or from the labels."""
        timesteps = self.get_timesteps(chunks)
        selected = (self.targets if targets is None else targets)[timesteps]
        return np.where((timesteps == NO_TIMESTEP)[..., None], np.int8(UNKNOWN), selected)

    def select_split(self, fold: Fold, split: str) -> Volumes:
        """Under a split by frame, these volumes with the other splits' labels unknown."""
        if fold.frame_seed is None or (split == "test" and not fold.tests_training_subjects):
            return self
        samples = np.random.default_rng(fold.frame_seed).random(
            len(self.targets) + len(self.frames)
        )
        kept = np.digitize(samples, FRAME_SPLIT_BOUNDS) == SPLIT_NAMES.index(split)
        timesteps = self.frames[:, 2]
        is_frame_kept = np.where(
            timesteps == NO_TIMESTEP, kept[len(self.targets) :], kept[timesteps]
        )
        return replace(
            self,
            targets=np.where(kept[: len(self.targets), None], self.targets, np.int8(UNKNOWN)),
            truth=np.where(is_frame_kept[:, None], self.truth, np.int8(UNKNOWN)),
            intensity_truth=np.where(
                is_frame_kept[:, None], self.intensity_truth, np.float32(UNKNOWN)
            ),
        )

    def get_rows(self, chunks: WindowChunks, before: int, after: int, black: bool) -> np.ndarray:
        """(chunks, before + length + after) the frames of its clip that each chunk reads."""
        _, first, stop = self.segments[chunks.segment].T[..., None]
        timesteps = chunks.start[:, None] + np.arange(-before, chunks.length + after)
        return get_padded_rows(self.source, timesteps, first, stop, black)


def get_padded_rows(
    source: np.ndarray, timesteps: np.ndarray, first: np.ndarray, stop: np.ndarray, black: bool
) -> np.ndarray:
    """The frames at `timesteps`. Outside `first:stop` the end frame repeats, or it is black."""
    clipped = np.clip(timesteps, first, stop - 1)
    return np.where(black & (clipped != timesteps), BLACK_ROW, source[clipped])


def build_volumes(
    corpus: Corpus, crops: StoredClips, frame_rate: float | None, resample: bool = True
) -> Volumes:
    """Index the cropped clips at `frame_rate`, or else at their most common rate.

    A single-frame model scores every frame, so it needs no `resample`.
    """
    frame_rate = frame_rate or find_common_frame_rate(crops)
    clips = corpus.clips[corpus.clips["clip"].isin(crops.entries)].reset_index(drop=True)
    intensity_names, all_intensities = _get_intensities(corpus)
    all_truth = corpus.labels[corpus.label_names].to_numpy(np.int8)
    all_frames = corpus.labels["frame"].to_numpy()
    label_rows = corpus.labels.groupby("performance").indices
    is_still = clips["clip"].isin(crops.stills).to_numpy()
    parts = []
    offset = 0
    for index, clip, performance in clips.loc[~is_still, ["clip", "performance"]].itertuples():
        timeline = Timeline.from_track(
            Track.read_entry(crops.entries[clip]), frame_rate if resample else None
        )
        rows = label_rows[performance]
        frames = all_frames[rows]
        timesteps = timeline.frame_timesteps[frames]
        shifted = np.where(timesteps == NO_TIMESTEP, NO_TIMESTEP, timesteps + offset)
        parts.append(
            (
                timeline.source,
                np.insert(timeline.segments + offset, 0, index, axis=1),
                _resample_targets(timeline, frames, all_truth[rows]),
                np.column_stack([np.full(len(frames), index), frames, shifted]),
                all_truth[rows],
                _resample_targets(timeline, frames, all_intensities[rows]),
                all_intensities[rows],
            )
        )
        offset += len(timeline.source)
    if is_still.any():
        stills = clips[is_still]
        rows = np.concatenate([label_rows[name] for name in stills["performance"]])
        source, has_face = _locate_stills(stills["clip"], crops)
        timesteps = np.where(has_face, offset + np.cumsum(has_face) - 1, NO_TIMESTEP)
        parts.append(
            (
                source[has_face],
                np.column_stack([stills.index, timesteps, timesteps + 1])[has_face],
                all_truth[rows[has_face]],
                np.column_stack([stills.index, all_frames[rows], timesteps]),
                all_truth[rows],
                all_intensities[rows[has_face]],
                all_intensities[rows],
            )
        )
    table, label_names = clips.filter(["clip", "subject", "view"]), tuple(corpus.label_names)
    fields: list[Any] = [*map(np.concatenate, zip(*parts, strict=True)), intensity_names]
    return Volumes(table, label_names, frame_rate, *fields)


def _locate_stills(names: pd.Series, crops: StoredClips) -> tuple[np.ndarray, np.ndarray]:
    """Each still's row in its entry, and whether a face was found in it."""
    read_mask = cache(lambda entry: Track.read_entry(entry).has_face)
    rows = [crops.stills[name][0] for name in names]
    has_face = [read_mask(crops.entries[name])[row] for name, row in zip(names, rows, strict=True)]
    return np.array(rows), np.array(has_face)


def _get_intensities(corpus: Corpus) -> tuple[tuple[str, ...], np.ndarray]:
    """The labels that have intensities, and those for each row of `corpus.labels`."""
    if corpus.intensities is None:
        return (), np.empty((len(corpus.labels), 0), np.float32)
    names = [name for name in corpus.label_names if name in corpus.intensities]
    table = corpus.labels[KEY_COLUMNS].merge(
        corpus.intensities[[*KEY_COLUMNS, *names]], "left", KEY_COLUMNS
    )[names]
    table = table.dropna(axis="columns", how="all")
    return tuple(table), table.fillna(UNKNOWN).to_numpy(np.float32)


def _resample_targets(timeline: Timeline, frames: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each timestep takes the labels of the closest labelled frame among those mapped to it."""
    targets = np.full((len(timeline.source), truth.shape[1]), UNKNOWN, truth.dtype)
    face_rows = np.flatnonzero(timeline.frame_timesteps[frames] != NO_TIMESTEP)
    face_frames: np.ndarray = frames[face_rows]
    timesteps: np.ndarray = timeline.frame_timesteps[face_frames]
    distances: np.ndarray = abs(face_frames - timeline.source[timesteps])
    closest_first: np.ndarray = distances.argsort(kind="stable")
    labelled, first = np.unique(timesteps[closest_first], return_index=True)
    closest: np.ndarray = closest_first[first]
    label_rows: np.ndarray = face_rows[closest]
    targets[labelled] = truth[label_rows]
    return targets
