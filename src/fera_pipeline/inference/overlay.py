"""A copy of a video with its results drawn in."""

from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.inference.drawing import draw_face
from fera_pipeline.inference.encoding import encode_video
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.media import Video


def write_overlay(
    video: Video,
    rows: pd.DataFrame,
    labels: list[str],
    path: Path,
    tracker: FaceCropper | None = None,
) -> None:
    """A frame without a row shows the last frame's that has one.

    Args:
        tracker: a new one with the mesh, for the landmarks, which the rows seldom hold.
    """
    frame_numbers = rows["frame"].to_numpy()
    faces = rows[rows["success"] > 0].astype({"face_id": int})
    face_numbers = faces["frame"].to_numpy()

    def draw_frame(number: int, time: float, image: np.ndarray) -> None:
        tracked = tracker.track_faces(image, time) if tracker else []
        scored_number = frame_numbers[max(frame_numbers.searchsorted(number, "right") - 1, 0)]
        start, stop = face_numbers.searchsorted([scored_number, scored_number + 1])
        for values in faces[start:stop].to_numpy(object, na_value=None):
            row = dict(zip(faces, values, strict=True))
            centre = np.array([row["x"], row["y"]]) + row["width"] / 2
            meshes = (f.mesh for f in tracked if np.hypot(*centre - f.face[:2]) < row["width"] / 3)
            draw_face(image, row, labels, mesh=next(meshes, None))

    encode_video(video, path, draw_frame)
