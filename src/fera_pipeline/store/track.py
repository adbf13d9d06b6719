"""The time, track id and crop transform of each frame of a stored clip."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fera_pipeline.core.intervals import find_timestamp_gaps
from fera_pipeline.vision.cropping import NO_FACE


@dataclass(frozen=True)
class Track:
    """For each frame of a clip: `time`, `track` and `to_frame`, as in `Crop`."""

    time: np.ndarray
    track: np.ndarray
    to_frame: np.ndarray

    @classmethod
    def read_entry(cls, entry: Path) -> Track:
        with np.load(entry / "track.npz") as arrays:
            return cls(**arrays)

    @property
    def has_face(self) -> np.ndarray:
        return self.track != NO_FACE

    @property
    def frame_step(self) -> float:
        """The typical seconds between frames, or 0 for a still."""
        steps = np.diff(self.time)
        if not len(steps):
            return 0.0
        # Containers round their timestamps, so average the steps that lie near the median.
        median = np.quantile(steps, 0.5, method="lower")
        return float(steps[np.abs(steps - median) < 0.25 * median].mean())

    def find_segments(self) -> list[tuple[int, int]]:
        """The (start, stop) frames of each run of one track, without a gap in time."""
        is_boundary = find_timestamp_gaps(self.time) | (np.diff(self.track) != 0)
        starts = [0, *(np.flatnonzero(is_boundary) + 1).tolist()]
        stops = [*starts[1:], len(self.time)]
        return [
            (start, stop)
            for start, stop in zip(starts, stops, strict=True)
            if self.track[start] != NO_FACE
        ]
