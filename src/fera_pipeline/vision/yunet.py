"""YuNet's network on ONNX Runtime, which runs it twice as fast as OpenCV does."""

from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fera_pipeline.core.onnx_sessions import create_session

STRIDES = (8, 16, 32)
MIN_CONFIDENCE = 0.6
MAX_OVERLAP = 0.3  # intersection over union, for non-maximum suppression
_OUTPUTS = [f"{head}_{stride}" for head in ("cls", "obj", "bbox", "kps") for stride in STRIDES]


@cache
def load_session(weights: Path) -> Any:
    """A thread-safe session for any image size. The published graph takes only 640 x 640."""
    import onnx

    model = onnx.load(weights)
    for axis, name in zip(model.graph.input[0].type.tensor_type.shape.dim[2:], "hw", strict=True):
        axis.dim_param = name
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[1].dim_param = output.name
    model.graph.ClearField("value_info")
    return create_session(weights, model.SerializeToString())


@lru_cache(maxsize=16)
def _build_anchors(height: int, width: int) -> np.ndarray:
    """(outputs, 3) the column, row and stride of each output's grid cell."""
    grids = (np.mgrid[: height // step, : width // step, step : step + 1] for step in STRIDES)
    return np.concatenate([grid.reshape(3, -1).T[:, [1, 0, 2]] for grid in grids]).astype("f4")


def detect_faces(session: Any, image: np.ndarray) -> np.ndarray:
    """(faces, 15) left, top, width, height, `Face.keypoints` and confidence, descending."""
    bottom, right = (-length % STRIDES[-1] for length in image.shape[:2])
    padded = cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
    outputs = session.run(_OUTPUTS, {"input": cv2.dnn.blobFromImage(padded)})
    classes, objectness, boxes, points = (np.hstack(outputs[i : i + 3])[0] for i in range(0, 12, 3))
    confidence = np.sqrt(classes * objectness)
    selected = np.flatnonzero(confidence >= MIN_CONFIDENCE)
    anchors, boxes = _build_anchors(*padded.shape[:2])[selected], boxes[selected]
    centres, sizes = anchors[:, :2], np.exp(boxes[:, 2:])
    columns = [centres + boxes[:, :2] - sizes / 2, sizes, np.tile(centres, 5) + points[selected]]
    coordinates = np.hstack(columns) * anchors[:, 2:]
    rows = np.hstack([coordinates, confidence[selected]])
    kept = cv2.dnn.NMSBoxes(rows[:, :4].astype(int), rows[:, -1], MIN_CONFIDENCE, MAX_OVERLAP)
    return rows[list(kept)]
