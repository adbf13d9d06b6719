"""A drawn face on black whose features move with FERA17's ten AUs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

SIZE = 160
_SUBPIXEL_BITS = 4
Colour = tuple[float, ...]


@dataclass(frozen=True)
class Appearance:
    """What differs between subjects. Colours are BGR; lengths are pixels from the centre."""

    skin: np.ndarray
    hair: Colour
    half_width: float
    eye_spacing: float
    eye_height: float
    mouth_width: float
    freckles: np.ndarray

    @classmethod
    def sample_random(cls, rng: np.random.Generator) -> Appearance:
        return cls(
            skin=np.array([150, 180, 225]) * rng.uniform(0.6, 1.05) + rng.uniform(-10, 10, 3),
            hair=tuple(rng.uniform(30, 70, 3)),
            half_width=rng.uniform(44, 52),
            eye_spacing=rng.uniform(17, 22),
            eye_height=rng.uniform(-24, -19),
            mouth_width=rng.uniform(16, 20),
            freckles=rng.uniform((-32, -42), (32, 8), (14, 2)),
        )

    def scale_skin_colour(self, brightness: float) -> Colour:
        return tuple(self.skin * brightness)


class _Canvas:
    """Anti-aliased shapes at sub-pixel positions, measured from the middle of the image."""

    def __init__(self) -> None:
        self.image = np.zeros((SIZE, SIZE, 3), np.uint8)

    @staticmethod
    def _to_fixed_point(points: Sequence[Sequence[float]] | np.ndarray) -> list[np.ndarray]:
        return [np.round((np.array(points) + SIZE / 2) * 2**_SUBPIXEL_BITS).astype(np.int32)]

    def fill_polygon(self, points: np.ndarray, colour: Colour) -> None:
        cv2.fillPoly(self.image, self._to_fixed_point(points), colour, cv2.LINE_AA, _SUBPIXEL_BITS)

    def fill_ellipse(
        self, x: float, y: float, half_x: float, half_y: float, colour: Colour
    ) -> None:
        angles = np.linspace(0, 2 * np.pi, 32)
        self.fill_polygon(
            np.column_stack([x + half_x * np.cos(angles), y + half_y * np.sin(angles)]), colour
        )

    def draw_line(
        self, points: Sequence[Sequence[float]] | np.ndarray, colour: Colour, width: int
    ) -> None:
        fixed = self._to_fixed_point(points)
        cv2.polylines(self.image, fixed, False, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_face(appearance: Appearance, level: Mapping[int, float], jaw: float) -> np.ndarray:
    """(SIZE, SIZE, 3) uint8 BGR. `level` of each AU and the `jaw`'s drop run from 0 to 1."""
    canvas = _Canvas()
    canvas.fill_ellipse(0, 44, 26, 24, appearance.scale_skin_colour(0.55))
    canvas.fill_ellipse(0, -22, appearance.half_width + 4, 46, appearance.hair)
    canvas.fill_ellipse(0, -8, appearance.half_width, 48, appearance.scale_skin_colour(1))
    canvas.fill_ellipse(
        0, 22 + 14 * jaw, appearance.half_width - 14, 28, appearance.scale_skin_colour(1)
    )
    for x, y in appearance.freckles:
        canvas.fill_ellipse(x, y, 0.8, 0.8, appearance.scale_skin_colour(0.8))
    for direction in (-1, 1):
        _draw_eye_and_cheek(canvas, appearance, level, direction)
    canvas.draw_line([(0, -16), (-5, 1), (5, 1)], appearance.scale_skin_colour(0.7), 2)
    _draw_mouth(canvas, appearance, level, jaw)
    return canvas.image


def compute_landmarks(appearance: Appearance, level: Mapping[int, float], jaw: float) -> np.ndarray:
    """(68, 2) x and y in the pixels of `draw_face`, in the usual order."""

    def compute_arc(
        x: float, y: float, half_x: float, half_y: float, turns: np.ndarray
    ) -> np.ndarray:
        angles = 2 * np.pi * turns
        return np.column_stack([x - half_x * np.cos(angles), y - half_y * np.sin(angles)])

    eye_offsets, y = (-appearance.eye_spacing, appearance.eye_spacing), appearance.eye_height
    parts = [compute_arc(0, -8, appearance.half_width, -58 - 14 * jaw, np.linspace(0, 0.5, 17))]
    parts += [
        compute_arc(x, y - 11 + 5 * level[4], 10, 3, np.linspace(0, 0.5, 5)) for x in eye_offsets
    ]
    parts += [np.linspace((0, -16), (0, -2), 4), np.linspace((-5, 1), (5, 1), 5)]
    parts += [compute_arc(x, y, 9, 5.5 - 3.5 * level[7], np.arange(6) / 6) for x in eye_offsets]
    mouth = 0, 19 + 7 * jaw - 3 * level[12], appearance.mouth_width + 9 * level[12]
    parts += [compute_arc(*mouth, lip + 7 * jaw, np.arange(n) / n) for lip, n in ((4, 12), (1, 8))]
    return np.vstack(parts) + SIZE / 2


def _draw_eye_and_cheek(
    canvas: _Canvas, appearance: Appearance, level: Mapping[int, float], direction: int
) -> None:
    x, y = direction * appearance.eye_spacing, appearance.eye_height
    eye_opening = 5.5 - 3.5 * level[7]
    canvas.fill_ellipse(x, y, 9, eye_opening, (240, 240, 240))
    canvas.fill_ellipse(x, y, 3.5, min(3.5, eye_opening), appearance.hair)
    brow = y - 12 + 5 * level[4]
    inner = (x - direction * (9 + 4 * level[4]), brow - 8 * level[1])
    canvas.draw_line([inner, (x, brow - 2), (x + direction * 10, brow)], appearance.hair, 3)
    flushed = tuple(appearance.skin * (1 - level[6] * np.array([0.35, 0.35, 0])))
    canvas.fill_ellipse(x + direction * 6, y + 20 - 4 * level[6], 9, 6, flushed)
    canvas.draw_line(
        [(direction * 8, -2), (direction * 16, 7)],
        appearance.scale_skin_colour(1 - 0.5 * level[10]),
        2,
    )
    canvas.fill_ellipse(
        direction * (appearance.mouth_width + 13),
        17,
        2,
        4,
        appearance.scale_skin_colour(1 - 0.6 * level[14]),
    )


def _draw_mouth(
    canvas: _Canvas, appearance: Appearance, level: Mapping[int, float], jaw: float
) -> None:
    positions = np.linspace(-1, 1, 17)
    x = positions * (appearance.mouth_width + 9 * level[12] - 3 * level[23])
    line = 19 + positions**2 * (5 * level[15] - 11 * level[12])
    upper = np.column_stack([x, line - 3 * level[10] * (1 - positions**2)])
    lower = np.column_stack([x, line + 14 * jaw * np.sqrt(1 - positions**2)])
    outline = np.vstack([upper, lower[::-1]])
    canvas.fill_polygon(outline, (30, 25, 60))
    canvas.draw_line(outline, (70, 70, 190 - 70 * level[23]), 3 if level[23] < 0.5 else 2)
    chin = 33 + 14 * jaw
    canvas.draw_line(
        [(-11, chin + 2), (0, chin - 1), (11, chin + 2)], appearance.scale_skin_colour(0.65), 2
    )
    canvas.draw_line([(0, chin + 5), (0, chin + 11)], appearance.scale_skin_colour(0.75), 2)
