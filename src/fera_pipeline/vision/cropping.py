"""From a clip to aligned face crops: the one path that all training and scoring share."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from fera_pipeline.vision.deadband import DeadbandAligner
from fera_pipeline.vision.detectors import get_detector
from fera_pipeline.vision.face_statistics import FaceStatistics
from fera_pipeline.vision.geometry import FaceBox, crop_box
from fera_pipeline.vision.main_face import AUTO, FaceSummary, MainFace, select_main_face
from fera_pipeline.vision.media import Frame, Media
from fera_pipeline.vision.mesh_tracking import MeshTracker
from fera_pipeline.vision.settings import FaceSettings
from fera_pipeline.vision.tracking import TrackedFace, Tracker

NO_FACE = -1
CROP_VERSION = 3
"""Part of the key of stored crops. Increment it when detection, tracking or selection changes."""


class Crop(NamedTuple):
    """One frame's face.

    Attributes:
        time: seconds from the first frame.
        image: (size, size, 3) uint8 RGB, or None where no face was found.
        track: changes whenever the face was lost and found again; `NO_FACE` without one.
        to_frame: (2, 3) map from the crop's pixels to the frame's.
    """

    time: float
    image: np.ndarray | None = None
    track: int = NO_FACE
    to_frame: np.ndarray = np.eye(2, 3)


class FaceCropper:
    """Tracks and crops the faces of one clip by one method. It is not thread-safe."""

    def __init__(self, method: str, use_mesh: bool = False) -> None:
        self._tracker = None if method == "none" else Tracker(get_detector(method), use_mesh)
        self._frame_mesh = MeshTracker() if use_mesh else None
        self._statistics = FaceStatistics(self._tracker.aliases if self._tracker else {})
        self._method = method
        self._deadband: DeadbandAligner | None = None

    def prepare_alignment(self, settings: FaceSettings) -> None:
        """Call it before the first frame, for each `settings` that `crop` will get."""
        if self._tracker and settings.alignment < 3:
            self._tracker.tracks_by_mesh = False
        if self._tracker and settings.alignment == 1:
            self._deadband = DeadbandAligner(get_detector(self._method))

    def track_faces(self, image: np.ndarray | None, time: float) -> list[TrackedFace]:
        """The faces in the clip's next frame, which is (height, width, 3) uint8 BGR."""
        if self._tracker:
            faces = self._tracker.track_faces(image, time)
        elif image is None:
            faces = []
        else:
            box = _get_frame_box(image)
            if mesh_tracker := self._frame_mesh:
                mesh_tracker.track_points(image)
                mesh_tracker.add_detection(image, box)
            faces = [
                TrackedFace(box, 0, 0, box, mesh=mesh_tracker.points if mesh_tracker else None)
            ]
        if self._deadband and image is not None:
            faces = self._deadband.align_faces(image, time, faces)
        self._statistics.add_frame(image, time, faces)
        return faces

    def map_face_ids(self) -> dict[int, int]:
        """The face_id of each `TrackedFace.person` that has one, after the last frame."""
        return self._statistics.map_face_ids()

    def summarise_faces(self) -> list[FaceSummary]:
        """Indexed by face_id, once the last frame has been tracked."""
        return self._statistics.summarise_faces()

    def select_main_face(self, selection: str = AUTO) -> MainFace:
        """See `main_face.select_main_face`. Call it once the last frame has been tracked."""
        return select_main_face(self.summarise_faces(), self._statistics.duration, selection)

    def get_person_indices(self, main_face: MainFace) -> set[int]:
        """Each `TrackedFace.person` that has the main face's id."""
        face_ids = self.map_face_ids()
        return {person for person in face_ids if face_ids[person] == main_face.face_id}

    def crop_face(
        self, image: np.ndarray, time: float, tracked: TrackedFace, settings: FaceSettings
    ) -> Crop:
        size = settings.size
        if not self._tracker:
            resized = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
            scale = np.divide(image.shape[1::-1], size)
            to_frame = np.column_stack([np.diag(scale), (scale - 1) / 2])
            return Crop(time, cv2.cvtColor(resized, cv2.COLOR_BGR2RGB), tracked.track, to_frame)
        box = (settings.alignment == 1 and tracked.deadband_box) or tracked.face
        face = box.apply_framing(settings.framing)
        crop = cv2.cvtColor(crop_box(image, face, size), cv2.COLOR_BGR2RGB)
        return Crop(time, crop, tracked.track, face.compute_transform(size))

    def crop_person(
        self, frames: Iterable[Frame], person: int | set[int], settings: FaceSettings
    ) -> Iterator[Crop]:
        """Track all of the clip's `frames`, and yield the crops of `person`: 1 or more indices."""
        self.prepare_alignment(settings)
        indices = {person} if isinstance(person, int) else person
        for time, image in frames:
            tracked = next((f for f in self.track_faces(image, time) if f.person in indices), None)
            if tracked is None or image is None:
                yield Crop(time)
            else:
                yield self.crop_face(image, time, tracked, settings)


def _get_frame_box(image: np.ndarray) -> FaceBox:
    height, width = image.shape[:2]
    return FaceBox((width - 1) / 2, (height - 1) / 2, max(width, height))


def crop_faces(
    media: Media, settings: FaceSettings, method: str, main_face: str = AUTO
) -> Iterator[Crop]:
    """Yield the main face of every frame. A first pass over the whole of `media` selects it.

    `method` is the corpus's default, used unless `settings` has one.
    """
    method = settings.method or method
    faces = FaceCropper(method)
    for time, image in media.read_frames():
        faces.track_faces(image, time)
    indices = faces.get_person_indices(faces.select_main_face(main_face))
    yield from FaceCropper(method).crop_person(media.read_frames(), indices, settings)


def crop_still(image: np.ndarray, settings: FaceSettings, method: str) -> Crop:
    """Crop the largest face of a (height, width, 3) uint8 BGR still, as `crop_faces` would."""
    method = settings.method or method
    boxes = (
        [_get_frame_box(image)] if method == "none" else get_detector(method).detect_faces(image)
    )
    if not boxes:
        return Crop(0.0)
    largest = max(boxes, key=lambda box: box.size)
    return FaceCropper(method).crop_face(image, 0.0, TrackedFace(largest, 0, 0, largest), settings)
