"""`face.alignment=1`: the boxes that models of formats 1 and 2 were trained on.

Each frame is searched around the exact previous detection, and the box moves only beyond a dead
band. It therefore depends on all earlier frames of its track, and needs separate detections.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fera_pipeline.vision.detectors import Detector
from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.tracking import TrackedFace


class _TrackState(NamedTuple):
    detected: FaceBox
    smoothed: FaceBox
    time: float


class DeadbandAligner:
    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._states: dict[int, _TrackState] = {}

    def align_faces(
        self, image: np.ndarray, time: float, faces: Sequence[TrackedFace]
    ) -> list[TrackedFace]:
        """The next frame's `faces`, each with its `deadband_box`."""
        self._states = {face.track: self._update_state(image, time, face) for face in faces}
        return [face._replace(deadband_box=self._states[face.track].smoothed) for face in faces]

    def _update_state(self, image: np.ndarray, time: float, face: TrackedFace) -> _TrackState:
        if (state := self._states.get(face.track)) is None:
            return _TrackState(face.detected, face.detected, time)
        detected = face.detected
        if not self._detector.IS_SINGLE_FACE:
            candidates = filter(detected.is_near, self._detector.detect_near(image, state.detected))
            detected = min(candidates, key=state.detected.measure_distance, default=detected)
        return _TrackState(detected, _smooth_box(state.smoothed, detected, time - state.time), time)


def _smooth_box(previous: FaceBox, detected: FaceBox, elapsed: float) -> FaceBox:
    def smooth_value(old: float, new: float, deadband: float, time_constant: float) -> float:
        excess = math.copysign(max(abs(new - old) - deadband, 0), new - old)
        return old + excess * (1 - math.exp(-elapsed / time_constant))

    return FaceBox(
        smooth_value(previous.x, detected.x, 0.01 * previous.size, 0.05),
        smooth_value(previous.y, detected.y, 0.01 * previous.size, 0.05),
        smooth_value(previous.size, detected.size, 0.03 * previous.size, 0.4),
        smooth_value(previous.roll, detected.unwrap_roll(previous.roll).roll, math.radians(2), 0.2),
        detected.confidence,
    )
