"""MediaPipe's face mesh on LiteRT: 478 landmarks, irises included, from a region of a frame."""

import math
import os
import threading
import zipfile
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from fera_pipeline.core.pretrained import fetch_mesh_weights
from fera_pipeline.vision.geometry import FaceBox, crop_box

MESH_VERSION = "mediapipe-192-1"
"""Increment it when the mesh, or a measure derived from it, changes for equal frames."""
POINT_COUNT = 478
# fmt: off
LANDMARKS_68 = np.array([
    162, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 389,
    71, 63, 105, 66, 107, 336, 296, 334, 293, 301, 168, 197, 5, 4, 75, 97, 2, 326, 305,
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181, 78, 82, 13, 312, 308, 317, 14, 87,
])
# fmt: on
"""The mesh index of each landmark in the iBUG order."""
OUTER_EYE_CORNERS = [33, 263]  # of the person's right eye, then left
INPUT_SIZE = 192
MIN_PRESENCE_LOGIT = 0.0
REGION_PER_BOX_SIDE = 1.2
REGION_PER_MESH_SIDE = 1.5
_thread_state = threading.local()


class MeshModel(NamedTuple):
    """The TFLite graph, and the (468, 3) canonical face in millimetres, in the mesh's axes."""

    graph: bytes
    canonical_points: np.ndarray


@cache
def load_mesh_model() -> MeshModel:
    """Raises `InputError`, with the remedy, if the file is neither local nor downloadable."""
    with zipfile.ZipFile(fetch_mesh_weights()) as archive:
        graph = archive.read("face_landmarks_detector.tflite")
        metadata = archive.read("geometry_pipeline_metadata_landmarks.binarypb")
    # A protobuf whose layout the file's hash fixes: tagged floats x, y, z, u, v for each vertex.
    vertices = np.frombuffer(metadata, "u1,<f4", 468 * 5, offset=8)["f1"].reshape(-1, 5)
    # LiteRT's first interpreter in a process logs a line to stderr, and has no setting against it.
    with open(os.devnull, "w") as null_file, os.fdopen(os.dup(2)) as saved_stderr:  # noqa: PTH123
        os.dup2(null_file.fileno(), 2)
        try:
            _thread_state.network = _MeshNetwork(graph)
        finally:
            os.dup2(saved_stderr.fileno(), 2)
    return MeshModel(graph, vertices[:, :3] * [10.0, -10.0, -10.0])


class _MeshNetwork:
    def __init__(self, graph: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self._interpreter = Interpreter(model_content=graph, num_threads=1)
        self._interpreter.allocate_tensors()
        self._input = self._interpreter.get_input_details()[0]["index"]
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]

    def predict_points(self, crop: np.ndarray) -> tuple[np.ndarray, float]:
        """(478, 3) points in the pixels of the uint8 BGR `crop`, and the logit of presence."""
        rgb = cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)
        np.multiply(rgb, np.float32(1 / 255), out=self._interpreter.tensor(self._input)()[0])
        self._interpreter.invoke()
        points, logit = map(self._interpreter.get_tensor, self._outputs)
        return points.reshape(POINT_COUNT, 3), logit.item()


def _fit_mesh(image: np.ndarray, region: FaceBox) -> np.ndarray | None:
    graph = load_mesh_model().graph
    if not hasattr(_thread_state, "network"):  # an interpreter is not thread-safe
        _thread_state.network = _MeshNetwork(graph)
    points, logit = _thread_state.network.predict_points(crop_box(image, region, INPUT_SIZE))
    if logit < MIN_PRESENCE_LOGIT:
        return None
    to_frame = region.compute_transform(INPUT_SIZE)
    # The network's origin is the corner of the first pixel, and ours is its centre.
    points[:, :2] = (points[:, :2] - 0.5) @ to_frame[:, :2].T + to_frame[:, 2]
    points[:, 2] *= region.size / INPUT_SIZE
    return points


def compute_mesh_region(points: np.ndarray) -> FaceBox:
    """The network's input region for a mesh: its levelled bounding square, enlarged."""
    (x1, y1), (x2, y2) = points[OUTER_EYE_CORNERS, :2].tolist()
    roll = math.atan2(y2 - y1, x2 - x1)
    rotation = np.array([[math.cos(roll), math.sin(roll)], [-math.sin(roll), math.cos(roll)]])
    levelled = rotation @ points[:, :2].T
    lower, upper = levelled.min(axis=1), levelled.max(axis=1)
    x, y = ((lower + upper) / 2 @ rotation).tolist()
    return FaceBox(x, y, REGION_PER_MESH_SIDE * float((upper - lower).max()), roll)


def track_mesh(image: np.ndarray, previous_points: np.ndarray) -> np.ndarray | None:
    """As `find_mesh`, in the region of the previous frame's mesh."""
    return _fit_mesh(image, compute_mesh_region(previous_points))


def find_mesh(image: np.ndarray, box: FaceBox) -> np.ndarray | None:
    """The mesh of the face in a detector's `box`, in a (height, width, 3) uint8 BGR `image`.

    Returns:
        (478, 3) float32 in frame pixels: x right, y down, z away from the camera. None where the
        network sees no face, as in a profile.
    """
    estimate = _fit_mesh(image, box._replace(size=REGION_PER_BOX_SIDE * box.size))
    return None if estimate is None else track_mesh(image, estimate)


def measure_lip_gap(points: np.ndarray) -> np.ndarray:
    """The inner lips' distance over the outer eye corners', from (..., 478, 3) mesh points."""

    def measure_distance(first: int, second: int) -> np.ndarray:
        offsets = points.take(first, axis=-2) - points.take(second, axis=-2)
        return np.linalg.norm(offsets, axis=-1)

    return measure_distance(13, 14) / measure_distance(*OUTER_EYE_CORNERS)
