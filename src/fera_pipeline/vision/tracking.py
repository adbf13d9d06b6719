"""Tracking every face of a clip, using only past frames, as live use requires."""

import math
from dataclasses import dataclass, field, replace
from itertools import count, permutations, product
from typing import NamedTuple

import numpy as np

from fera_pipeline.vision.appearance import MIN_IDENTITY_SIMILARITY, Appearance, Person
from fera_pipeline.vision.detectors import WHOLE_FRAME, Detector
from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.mesh_tracking import MeshTracker
from fera_pipeline.vision.smoothing import BoxSmoother, compute_search_region
from fera_pipeline.vision.tiles import SMALL_FACE_RATIO, ChangeDetector, TileScheduler

# Seconds between searches for new faces: at the coarsest scale, and at finer ones too.
COARSE_SEARCH_INTERVAL = 0.25
FINE_SEARCH_INTERVAL = 1.0
FULL_SEARCH_INTERVAL = 4.0
"""In between, searches beside known faces cover only the part of the frame that has changed."""
LOST_SEARCH_SECONDS = 1.0
"""For this long, a lost face's last region is searched in every frame."""
MAX_ABSENT_COUNT = 32
VERIFICATION_INTERVAL = 0.5
"""Seconds between checks of a track's identity, and between detections while the mesh tracks."""
NEW_PERSON_SECONDS = 3.0
"""After this long, a person merges with another only at a similarity higher by the margin."""
SWITCH_MARGIN = 0.04
"""By how much another person's gallery must match better, for an older track to pass to them."""
MIN_MESH_SEPARATION = 1.5
"""In box sides. A mesh can slide onto a closer face, so the detector tracks both."""
MAX_PROFILE_ROLL = math.radians(20)


class TrackedFace(NamedTuple):
    """One face in one frame.

    Attributes:
        face: its smoothed box.
        person: from 0, in order of appearance and then of size. It survives an absence.
        track: identifies an unbroken run of frames of one person.
        detected: its box before smoothing.
        deadband_box: its box for `face.alignment=1`, where that differs from `face`.
        mesh: see `find_mesh`.
        keypoints: as in `FaceBox`, for the head pose of a face without a mesh.
    """

    face: FaceBox
    person: int
    track: int
    detected: FaceBox
    deadband_box: FaceBox | None = None
    mesh: np.ndarray | None = None
    keypoints: tuple[float, ...] = ()


@dataclass(eq=False)
class _Track:
    """One run of frames of one person. It is kept after its end, while the person is absent."""

    index: int
    person: Person
    detected: FaceBox
    smoothed: FaceBox
    region: FaceBox
    appearance: Appearance
    last_time: float
    verification_time: float
    is_moving: bool = False
    smoother: BoxSmoother = field(default_factory=BoxSmoother)
    mesh_tracker: MeshTracker = field(default_factory=MeshTracker)

    def add_box(self, box: FaceBox, appearance: Appearance, time: float) -> None:
        self.is_moving = not appearance.has_same_layout(self.appearance)
        self.detected, self.appearance, self.last_time = box, appearance, time
        self.smoothed = self.smoother.smooth_box(box, time)
        self.region = compute_search_region(box, self.region)
        self.person.frame_count += 1

    def needs_verification(self, time: float) -> bool:
        """A new person is verified in every frame, and others at intervals."""
        is_new = time - self.person.start_time < VERIFICATION_INTERVAL
        return is_new or time - self.verification_time >= VERIFICATION_INTERVAL


