"""Each person's position, time in view and thumbnail."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from fera_pipeline.inference.drawing import FONT
from fera_pipeline.inference.first_pass import FrameSample
from fera_pipeline.results.record import Person

TILE_SIZE, CAPTION_LINE_HEIGHT, TILES_PER_ROW = 144, 15, 8


@dataclass
class _Totals:
    """`sums` are of frames, seconds, x, y and box size. `thumbnail` is the most confident one."""

    start_time: float
    end_time: float = 0.0
    sums: np.ndarray = field(default_factory=lambda: np.zeros(5))
    confidence: float = -1.0
    thumbnail: np.ndarray | None = None


class PeopleCollector:
    def __init__(self) -> None:
        self._totals: dict[int, _Totals] = {}
        self._previous_time: float | None = None
        self._intervals = [1.0, 1.0]

    def add_frames(self, frames: Sequence[FrameSample]) -> None:
        for frame in frames:
            interval = 0.0 if self._previous_time is None else frame.time - self._previous_time
            # The smaller of two intervals, so that a gap in the recording is not time in view.
            self._intervals = [self._intervals[1], interval or 1.0]
            self._previous_time, seconds = frame.time, min(interval, *self._intervals)
            for face in frame.faces:
                if (totals := self._totals.get(face.tracked.person)) is None:
                    totals = self._totals[face.tracked.person] = _Totals(frame.time)
                box, totals.end_time = face.tracked.face, frame.time
                totals.sums += (1, seconds, *box[:3])
                if face.thumbnail is not None and box.confidence > totals.confidence:
                    totals.confidence, totals.thumbnail = box.confidence, face.thumbnail

    def list_people(self, face_ids: Mapping[int, int]) -> list[tuple[Person, np.ndarray | None]]:
        """Return each id's entry and RGB thumbnail. `face_ids` are by the tracker's person."""
        groups = defaultdict(list)
        for person, face_id in face_ids.items():
            groups[face_id].append(self._totals[person])
        people = []
        for face_id, group in sorted(groups.items()):
            frame_count, seconds, *box_sums = np.sum([t.sums for t in group], axis=0).tolist()
            x, y, box_size = (round(total / frame_count, 1) for total in box_sums)
            entry = Person(
                face_id=face_id,
                frame_count=frame_count,
                start_time=round(min(totals.start_time for totals in group), 6),
                end_time=round(max(totals.end_time for totals in group), 6),
                seconds=round(seconds, 3),
                x=x,
                y=y,
                box_size=box_size,
            )
            people.append((entry, max(group, key=lambda totals: totals.confidence).thumbnail))
        return people


def encode_contact_sheet(
    people: Sequence[tuple[Person, np.ndarray | None]], main_face_id: int | None
) -> bytes:
    """Return a JPEG of each id's thumbnail, above its position and time in view."""
    height, count = TILE_SIZE + 5 * CAPTION_LINE_HEIGHT, max(len(people), 1)
    shape = -(-count // TILES_PER_ROW) * height, min(count, TILES_PER_ROW) * TILE_SIZE, 3
    sheet = np.full(shape, 255, np.uint8)
    for index, (person, thumbnail) in enumerate(people):
        tile = sheet[index // TILES_PER_ROW * height :, index % TILES_PER_ROW * TILE_SIZE :]
        if thumbnail is not None:
            size = TILE_SIZE - 4
            tile[2 : 2 + size, 2 : 2 + size] = cv2.resize(thumbnail[..., ::-1], (size, size))
        lines = (
            f"face_id {person.face_id}" + " (main)" * (person.face_id == main_face_id),
            f"at x {person.x:.0f}, y {person.y:.0f}",
            f"{person.start_time:.1f} to {person.end_time:.1f} s",
            f"in view {person.seconds:.1f} s",
        )
        for number, line in enumerate(lines, 1):
            origin = 3, TILE_SIZE + number * CAPTION_LINE_HEIGHT
            cv2.putText(tile, line, origin, FONT, 0.45, (0, 0, 0), 1, cv2.LINE_AA)
    return cv2.imencode(".jpg", sheet)[1].tobytes()
