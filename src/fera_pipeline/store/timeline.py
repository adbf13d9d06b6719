"""Sampling a clip to a model's frame rate, by timestamp."""

from dataclasses import dataclass

import numpy as np

from fera_pipeline.core.intervals import FrameResampler
from fera_pipeline.store.track import Track

NO_TIMESTEP = -1


@dataclass(frozen=True)
class Timeline:
    """A clip at a model's frame rate: evenly spaced timesteps within each segment of one track.

    Attributes:
        source: (timesteps,) the frame sampled at each timestep.
        segments: (segments, 2) the start and stop timestep of each segment.
        tick_of: (frames,) the timestep of each frame, or `NO_TIMESTEP` without a face.
    """

    source: np.ndarray
    segments: np.ndarray
    frame_timesteps: np.ndarray

    @classmethod
    def from_track(cls, track: Track, frame_rate: float | None) -> Timeline:
        """Without a `frame_rate`, or at one within 1% of the clip's rate, a timestep is a frame."""
        sources, segments = [np.empty(0, np.int64)], []
        tick_of = np.full(len(track.time), NO_TIMESTEP)
        first_timestep = 0
        for start, stop in track.find_segments():
            resampler = FrameResampler(frame_rate)
            timesteps, frames = resampler.push_frames(track.time[start:stop])
            frames = np.concatenate([frames, resampler.flush_timesteps()])
            sources.append(start + frames)
            tick_of[start:stop] = first_timestep + timesteps
            segments.append((first_timestep, first_timestep + len(frames)))
            first_timestep += len(frames)
        return cls(np.concatenate(sources), np.array(segments, np.int64).reshape(-1, 2), tick_of)
