"""The first pass alone, frame by frame, for a camera or another live source."""

import cv2
import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.inference.first_pass import ClipEstimator, FaceLocator, FrameSample
from fera_pipeline.results.schema import Arrays


class StreamAnalysis:
    """Ids are the tracker's, so a brief false detection keeps its rows."""

    def __init__(self, estimators: EstimatorSet, first_image: np.ndarray) -> None:
        self._layout = estimators.layout
        if any(estimator.needs_whole_clip for estimator in self._layout.estimators):
            raise InputError(
                "A model with a per-person baseline needs the whole recording. Use fera analyze."
            )
        cv2.setNumThreads(1)
        faces = estimators.create_tracker(estimators.select_face_method(first_image))
        self._locator = FaceLocator(faces, self._layout.estimators)
        self._clip = ClipEstimator(self._layout.estimators, is_live=True)

    def push_frame(
        self, number: int, time: float, image: np.ndarray
    ) -> list[tuple[FrameSample, Arrays]]:
        """Return each frame that is now complete, with its rows. `image` is uint8 BGR."""
        frames = self._clip.push_frames([self._locator.locate_faces(number, time, image)])
        return list(map(self._attach_rows, frames))

    def flush_frames(self) -> list[tuple[FrameSample, Arrays]]:
        """Return the frames that a centred window has delayed, after the last frame."""
        return list(map(self._attach_rows, self._clip.push_frames([], is_last=True)))

    def _attach_rows(self, frame: FrameSample) -> tuple[FrameSample, Arrays]:
        return frame, self._layout.build_rows(self._layout.pack_frames([frame]))
