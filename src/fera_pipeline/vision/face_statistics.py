"""Per-person totals over a clip: they determine the face ids and the main face."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from fera_pipeline.vision.geometry import crop_box
from fera_pipeline.vision.main_face import FaceSummary
from fera_pipeline.vision.tracking import TrackedFace

MIN_FACE_SECONDS = 0.3
PATCH_SIZE = 64
MAX_PATCH_COUNT = 16
MIN_PATCH_COUNT = 3
_TOP, _BOTTOM, _LEFT, _RIGHT = 14, 56, 14, 50  # of a patch: from the brows to the chin
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4)


@dataclass
class _PersonTotals:
    start_time: float
    frame_count: int = 0
    total_area: float = 0.0
    total_x: float = 0.0
    patches: list[np.ndarray] = field(default_factory=list)
    patch_interval: float = 0.19
    next_patch_time: float = -math.inf

    def add_totals(self, other: _PersonTotals) -> None:
        self.frame_count += other.frame_count
        self.total_area += other.total_area
        self.total_x += other.total_x


class FaceStatistics:
    """Accumulates the tracker's output, frame by frame."""

    def __init__(self, aliases: Mapping[int, int]) -> None:
        """`aliases` is `Tracker.aliases`, which grows during the clip."""
        self._aliases = aliases
        self._totals: dict[int, _PersonTotals] = {}
        self._start_time = self.duration = 0.0
        self._frame_count = self._image_count = 0

    def add_frame(
        self, image: np.ndarray | None, time: float, faces: Sequence[TrackedFace]
    ) -> None:
        if not self._frame_count:
            self._start_time = time
        self.duration = time - self._start_time
        self._frame_count += 1
        if image is None:
            return
        self._image_count += 1
        for alias in [person for person in self._totals if person in self._aliases]:
            self._totals[self._aliases[alias]].add_totals(self._totals.pop(alias))
        for face, person, *_ in faces:
            if (totals := self._totals.get(person)) is None:
                totals = self._totals[person] = _PersonTotals(self.duration)
            totals.frame_count += 1
            totals.total_area += face.size**2
            totals.total_x += face.x
            if self._frame_count > 1 and time >= totals.next_patch_time:
                patch = cv2.cvtColor(crop_box(image, face, PATCH_SIZE), cv2.COLOR_BGR2GRAY)
                totals.patches.append(patch)
                if len(totals.patches) > MAX_PATCH_COUNT:
                    totals.patches = totals.patches[::2]
                    totals.patch_interval *= 2
                totals.next_patch_time = time + totals.patch_interval

    def list_people(self) -> list[int]:
        """The tracker's `person` for each face_id.

        A face detected only once, or for under `MIN_FACE_SECONDS`, is a false detection and gets no
        face_id, unless that is half of the clip.
        """
        frame_step = self.duration / max(self._frame_count - 1, 1)
        return [
            person
            for person, totals in sorted(self._totals.items())
            if (totals.frame_count > 1 and totals.frame_count * frame_step >= MIN_FACE_SECONDS)
            or 2 * totals.frame_count >= self._image_count
        ]

    def map_face_ids(self) -> dict[int, int]:
        face_ids = {person: face_id for face_id, person in enumerate(self.list_people())}
        # An alias has a higher index than its person, which may itself be an alias.
        for alias, person in sorted(self._aliases.items()):
            if person in face_ids:
                face_ids[alias] = face_ids[person]
        return face_ids

    def summarise_faces(self) -> list[FaceSummary]:
        """Indexed by face_id. A face that is alone in the clip needs no `motion`."""
        people = [self._totals[person] for person in self.list_people()]
        return [
            FaceSummary(
                face_id,
                totals.frame_count,
                totals.frame_count / self._image_count,
                totals.total_area,
                totals.total_x / totals.frame_count,
                totals.start_time,
                measure_nonrigid_motion(totals.patches) if len(people) > 1 else math.nan,
            )
            for face_id, totals in enumerate(people)
        ]


def measure_nonrigid_motion(patches: Sequence[np.ndarray]) -> float:
    """How much a face changes beyond what camera motion and exposure do to a flat picture.

    Args:
        patches: (PATCH_SIZE, PATCH_SIZE) uint8 grey crops, in time order.

    Returns:
        The median RMS difference between pairs of standardised patches, after affine alignment.
        NaN for fewer than `MIN_PATCH_COUNT` patches.
    """
    if len(patches) < MIN_PATCH_COUNT:
        return math.nan
    blurred = [cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 1) for patch in patches]
    # Two lags, since a periodic movement looks static at one of them.
    lags = len(blurred) // 2, len(blurred) // 2 + 1
    residuals = [
        list(map(_measure_residual, blurred[:-lag], blurred[lag:], strict=True)) for lag in lags
    ]
    return float(max(map(np.median, residuals)))


def _measure_residual(earlier: np.ndarray, later: np.ndarray) -> float:
    template = earlier[_TOP:_BOTTOM, _LEFT:_RIGHT]
    initial = np.array([[1, 0, _LEFT], [0, 1, _TOP]], np.float32)
    try:
        _, transform = cv2.findTransformECC(
            template, later, initial, cv2.MOTION_AFFINE, _ECC_CRITERIA, None, 1
        )
    except cv2.error:  # the patches are too different to align
        return 1.0
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpAffine(
        later, transform, template.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return float(np.std(template / (template.std() + 1e-6) - aligned / (aligned.std() + 1e-6)))
