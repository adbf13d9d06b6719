"""The feature store: frozen stages run once a frame, not once a window, epoch, replica or fold."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.cache import Store, StoredClips, read_rows, write_entry, write_rows
from fera_pipeline.core.disk_space import check_disk_space
from fera_pipeline.core.workers import get_core_count, map_in_threads, show_progress
from fera_pipeline.store.timeline import NO_TIMESTEP, Timeline
from fera_pipeline.store.track import Track
from fera_pipeline.store.volumes import BLACK_ROW, get_padded_rows

ExtractFunction = Callable[[np.ndarray], np.ndarray]
"""From (frames, height, width, channels) uint8 images to (frames, features) rows."""


class StoredInput(NamedTuple):
    """One input of a model: images of one or more kinds, joined along `axis`."""

    parts: Sequence[StoredClips]
    axis: int = -1

    def select_clip(self, clip: str) -> StoredInput:
        parts = [StoredClips({clip: part.entries[clip]}) for part in self.parts]
        return StoredInput(parts, self.axis)

    def read_images(self, clip: str, rows: np.ndarray) -> np.ndarray:
        """Return (rows, height, width, channels) uint8, black where a row is `BLACK_ROW`."""
        images = join_images([read_rows(p.entries[clip])[rows] for p in self.parts], self.axis)
        images[rows == BLACK_ROW] = 0
        return images


class FeatureExtractor(NamedTuple):
    """What fills the store.

    Attributes:
        key: differs whenever the features would.
        load: called once in each process that extracts.
        context: the timesteps before and after its own that a row depends on.
        pads_with_black: whether black images extend a segment. Each entry then ends with their row.
    """

    key: str
    load: Callable[[], ExtractFunction]
    context: tuple[int, int] = (0, 0)
    pads_with_black: bool = False
    on_gpu: bool = False


class _Job(NamedTuple):
    """An entry to fill, from the images of `clip`, whose crops are in `crops_entry`."""

    entry: Path
    crops_entry: Path
    clip: str
    images: StoredInput


class _Block(NamedTuple):
    """The frames of one call, and the indices of the results to store; none without a face."""

    job: _Job
    input_rows: np.ndarray
    output_indices: np.ndarray


def join_images(images: Sequence[np.ndarray], axis: int) -> np.ndarray:
    return images[0] if len(images) == 1 else np.concatenate(images, axis)


def store_features(
    name: str,
    images: StoredInput,
    crops: StoredClips,
    frame_rate: float,
    extractor: FeatureExtractor,
    feature_count: int,
    store: Store,
) -> StoredClips:
    """Store a float16 row of `feature_count` values for each frame of the input `name`."""
    rate = frame_rate if any(extractor.context) else None
    key = name, extractor.key, rate, extractor.pads_with_black
    jobs = {}
    # Stills share entries. Look up each one once, since a look-up stats its files.
    for source, clip in {source: clip for clip, source in crops.entries.items()}.items():
        entry = store.get_entry_path(
            "features", [part.entries[clip].name for part in images.parts], *key
        )
        jobs[source] = _Job(entry, source, clip, images.select_clip(clip))
    if missing := [job for job in jobs.values() if not job.entry.exists()]:
        frame_count = sum(len(read_rows(job.crops_entry)) for job in missing)
        check_disk_space(store.root, 2 * frame_count * feature_count)
        title = f"Features of {name}"
        write = partial(_write_features, title, extractor, feature_count, rate)
        store.cluster.map_chunks(title, write, missing, int(extractor.on_gpu))
    return StoredClips({clip: jobs[source].entry for clip, source in crops.entries.items()})


def _write_features(
    title: str,
    extractor: FeatureExtractor,
    feature_count: int,
    frame_rate: float | None,
    jobs: Sequence[_Job],
) -> list[Path]:
    def compute_block(block: _Block) -> tuple[Path, np.ndarray]:
        job = block.job
        if not len(block.input_rows):
            return job.entry, np.zeros((len(block.output_indices), feature_count), np.float16)
        rows = extract(job.images.read_images(job.clip, block.input_rows))
        return job.entry, rows[block.output_indices].astype(np.float16, copy=False)

    extract = extractor.load()
    blocks = (block for job in jobs for block in _plan_blocks(job, extractor, frame_rate))
    row_count = sum(len(read_rows(job.crops_entry)) + extractor.pads_with_black for job in jobs)
    with show_progress(title, row_count, "frames") as advance:
        # A block for each core is faster than parallelism within each layer.
        results = map_in_threads(compute_block, blocks, 1 if extractor.on_gpu else get_core_count())
        for entry, entry_results in groupby(results, key=lambda result: result[0]):
            with write_entry(entry) as directory:
                write_rows(directory, (rows for _, rows in entry_results), advance)
    return [job.entry for job in jobs]


def _plan_blocks(
    job: _Job, extractor: FeatureExtractor, frame_rate: float | None
) -> Iterator[_Block]:
    """Cover a clip's frames in order. A block's context never crosses the end of a segment."""
    (before, after), black = extractor.context, extractor.pads_with_black
    block_size = 248 if extractor.on_gpu else 64 if before or after else 16
    timeline = Timeline.from_track(Track.read_entry(job.crops_entry), frame_rate)
    segment_indices = np.searchsorted(
        timeline.segments[:, 1], timeline.frame_timesteps, side="right"
    )
    if not (before or after):  # a block may then span segments, such as the stills of one entry
        timeline = replace(timeline, segments=np.array([[0, len(timeline.source)]]))
        segment_indices[:] = 0
    segment_indices[timeline.frame_timesteps == NO_TIMESTEP] = -1
    boundaries = np.flatnonzero(np.diff(segment_indices)) + 1
    for segment_frames in np.split(np.arange(len(segment_indices)), boundaries):
        for frames in np.array_split(segment_frames, -(-len(segment_frames) // block_size)):
            timesteps = timeline.frame_timesteps[frames]
            if timesteps[0] == NO_TIMESTEP:
                yield _Block(job, np.empty(0, int), timesteps)
                continue
            start, stop = timeline.segments[segment_indices[frames[0]]]
            window = np.arange(timesteps[0] - before, timesteps[-1] + after + 1)
            rows = get_padded_rows(timeline.source, window, start, stop, black)
            yield _Block(job, rows, timesteps - window[0])
    if black:
        yield _Block(job, np.array([BLACK_ROW]), np.array([0]))
