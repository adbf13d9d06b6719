"""Face detectors. Each takes (height, width, 3) uint8 BGR frames and is not thread-safe."""

import math
import threading
from functools import cache
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from fera_pipeline.core.pretrained import fetch_yunet_weights
from fera_pipeline.vision import yunet
from fera_pipeline.vision.geometry import FaceBox, shrink_image, warp_image
from fera_pipeline.vision.tiles import Tile

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
WHOLE_FRAME: Tile = (slice(0, None), slice(0, None))


class Detector(Protocol):
    IS_SINGLE_FACE: bool = False
    """Whether it returns at most one box, which is always assigned to the same person."""

    def detect_faces(self, image: np.ndarray) -> list[FaceBox]:
        """Every face in the frame, except as `misses_small_faces` says."""

    def detect_new_faces(
        self, image: np.ndarray, known: list[FaceBox], tile: Tile, is_fine: bool
    ) -> list[FaceBox]:
        """At least the faces in `tile` that are not `known`; small ones only if `is_fine`."""
        return self.detect_faces(image)

    def detect_near(self, image: np.ndarray, region: FaceBox) -> list[FaceBox]:
        """The faces around `region`. A detector overrides this where it is much cheaper."""
        return self.detect_faces(image)

    def misses_small_faces(self, image: np.ndarray) -> bool:
        """Whether `detect_faces` skips the scale of `detect_small_faces` once it has a face."""
        return False

    def detect_small_faces(
        self, image: np.ndarray, known: list[FaceBox], tile: Tile = WHOLE_FRAME
    ) -> list[FaceBox]:
        """The faces in `tile` that only the finest scale shows, without those in `known`."""
        return []


