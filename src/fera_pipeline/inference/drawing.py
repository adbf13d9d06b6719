"""Boxes, scores, landmarks, head axes and gaze on a frame, for the overlay and the live window."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from fera_pipeline.vision.gaze import IRIS_CENTRES, compute_gaze_vectors
from fera_pipeline.vision.mesh import LANDMARKS_68
from fera_pipeline.vision.pose import compute_rotations

MAX_BAR_COUNT = 12
# BGR: those of Okabe and Ito's colours that are light enough to show on video.
COLOURS = [(233, 180, 86), (0, 159, 230), (115, 158, 0), (167, 121, 204), (66, 228, 240)]
AXIS_COLOURS = [(60, 60, 255), (60, 220, 60), (255, 120, 40)]  # the head's right, up and forward
GAZE_COLOUR = (0, 255, 255)
FONT = cv2.FONT_HERSHEY_SIMPLEX
NOSE_TIP = 4
SUBPIXEL_BITS = 4


def draw_face(
    image: np.ndarray,
    row: Mapping[str, Any],
    labels: Sequence[str],
    note: str = "",
    mesh: np.ndarray | None = None,
) -> None:
    """Draw one row on its BGR frame. A bar is coloured while its label is present.

    Args:
        row: None is a missing value.
        mesh: (478, 2 or more) in the pixels of `image`.
    """
    unit = max(min(image.shape[:2]) / 480, 0.6)
    line_height, bar_width = round(16 * unit), round(120 * unit)
    left, top, size = (round(row[name]) for name in ("x", "y", "width"))
    colour = COLOURS[row["face_id"] % len(COLOURS)]
    cv2.rectangle(image, (left, top), (left + size, top + size), colour, max(round(2 * unit), 1))
    _draw_geometry(image, row, mesh, max(round(1.5 * unit), 1))

    def draw_text(text: str, x: int, y: int, text_colour: tuple[int, int, int]) -> None:
        origin = x + 3, y - line_height // 4
        cv2.putText(image, text, origin, FONT, 0.42 * unit, text_colour, 1, cv2.LINE_AA)

    title_y = max(top, line_height)
    corner = left + max(size, bar_width), title_y
    cv2.rectangle(image, (left, title_y - line_height), corner, colour, cv2.FILLED)
    draw_text(f"{row['face_id']}  {row.get('quality_issue') or note}", left, title_y, (0, 0, 0))
    scored = [name for name in labels if row[name] is not None]
    highest = sorted(scored, key=lambda name: -row[name])[:MAX_BAR_COUNT]
    fits_right = left + size + 4 + bar_width <= image.shape[1]
    x = left + size + 4 if fits_right else max(left - 4 - bar_width, 0)
    y = max(min(title_y + 2, image.shape[0] - line_height * len(highest)), 0)
    for name in (name for name in labels if name in highest):
        image[y : y + line_height, x : x + bar_width] //= 3
        shade = tuple(0.7 * part for part in colour) if row[f"{name}_c"] else (110, 110, 110)
        corner = x + round(bar_width * row[name]), y + line_height - 2
        cv2.rectangle(image, (x, y + 1), corner, shade, cv2.FILLED)
        draw_text(f"{name} {row[name]:.2f}", x, y := y + line_height, (255, 255, 255))


def _draw_geometry(
    image: np.ndarray, row: Mapping[str, Any], mesh: np.ndarray | None, thickness: int
) -> None:
    def draw_line(start: np.ndarray, offset: np.ndarray, colour: tuple[int, int, int]) -> None:
        ends = (np.array([start, start + offset]) * 2**SUBPIXEL_BITS).astype(int).tolist()
        cv2.line(image, ends[0], ends[1], colour, thickness, cv2.LINE_AA, SUBPIXEL_BITS)

    size, origin = row["width"], np.array([row["x"], row["y"]]) + row["width"] / 2
    if mesh is not None:
        origin = mesh[NOSE_TIP, :2]
        for point in (mesh[LANDMARKS_68, :2] * 2**SUBPIXEL_BITS).astype(int).tolist():
            radius = thickness * 2 ** (SUBPIXEL_BITS - 1)
            cv2.circle(image, point, radius, (255,) * 3, cv2.FILLED, cv2.LINE_AA, SUBPIXEL_BITS)
        if row.get("gaze_yaw") is not None:
            (gaze,) = compute_gaze_vectors(np.array([[row["gaze_yaw"], row["gaze_pitch"]]]))
            for iris in mesh[IRIS_CENTRES, :2]:
                draw_line(iris, 0.5 * size * gaze[:2], GAZE_COLOUR)
    if row.get("yaw") is not None:
        (axes,) = compute_rotations(np.array([[row["yaw"], row["pitch"], row["roll"]]]))
        for axis, colour in zip((axes[:2] * (1, -1, -1)).T, AXIS_COLOURS, strict=True):
            draw_line(origin, 0.3 * size * axis, colour)
