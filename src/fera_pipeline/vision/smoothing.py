"""A face's box as a function of its latest frames alone, wherever the clip starts."""

import math
from collections import deque

from fera_pipeline.vision.geometry import FaceBox

POSITION_WINDOW_SECONDS = 0.15
ROLL_WINDOW_SECONDS = 0.3
# The longest, because the detector's box also grows when the mouth opens.
SIZE_WINDOW_SECONDS = 0.6
POSITION_STEPS_PER_SIDE = 12
SIZE_STEPS_PER_OCTAVE = 6
ROLL_STEP = math.radians(5)
# YuNet reports only part of a face's roll within its region. Without a gain above 1, the rounded
# region would stop turning short of the face.
ROLL_GAIN = 1.5


def compute_search_region(face: FaceBox, last_region: FaceBox | None = None) -> FaceBox:
    """The box around which to search the next frame: `face`, rounded to a fixed grid.

    A detection depends on its region, so an exact box would propagate its error from frame to frame
    indefinitely. On a grid, two runs that once share a region have equal detections from then on.
    """
    box_size = 2 ** (round(math.log2(face.size) * SIZE_STEPS_PER_OCTAVE) / SIZE_STEPS_PER_OCTAVE)
    step = box_size / POSITION_STEPS_PER_SIDE
    x, y = round(face.x / step) * step, round(face.y / step) * step
    last_roll = (last_region or face).roll
    roll = last_roll + ROLL_GAIN * math.remainder(face.roll - last_roll, math.tau)
    return FaceBox(x, y, box_size, round(roll / ROLL_STEP) * ROLL_STEP)


class BoxSmoother:
    """A causal moving average whose weights fall linearly to 0 at each window's length."""

    def __init__(self) -> None:
        self._history: deque[tuple[float, tuple[float, ...]]] = deque()

    def smooth_box(self, face: FaceBox, time: float) -> FaceBox:
        """Add the detection at `time` seconds, and return the smoothed box."""
        if self._history:  # an inverted face's roll alternates between pi and -pi
            face = face.unwrap_roll(self._history[-1][1][3])
        self._history.append((time, face[:4]))
        while time - self._history[0][0] >= SIZE_WINDOW_SECONDS:
            self._history.popleft()
        return FaceBox(
            self._average_field(0, POSITION_WINDOW_SECONDS),
            self._average_field(1, POSITION_WINDOW_SECONDS),
            self._average_field(2, SIZE_WINDOW_SECONDS),
            self._average_field(3, ROLL_WINDOW_SECONDS),
            face.confidence,
        )

    def _average_field(self, field_index: int, window_seconds: float) -> float:
        latest_time, latest = self._history[-1]
        # Offsets from the latest value are averaged, so that a constant box stays exact.
        total_offset = total_weight = 0.0
        for time, face in reversed(self._history):
            if (weight := window_seconds - (latest_time - time)) <= 0:
                break
            total_offset += weight * (face[field_index] - latest[field_index])
            total_weight += weight
        return latest[field_index] + total_offset / total_weight
