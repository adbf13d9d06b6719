"""The flow store: a colour image of motion for each stored crop."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from fera_pipeline.core.cache import Store, StoredClips, read_rows, write_entry, write_rows
from fera_pipeline.core.disk_space import check_disk_space
from fera_pipeline.core.intervals import find_nearest_indices
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.store.track import Track
from fera_pipeline.vision.cropping import Crop
from fera_pipeline.vision.flow import OpticalFlow
from fera_pipeline.vision.settings import FlowSettings

NO_FRAME = -1
BLOCK_SIZE = 16


def find_previous_frames(times: np.ndarray, frame_rate: float) -> np.ndarray:
    """(frames - 1,) the frame that flow starts from, for each frame of a segment but the first."""
    return np.minimum(
        find_nearest_indices(times, times[1:] - 1 / frame_rate), np.arange(len(times) - 1)
    )


def find_source_frames(track: Track, frame_rate: float) -> np.ndarray:
    """(frames,) the frame one timestep before each frame, or `NO_FRAME` across a gap."""
    source_frames = np.full(len(track.time), NO_FRAME)
    for start, stop in track.find_segments():
        source_frames[start + 1 : stop] = start + find_previous_frames(
            track.time[start:stop], frame_rate
        )
    return source_frames


def store_flow(
    crops: StoredClips, settings: FlowSettings, frame_rate: float, store: Store
) -> StoredClips:
    """Compute the flow that the store lacks. A segment's first frame gets a black image."""
    # Stills share their entries, and each look-up checks files.
    entries = {
        source: store.get_entry_path("flow", source.name, settings, frame_rate)
        for source in dict.fromkeys(crops.entries.values())
    }
    missing = [(entry, source) for source, entry in entries.items() if not entry.exists()]
    check_disk_space(store.root, sum(read_rows(source).nbytes for _, source in missing))
    store.cluster.map_chunks("Optical flow", partial(_write_flow, settings, frame_rate), missing)
    return StoredClips({clip: entries[source] for clip, source in crops.entries.items()})


def _write_flow(
    settings: FlowSettings, frame_rate: float, pairs: Sequence[tuple[Path, Path]]
) -> list[Path]:
    """Fill each entry from the entry of crops that it is paired with."""
    missing = dict(pairs)
    lengths = [len(read_rows(source)) for source in missing.values()]
    cv2.setNumThreads(1)

    def iterate_jobs() -> Iterator[tuple[Path, Track, np.ndarray, int]]:
        for source in missing.values():
            track = Track.read_entry(source)
            source_frames = find_source_frames(track, frame_rate)
            yield from (
                (source, track, source_frames, start)
                for start in range(0, len(source_frames), BLOCK_SIZE)
            )

    with show_progress("Optical flow", sum(lengths), "frames") as advance:
        # Blocks, not clips, are distributed, so that one long clip also uses every core.
        blocks = map_in_threads(lambda job: _compute_flow_block(*job, settings), iterate_jobs())
        for entry, length in zip(missing, lengths, strict=True):
            with write_entry(entry) as directory:
                write_rows(directory, islice(blocks, -(-length // BLOCK_SIZE)), advance)
    return list(missing)


def _compute_flow_block(
    source: Path, track: Track, source_frames: np.ndarray, start: int, settings: FlowSettings
) -> np.ndarray:
    crops, flow = read_rows(source), OpticalFlow(settings)

    def get_crop(frame: int) -> Crop:
        return Crop(track.time[frame], crops[frame], track.track[frame], track.to_frame[frame])

    images = np.zeros_like(crops[start : start + BLOCK_SIZE])
    for frame, source_frame in enumerate(source_frames[start : start + BLOCK_SIZE], start):
        if source_frame != NO_FRAME:
            images[frame - start] = flow.render_crop_flow(get_crop(source_frame), get_crop(frame))
    return images
