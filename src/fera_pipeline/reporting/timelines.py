"""Curves over time as SVG. Matplotlib would take seconds for a panel of every label."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import replace_control_characters
from fera_pipeline.core.intervals import compute_frame_ends
from fera_pipeline.reporting.report import COLOURS

# In pixels.
WIDTH, LEFT, RIGHT, TOP, PANEL_HEIGHT, GAP = 960, 130, 14, 24, 42, 14
CHARACTER_WIDTH, LINE_HEIGHT = 7, 16
MAX_BIN_COUNT = 800
GREY = "#98a2b0"


class Curve(NamedTuple):
    """Seconds, values from 0 to 1 or NaN, and the half-width of a band around each value."""

    times: np.ndarray
    values: np.ndarray
    errors: np.ndarray | None = None


class _Axis(NamedTuple):
    start: float
    scale: float

    def compute_x[Time: (float, np.ndarray)](self, time: Time) -> Time:
        return LEFT + (time - self.start) * self.scale


def draw_timelines(
    panels: Mapping[str, Mapping[str, Curve]],
    start: float,
    stop: float,
    scenes: Sequence[tuple[str, float, float]] = (),
) -> bytes:
    """Return an SVG with a panel for each title, and a line for each of its named curves."""
    axis = _Axis(start, (WIDTH - LEFT - RIGHT) / max(stop - start, 1e-6))
    bottom = TOP + len(panels) * (PANEL_HEIGHT + GAP) - GAP
    names = dict.fromkeys(name for curves in panels.values() for name in curves)
    colours = {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(names)}
    parts: list[str] = []
    for row, (title, curves) in enumerate(panels.items()):
        base = TOP + row * (PANEL_HEIGHT + GAP) + PANEL_HEIGHT
        parts += _draw_panel(title, base)
        for name, curve in curves.items():
            parts += _draw_curve(curve, colours[name], axis, base)
    for name, first, last in scenes:
        edges = "".join(
            f"M{axis.compute_x(time):.1f} {TOP - 14}V{bottom}" for time in (first, last)
        )
        parts.append(f'<path d="{edges}" stroke="{GREY}" stroke-width="0.6"/>')
        truncated = name[: int((last - first) * axis.scale / CHARACTER_WIDTH)]
        parts.append(_draw_text(truncated, axis.compute_x(first) + 3, TOP - 6))
    steps = (base * 10.0**power for power in range(-2, 7) for base in (1, 2, 5))
    step = next(step for step in steps if step * axis.scale >= 70)
    for time in np.arange(np.ceil(start / step), stop / step) * step:
        parts.append(
            _draw_text(f"{time:g} s", axis.compute_x(time), bottom + 16, 'text-anchor="middle"')
        )
    height = bottom + 28
    for name in filter(None, names):
        for line in textwrap.wrap(name, 100):
            height += LINE_HEIGHT
            style = f'fill="{colours[name]}" font-weight="bold"'
            parts.append(_draw_text(line, LEFT, height - 6, style))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" '
        'stroke-width="1.5" stroke-linecap="round" stroke-linejoin="round">'
        f"<style>path{{fill:none}}</style>{''.join(parts)}</svg>"
    ).encode()


def _draw_text(text: str, x: float, y: float, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(replace_control_characters(text))}</text>'


def _draw_panel(title: str, base: int) -> Iterator[str]:
    width = WIDTH - LEFT - RIGHT
    area = f'x="{LEFT}" y="{base - PANEL_HEIGHT}" width="{width}" height="{PANEL_HEIGHT}"'
    yield f'<rect {area} fill="#f1f3f6"/>'
    lines = textwrap.wrap(title, 15, max_lines=3, placeholder="…")
    for index, line in enumerate(lines):
        y = base - PANEL_HEIGHT // 2 + 4 + (index - (len(lines) - 1) / 2) * 13
        yield _draw_text(line, LEFT - 22, y, 'text-anchor="end"')
    for level in (0, 0.5, 1):
        style = 'text-anchor="end" font-size="9" fill="#55606e"'
        yield _draw_text(f"{level:g}", LEFT - 3, base - PANEL_HEIGHT * level + 3, style)


def _draw_curve(curve: Curve, colour: str, axis: _Axis, base: int) -> Iterator[str]:
    def format_points(indices: np.ndarray, values: np.ndarray) -> str:
        xs, ys = (
            axis.compute_x(curve.times[indices]),
            base - PANEL_HEIGHT * values[indices].clip(0, 1),
        )
        return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs.tolist(), ys.tolist(), strict=True))

    if curve.errors is not None:
        lower, upper = curve.values - curve.errors, curve.values + curve.errors
        for indices in split_curve(curve._replace(values=upper)):
            points = f"{format_points(indices, upper)} {format_points(indices[::-1], lower)}"
            yield f'<polygon points="{points}" fill="{colour}" opacity="0.2"/>'
    path = "".join(f"M{format_points(indices, curve.values)}h0" for indices in split_curve(curve))
    yield f'<path d="{path}" stroke="{colour}"/>'


def split_curve(curve: Curve) -> list[np.ndarray]:
    """Return the indices of the points to draw, for each run without a NaN or a gap in time.

    A long curve keeps only each bin's lowest and highest point, so the page stays small and every
    peak keeps its height.
    """
    times, values = curve.times, curve.values
    is_missing, bin_size = np.isnan(values), -(-len(values) // MAX_BIN_COUNT)
    is_after_gap = np.append(False, compute_frame_ends(times)[:-1] < times[1:])
    indices, is_break = np.flatnonzero(~is_missing), is_missing | is_after_gap
    if bin_size > 2 and len(indices):
        order = indices[np.lexsort((values[indices], indices // bin_size))]
        is_first = np.diff(order // bin_size, prepend=-1) > 0
        indices = np.unique(order[is_first | np.roll(is_first, -1)])
    cuts = np.flatnonzero(np.diff(is_break.cumsum()[indices])) + 1
    return [indices[a:b] for a, b in pairwise([0, *cuts, len(indices)]) if b > a]