class Tracker:
    """Detects each face in a small region around its last box, and searches for new faces.

    Attributes:
        tracks_by_mesh: whether a face's mesh predicts its box between occasional detections.
        aliases: for each new `TrackedFace.person` that turned out to be an earlier one, that one.
    """

    def __init__(self, detector: Detector, use_mesh: bool = False) -> None:
        self._detector, self._use_mesh = detector, use_mesh
        self.tracks_by_mesh = use_mesh and not detector.IS_SINGLE_FACE
        self.aliases: dict[int, int] = {}
        self._visible: list[_Track] = []
        self._absent: list[_Track] = []
        self._person_indices, self._track_indices = count(), count()
        self._coarse_search_time = self._fine_search_time = self._full_search_time = -math.inf
        self._changes: ChangeDetector | None = None
        self._tiles: TileScheduler | None = None

    def track_faces(self, image: np.ndarray | None, time: float) -> list[TrackedFace]:
        """The faces in the next frame, which is shown at `time` seconds."""
        appearances = {}
        if image is not None:
            for track in self._visible:
                track.mesh_tracker.track_points(image)
            appearances = {box: Appearance(image, box) for box in self._detect_faces(image, time)}
        continued = self._continue_tracks(appearances, time)
        lost = [track for track in self._visible if track not in continued]
        for track in lost:
            track.person.add_appearance(track.appearance)
        self._absent = (self._absent + lost)[-MAX_ABSENT_COUNT:]
        largest_first = sorted(appearances, key=lambda box: -box.size)
        started = [self._start_track(box, appearances[box], time) for box in largest_first]
        self._visible = [self._verify_identity(track, time) for track in continued] + started
        for first, second in permutations(self._visible, 2):
            first.person.companions.add(second.person.index)
        return [] if image is None else [self._measure_face(image, t) for t in self._visible]

    def _measure_face(self, image: np.ndarray, track: _Track) -> TrackedFace:
        box, mesh_tracker = track.detected, track.mesh_tracker
        if self._use_mesh and box != mesh_tracker.predict_box():
            mesh_tracker.add_detection(image, box)
        # A profile's eyes coincide, so its box has an arbitrary roll, which spoils its keypoints.
        if mesh_tracker.points is None and abs(box.roll) > MAX_PROFILE_ROLL:
            upright = self._detect_near(image, box, box._replace(roll=0.0))
            box = max(upright or box, box, key=lambda face: face.confidence)
        fields = track.smoothed, track.person.index, track.index, track.detected
        return TrackedFace(*fields, mesh=mesh_tracker.points, keypoints=box.keypoints)

    def _detect_faces(self, image: np.ndarray, time: float) -> list[FaceBox]:
        faces = self._detect_known_faces(image, time)
        missed = [t.detected for t in self._visible if not any(map(t.detected.is_near, faces))]
        for face in sorted(self._search_frame(image, time, faces, missed), key=lambda f: -f.size):
            if any(map(face.is_near, faces)):
                continue
            # A new face that its own region does not show would cost a search in every frame.
            is_expected = not faces or any(map(face.is_near, missed))
            if is_expected or self._detect_near(image, face, compute_search_region(face)):
                faces.append(face)
        return faces

    def _detect_known_faces(self, image: np.ndarray, time: float) -> list[FaceBox]:
        tracks = self._visible + self._absent
        most_frequent = max(tracks, key=lambda track: track.person.frame_count, default=None)
        searched = self._visible + [
            track
            for track in self._absent
            if track is most_frequent or time - track.last_time < LOST_SEARCH_SECONDS
        ]
        pairs = [(t.detected, box) for t in searched if (box := self._update_box(image, time, t))]
        faces: list[FaceBox] = []
        # Where one face occludes another, both regions detect it. Keep the nearest match.
        for _, face in sorted(pairs, key=lambda pair: pair[0].measure_distance(pair[1])):
            if not any(map(face.is_near, faces)):
                faces.append(face)
        return faces

    def _update_box(self, image: np.ndarray, time: float, track: _Track) -> FaceBox | None:
        distances = (track.detected.measure_distance(other.detected) for other in self._visible)
        is_isolated = sum(distance < MIN_MESH_SEPARATION for distance in distances) == 1
        use_mesh = self.tracks_by_mesh and track in self._visible and is_isolated
        is_due = track.needs_verification(time)
        predicted = track.mesh_tracker.predict_box() if use_mesh and not is_due else None
        # After a cut, the mesh may find another face, for which the box's offset is wrong.
        if predicted and Appearance(image, predicted).has_same_layout(track.appearance):
            return predicted
        if predicted:
            track.mesh_tracker = MeshTracker()
        return self._detect_near(image, track.detected, track.region)

    def _search_frame(
        self, image: np.ndarray, time: float, known: list[FaceBox], missed: list[FaceBox]
    ) -> list[FaceBox]:
        """Search the whole frame, at the scales that are due."""
        detector = self._detector
        fine_interval = FINE_SEARCH_INTERVAL / (1 if known else 2)
        is_fine = bool(missed) or time - self._fine_search_time >= fine_interval
        if known and not is_fine and time - self._coarse_search_time < COARSE_SEARCH_INTERVAL:
            return []
        is_full = is_fine and time - self._full_search_time >= FULL_SEARCH_INTERVAL
        if known and self._changes and not missed and not is_full:
            area = self._changes.find_changed_area(image, known)
            faces = detector.detect_new_faces(image, known, area, is_fine) if area else []
        elif is_fine:
            faces, self._full_search_time = detector.detect_faces(image), time
        else:
            faces = detector.detect_new_faces(image, known, WHOLE_FRAME, is_fine=False)
        self._coarse_search_time = time
        if is_fine:
            self._fine_search_time, self._changes = time, ChangeDetector(image)
        if not (faces or known) or not detector.misses_small_faces(image):
            return faces
        lost_sizes = [face.size for face in missed if not any(map(face.is_near, faces))]
        lost_small_face = min(lost_sizes, default=math.inf) < SMALL_FACE_RATIO * max(image.shape)
        if lost_small_face or not self._visible or self._tiles is None:
            self._tiles = TileScheduler(image)
            return faces + detector.detect_small_faces(image, faces + known)
        if self._fine_search_time == time and (tile := self._tiles.pop_changed_tile(image)):
            return faces + detector.detect_small_faces(image, faces + known, tile)
        return faces

    def _detect_near(self, image: np.ndarray, last_box: FaceBox, region: FaceBox) -> FaceBox | None:
        candidates = filter(last_box.is_near, self._detector.detect_near(image, region))
        return min(candidates, key=last_box.measure_distance, default=None)

    def _continue_tracks(self, appearances: dict[FaceBox, Appearance], time: float) -> list[_Track]:
        """The tracks that continue. Their boxes are removed from `appearances`."""

        def compute_cost(pair: tuple[_Track, FaceBox]) -> float:
            track, box = pair
            similarity = appearances[box].compare_layout(track.appearance)
            return track.detected.measure_distance(box) - 2 * similarity

        continued = []
        pairs = [
            (t, box) for t, box in product(self._visible, appearances) if t.detected.is_near(box)
        ]
        for track, box in sorted(pairs, key=compute_cost) if len(pairs) > 1 else pairs:
            if track in continued or box not in appearances:
                continue
            if self._detector.IS_SINGLE_FACE or appearances[box].is_continuation(
                track.appearance, track.is_moving
            ):
                track.add_box(box, appearances.pop(box), time)
                continued.append(track)
        return [track for track in self._visible if track in continued]

    def _start_track(self, box: FaceBox, appearance: Appearance, time: float) -> _Track:
        if self._detector.IS_SINGLE_FACE and self._absent:
            person = self._absent.pop().person
        elif match := self._pop_match(self._absent, box, appearance, MIN_IDENTITY_SIMILARITY):
            person = match
        else:
            person = Person(next(self._person_indices), appearance, time)
        # A whole-frame search gives a slightly different box, so the smoother skips this one.
        boxes = box, box, compute_search_region(box)
        return _Track(next(self._track_indices), person, *boxes, appearance, time, time)

    def _verify_identity(self, track: _Track, time: float) -> _Track:
        """Return `track`, or its successor if its face matches an absent person.

        A returning face is often turned or partly occluded at first, and a track can drift onto
        a face that crosses it.
        """
        if not track.needs_verification(time):
            return track
        person, box, appearance = track.person, track.detected, track.appearance
        track.verification_time = time
        is_new = time - person.start_time < NEW_PERSON_SECONDS
        threshold = MIN_IDENTITY_SIMILARITY + (0 if is_new else SWITCH_MARGIN)
        candidates = [other for other in self._absent if person.could_be(other.person)]
        if match := self._pop_match(candidates, box, appearance, threshold):
            earlier, later = sorted((person, match), key=lambda candidate: candidate.index)
            earlier.merge_person(later)
            self.aliases[later.index] = earlier.index
            match = earlier
        elif self._absent:
            threshold = max(threshold, person.compare_identity(appearance) + SWITCH_MARGIN)
            match = self._pop_match(self._absent, box, appearance, threshold)
            self._absent += [track] if match else []
        (match or person).add_appearance(appearance)
        if match is None or match is person:
            return track
        return replace(track, index=next(self._track_indices), person=match)

    def _pop_match(
        self, candidates: list[_Track], box: FaceBox, appearance: Appearance, threshold: float
    ) -> Person | None:
        """The best match above `threshold`. Among near ties, the person last seen closest."""
        scores = {
            track: similarity - 0.01 * min(track.detected.measure_distance(box), 2)
            for track in candidates
            if (similarity := track.person.compare_identity(appearance)) > threshold
        }
        if not scores:
            return None
        self._absent.remove(best := max(scores, key=scores.__getitem__))
        return best.person