class Foreground(Detector):
    """The largest region that is not black, as in FERA17's rendered heads."""

    IS_SINGLE_FACE = True
    MIN_GREY_LEVEL = 20
    MIN_AREA_RATIO = 0.01

    def detect_faces(self, image: np.ndarray) -> list[FaceBox]:
        step = max(max(image.shape[:2]) // 256, 1)
        sparse = cv2.resize(image, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_NEAREST)
        mask = cv2.inRange(cv2.cvtColor(sparse, cv2.COLOR_BGR2GRAY), self.MIN_GREY_LEVEL, 255)
        contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        largest = max(contours, key=cv2.contourArea, default=None)
        if largest is None or cv2.contourArea(largest) < self.MIN_AREA_RATIO * mask.size:
            return []
        left, top, width, height = (step * value for value in cv2.boundingRect(largest))
        return [FaceBox(left + (width - 1) / 2, top + (height - 1) / 2, 1.05 * max(width, height))]

    @classmethod
    def has_black_border(cls, image: np.ndarray) -> bool:
        """Whether all four edges are nearly all black, as around a rendered head."""
        edges = image[0], image[-1], image[:, 0], image[:, -1]
        return all(np.mean(edge.mean(axis=1) < cls.MIN_GREY_LEVEL) > 0.6 for edge in edges)


class YuNet(Detector):
    """A CNN detector. A known face is searched for in a small levelled region around it."""

    REGION_SIZE = 96
    REGION_SCALE = 1.4
    UPRIGHT_CONFIDENCE = 0.88
    SIDEWAYS_SEARCH_SIZE = 256
    TURNED_MARGIN = 0.03

    def __init__(self) -> None:
        self._session = yunet.load_session(fetch_yunet_weights())

    def detect_faces(self, image: np.ndarray) -> list[FaceBox]:
        faces = self.detect_new_faces(image, [], WHOLE_FRAME, is_fine=True)
        if self.misses_small_faces(image) and not faces:
            faces = self.detect_small_faces(image, [])
        return faces or self._detect_sideways_faces(image)

    def _detect_sideways_faces(self, image: np.ndarray) -> list[FaceBox]:
        resized, factor = shrink_image(image, self.SIDEWAYS_SEARCH_SIZE)
        height, width = resized.shape[:2]
        to_resized = {1: [[0, -1, width - 1], [1, 0, 0]], -1: [[0, 1, 0], [-1, 0, height - 1]]}
        boxes = [
            self._refine_box(image, box)
            for turn, transform in to_resized.items()
            for box in self._detect_boxes(np.rot90(resized, turn), factor * np.array(transform))
            if box.confidence >= self.UPRIGHT_CONFIDENCE
        ]
        return [box for i, box in enumerate(boxes) if not any(map(box.is_near, boxes[:i]))]

    def misses_small_faces(self, image: np.ndarray) -> bool:
        return max(image.shape) > 640

    def detect_small_faces(
        self, image: np.ndarray, known: list[FaceBox], tile: Tile = WHOLE_FRAME
    ) -> list[FaceBox]:
        return self._detect_at_scale(image, 1280, known, tile)

    def detect_new_faces(
        self, image: np.ndarray, known: list[FaceBox], tile: Tile, is_fine: bool
    ) -> list[FaceBox]:
        faces = self._detect_at_scale(image, 320, known, tile)
        if is_fine and max(image.shape) > 320:
            faces += self._detect_at_scale(image, 640, known + faces, tile)
        return faces

    def _detect_at_scale(
        self, image: np.ndarray, max_size: int, known: list[FaceBox], tile: Tile
    ) -> list[FaceBox]:
        """Search `tile` at the scale at which the whole frame has `max_size` pixels."""
        pixels, (rows, columns) = image[tile], tile
        resized, factor = shrink_image(
            pixels, round(max_size * max(pixels.shape) / max(image.shape))
        )
        detections = self._detect_boxes(
            resized, np.array([[factor, 0, columns.start], [0, factor, rows.start]])
        )
        faces = [face for face in detections if not any(map(face.is_near, known))]
        # Detecting again in the region gives the same geometry as in later frames.
        return [self._refine_box(image, face) for face in faces]

    def _refine_box(self, image: np.ndarray, box: FaceBox) -> FaceBox:
        """Detect again in the box's region, and in its quarter turns if the confidence is low."""
        refined = next(filter(box.is_near, self.detect_near(image, box)), box)
        if refined.confidence >= self.UPRIGHT_CONFIDENCE:
            return refined
        # YuNet reports a sideways or inverted face as an upright one of low confidence.
        turned = [
            face
            for roll in (-math.pi / 2, math.pi / 2, math.pi)
            for face in self.detect_near(image, box._replace(roll=roll))
            if box.is_near(face) and face.confidence > refined.confidence + self.TURNED_MARGIN
        ]
        best = max(turned, key=lambda face: face.confidence, default=refined)
        return best if best.confidence >= self.UPRIGHT_CONFIDENCE else refined

    def detect_near(self, image: np.ndarray, region: FaceBox) -> list[FaceBox]:
        to_frame = region.compute_transform(self.REGION_SIZE, self.REGION_SCALE)
        return self._detect_boxes(
            warp_image(image, to_frame, self.REGION_SIZE, cv2.BORDER_CONSTANT), to_frame
        )

    def _detect_boxes(self, image: np.ndarray, to_frame: np.ndarray) -> list[FaceBox]:
        return [
            self._convert_detection(row, to_frame)
            for row in yunet.detect_faces(self._session, image)
        ]

    @staticmethod
    def _convert_detection(row: np.ndarray, to_frame: np.ndarray) -> FaceBox:
        """Position the box by the eyes: the mouth's landmarks move with the AUs themselves."""
        keypoints = (row[4:14].reshape(5, 2) @ to_frame[:, :2].T + to_frame[:, 2]).ravel().tolist()
        x1, y1, x2, y2 = keypoints[:4]
        box_size = 1.25 * math.sqrt(abs(row[2] * row[3])) * math.hypot(*to_frame[:, 0])
        x, y, roll = (x1 + x2) / 2, (y1 + y2) / 2, math.atan2(y2 - y1, x2 - x1)
        offset = 0.15 * box_size
        x, y = x - offset * math.sin(roll), y + offset * math.cos(roll)
        return FaceBox(x, y, box_size, roll, float(row[14]), tuple(keypoints))


class ViolaJones(Detector):
    """OpenCV's frontal cascade: needs no download, and finds upright faces only."""

    def __init__(self) -> None:
        cascade_path = Path(cv2.data.haarcascades) / "haarcascade_frontalface_alt2.xml"
        self._cascade = cv2.CascadeClassifier(str(cascade_path))

    def detect_faces(self, image: np.ndarray) -> list[FaceBox]:
        resized, factor = shrink_image(image, 640)
        return self._detect_boxes(resized, np.eye(2, 3) * factor, min_size=30)

    def detect_near(self, image: np.ndarray, region: FaceBox) -> list[FaceBox]:
        to_frame = region.compute_transform(96, 1.5)
        return self._detect_boxes(
            warp_image(image, to_frame, 96, cv2.BORDER_CONSTANT), to_frame, min_size=44
        )

    def _detect_boxes(
        self, image: np.ndarray, to_frame: np.ndarray, min_size: int
    ) -> list[FaceBox]:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        faces = []
        for left, top, box_size, _ in self._cascade.detectMultiScale(grey, minSize=(min_size,) * 2):
            x, y = to_frame @ (left + box_size / 2, top + 0.55 * box_size, 1)
            faces.append(FaceBox(x, y, 1.1 * box_size * to_frame[0, 0]))
        return faces


DETECTORS: dict[str, type[Detector]] = {
    "foreground": Foreground,
    "yunet": YuNet,
    "viola_jones": ViolaJones,
}


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.create_detector = cache(lambda method: DETECTORS[method]())


_thread_state = _ThreadState()


def get_detector(method: str) -> Detector:
    """This thread's detector for `method`."""
    return _thread_state.create_detector(method)
