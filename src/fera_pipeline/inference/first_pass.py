"""From frames to each face's raw outputs: the causal pass that `analyze` and `live` share."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.intervals import GAP_HISTORY_LENGTH, find_timestamp_gaps
from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator, FaceSample
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.settings import FaceSettings

THUMBNAIL = FaceSettings(size=96)


class FrameSample(NamedTuple):
    """`is_selected` is false for a frame that gets no row because of `every`."""

    number: int
    time: float
    faces: list[FaceSample]
    is_selected: bool


class FaceLocator:
    """Tracks the faces of one clip in every frame, so that no box or id depends on `every`.

    Attributes:
        image_count: the frames so far that had an image.
    """

    def __init__(
        self, faces: FaceCropper, estimators: Sequence[FaceEstimator], every: int = 1
    ) -> None:
        self.faces, self.image_count, self._every = faces, 0, every
        self._crop_settings = {
            is_selected: {
                estimator.crop_settings
                for estimator in estimators
                if estimator.crop_settings and (is_selected or estimator.reads_other_frames)
            }
            for is_selected in (True, False)
        }

    def locate_faces(self, number: int, time: float, image: np.ndarray | None) -> FrameSample:
        """`image` is (height, width, 3) uint8 BGR, or None for a damaged frame."""
        self.image_count += image is not None
        is_selected, samples = number % self._every == 0, []
        for face in self.faces.track_faces(image, time):
            assert image is not None
            crops = {
                settings: self.faces.crop_face(image, time, face, settings)
                for settings in self._crop_settings[is_selected]
            }
            thumbnail = (
                self.faces.crop_face(image, time, face, THUMBNAIL).image if is_selected else None
            )
            samples.append(FaceSample(time, face, image.shape[1::-1], crops, thumbnail))
        return FrameSample(number, time, samples, is_selected)


class _Track:
    def __init__(self, estimators: Sequence[FaceEstimator], person: int, is_live: bool) -> None:
        self.person, self._estimators = person, estimators
        self.states = [estimator.start_track(is_live) for estimator in estimators]
        self.new_faces: list[FaceSample] = []
        self._pending: list[deque[FaceSample]] = [deque() for _ in estimators]

    def estimate_faces(self, is_last: bool) -> None:
        all_faces = FaceBatch(self.new_faces)
        selected = [face for face in self.new_faces if face.thumbnail is not None]
        selected_faces = all_faces if len(selected) == len(self.new_faces) else FaceBatch(selected)
        self.new_faces = []
        for index, (estimator, pending) in enumerate(
            zip(self._estimators, self._pending, strict=True)
        ):
            batch = all_faces if estimator.reads_other_frames else selected_faces
            pending += batch.faces
            for outputs in self.states[index].push_faces(batch, is_last):
                pending.popleft().outputs[index] = outputs


class ClipEstimator:
    """Runs the estimators on the located frames of one clip. No window leaves its face's track."""

    def __init__(self, estimators: Sequence[FaceEstimator], is_live: bool = False) -> None:
        self._estimators, self._is_live = estimators, is_live
        self._tracks: dict[int, _Track] = {}
        self._pending: deque[FrameSample] = deque()
        self._times: deque[float] = deque(maxlen=GAP_HISTORY_LENGTH + 2)
        self._totals: dict[tuple[int, int], list] = defaultdict(lambda: [0.0, 0])

    def push_frames(
        self, frames: Sequence[FrameSample], is_last: bool = False
    ) -> list[FrameSample]:
        """Return the selected frames whose outputs are now known. A centred window delays some."""
        for frame in frames:
            self._times.append(frame.time)
            is_gap = len(self._times) > 1 and find_timestamp_gaps(np.array(self._times))[-1]
            present = {face.tracked.track for face in frame.faces}
            for track_id in [key for key in self._tracks if is_gap or key not in present]:
                self._close_track(track_id)
            for face in frame.faces:
                if (track_id := face.tracked.track) not in self._tracks:
                    person = face.tracked.person
                    self._tracks[track_id] = _Track(self._estimators, person, self._is_live)
                self._tracks[track_id].new_faces.append(face)
        for track_id, track in list(self._tracks.items()):
            self._close_track(track_id) if is_last else track.estimate_faces(is_last=False)
        self._pending += (frame for frame in frames if frame.is_selected)
        completed, count = [], len(self._estimators)
        while self._pending and all(len(face.outputs) == count for face in self._pending[0].faces):
            completed.append(self._pending.popleft())
        return completed

    def _close_track(self, track_id: int) -> None:
        track = self._tracks.pop(track_id)
        track.estimate_faces(is_last=True)
        for index, state in enumerate(track.states):
            totals, (output_sum, count) = self._totals[track.person, index], state.get_totals()
            totals[:] = totals[0] + output_sum, totals[1] + count

    def compute_mean_outputs(self, face_ids: Mapping[int, int], index: int) -> np.ndarray:
        """Return (face ids, outputs) of estimator `index`, once the last frame has been pushed."""
        groups: dict[int, list] = defaultdict(list)
        for person, face_id in face_ids.items():
            groups[face_id].append(self._totals[person, index])
        sums = (map(sum, zip(*groups[face_id], strict=True)) for face_id in range(len(groups)))
        return np.array([output_sum / count for output_sum, count in sums])
