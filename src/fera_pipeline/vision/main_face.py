"""The one rule that selects a clip's main face, for training and for every output."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fera_pipeline.core.errors import MediaError

AUTO = "auto"
SELECTIONS = (AUTO, "largest", "left", "right")
MAIN_FACE_RULE = (
    "A video's main face is the one with the largest area, summed over its frames. A face that "
    "joins later counts for two thirds, and a poster not at all where another face moves."
)
# `FaceSummary.motion` of people who talk is 0.10 to 0.57. That of a poster is below 0.06, and up
# to 0.16 where it is small or heavily compressed and the camera shakes.
STATIC_MOTION = 0.065
CERTAIN_MOTION = 0.17
PICTURE_COVERAGE = 0.9  # a picture does not leave the frame, so it is in at least this share
COMPARABLE_AREA_RATIO = 0.25
LATE_FACE_WEIGHT = 2 / 3
MAX_LISTED_FACES = 4
_REMEDY = (
    "Name it with corpus.main_face, or --main-face in a fera command: left, right, largest or a "
    "face_id."
)


class FaceSummary(NamedTuple):
    """One face over a whole clip.

    Attributes:
        coverage: `frame_count` over the number of frames that have an image.
        total_area: of its boxes, summed over its frames, in square pixels.
        mean_x: of its centre, in pixels.
        start_time: seconds from the clip's first frame to this face's.
        motion: see `measure_nonrigid_motion`; NaN if it was not measured.
    """

    face_id: int
    frame_count: int
    coverage: float
    total_area: float
    mean_x: float
    start_time: float
    motion: float

    @property
    def box_size(self) -> float:
        return (self.total_area / self.frame_count) ** 0.5


class MainFace(NamedTuple):
    """The selected face.

    Attributes:
        face_id: as in the rows of `analyze`; None if the clip has no face.
        doubt: why the selection is uncertain, with the remedy; else empty.
        notice: which face is used, if the clip has several; else empty.
    """

    face_id: int | None = None
    doubt: str = ""
    notice: str = ""


def parse_main_face(value: object) -> str:
    """Normalise a selection to one of `SELECTIONS` or a face_id's digits, or raise `ValueError`."""
    text = str(value).strip().lower()
    if text in SELECTIONS:
        return text
    if text.isdecimal():
        return str(int(text))
    raise ValueError(f"{value!r} names no face. Use {', '.join(SELECTIONS)} or a face_id.")


def select_main_face(
    faces: Sequence[FaceSummary], duration: float, selection: str = AUTO
) -> MainFace:
    """Apply `selection` to `faces`, which are indexed by face_id.

    Args:
        duration: seconds from the clip's first frame to its last; 0 for a still.

    Raises:
        MediaError: if `selection` is a face_id that the clip lacks.
    """
    if not faces:
        return MainFace()
    reason = ""
    if selection.isdecimal():
        if int(selection) >= len(faces):
            raise MediaError(
                f"the main face is set to face_id {selection}, but the clip has only "
                f"{_describe_faces(faces)}. {_REMEDY}"
            )
        main = faces[int(selection)]
    elif selection in ("left", "right"):
        longest = max(face.frame_count for face in faces)
        persistent = [face for face in faces if 2 * face.frame_count >= longest]
        main = (min if selection == "left" else max)(persistent, key=lambda face: face.mean_x)
    elif selection == "largest" or not duration:
        main = max(faces, key=lambda face: face.total_area)
    else:
        candidates = [face for face in faces if not _is_static(face, faces)]
        main = max(candidates, key=lambda face: _weigh_face(face, candidates, duration))
        reason = next(_find_doubts(main, faces, duration), "")
    if len(faces) == 1 or not duration:
        return MainFace(main.face_id)
    notice = f"the main face is face_id {main.face_id}, of {_describe_faces(faces)}."
    doubt = reason and (
        f"the main face is in doubt: {reason}. The clip has {_describe_faces(faces)}. {_REMEDY}"
    )
    return MainFace(main.face_id, doubt, notice)


def _is_static(face: FaceSummary, faces: Sequence[FaceSummary]) -> bool:
    threshold = max(STATIC_MOTION, 2 * face.motion)
    return face.motion < STATIC_MOTION and any(other.motion > threshold for other in faces)


def _starts_later(face: FaceSummary, other: FaceSummary, duration: float) -> bool:
    return face.start_time > other.start_time + max(0.5, 0.1 * duration)


def _weigh_face(face: FaceSummary, candidates: Sequence[FaceSummary], duration: float) -> float:
    is_late = any(_starts_later(face, other, duration) for other in candidates)
    return face.total_area * (LATE_FACE_WEIGHT if is_late else 1)


def _find_doubts(main: FaceSummary, faces: Sequence[FaceSummary], duration: float) -> Iterator[str]:
    """Each reason why another face than `main` could be that of the person filmed."""
    max_other_frame_count = 0
    comparable_frame_count = 0
    for other in faces:
        if other is main:
            continue
        pair = f"face_id {main.face_id} and face_id {other.face_id}"
        if _is_static(other, faces):
            is_minor = (
                2 * main.frame_count < other.frame_count or 3 * main.box_size < other.box_size
            )
            was_replaced = other.coverage < PICTURE_COVERAGE and _starts_later(
                main, other, duration
            )
            if was_replaced or (is_minor and other.total_area > main.total_area):
                yield f"face_id {other.face_id} may be a picture, or a person who sits very still"
            continue
        max_other_frame_count = max(max_other_frame_count, other.frame_count)
        if other.box_size**2 >= COMPARABLE_AREA_RATIO * main.box_size**2:
            comparable_frame_count += other.frame_count
        is_visitor = _starts_later(other, main, duration) and other.frame_count <= main.frame_count
        if other.total_area >= COMPARABLE_AREA_RATIO * main.total_area and not is_visitor:
            yield f"{pair} could each be the person filmed"
        if (
            main.motion < min(CERTAIN_MOTION, other.motion / 1.4)
            and not (is_visitor and main.coverage < PICTURE_COVERAGE)
            and 2 * other.frame_count >= main.frame_count
            and 5 * other.box_size >= main.box_size
        ):
            yield f"face_id {main.face_id} hardly moves, and may be a picture"
    if max_other_frame_count > 2 * main.frame_count or comparable_frame_count > main.frame_count:
        yield f"face_id {main.face_id} is in fewer frames than the other faces"


def _describe_faces(faces: Sequence[FaceSummary]) -> str:
    largest = sorted(faces, key=lambda face: -face.total_area)[:MAX_LISTED_FACES]
    descriptions = [
        f"face_id {face.face_id} ({face.box_size:.0f} px wide at x={face.mean_x:.0f}, in "
        f"{face.frame_count:,} frames)"
        for face in sorted(largest)
    ]
    unlisted_count = len(faces) - len(largest)
    return ", ".join(descriptions) + f" and {unlisted_count} more" * bool(unlisted_count)
