"""From a decoded frame to the picture that a player shows: cropped, unsqueezed and upright."""

import math
import struct
from pathlib import Path

import av
import numpy as np
from av.video.stream import VideoStream

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.colour import ColourConverter, FilterChain, FilterSpec
from fera_pipeline.vision.container import MAX_PIXELS
from fera_pipeline.vision.decode_report import DecodeReport


class FrameRenderer:
    """Renders the frames of one track, all at the size of the first."""

    def __init__(self, path: Path, stream: VideoStream, report: DecodeReport) -> None:
        self._path, self._stream, self._report = path, stream, report
        self._colour = ColourConverter(path, report)
        self._first_coded_aspect = stream.cctx.sample_aspect_ratio
        self._matrix = (1, 0, 0, 1)
        self._output_size: tuple[int, int] | None = None
        self._geometry: tuple[int, int, int] | None = None
        self._chain: FilterChain | None = None

    def render_frame(self, frame: av.VideoFrame) -> np.ndarray:
        """(height, width, 3) uint8 BGR."""
        bgr = self._colour.convert_frame(frame)
        if (geometry := (frame.width, frame.height, frame.rotation)) != self._geometry:
            filters = self._build_filters(frame)
            self._geometry, self._chain = geometry, FilterChain(bgr, filters) if filters else None
        if self._chain is None:
            return bgr.to_ndarray()
        return np.ascontiguousarray(self._chain.apply_filters(bgr).to_ndarray())

    def _build_filters(self, frame: av.VideoFrame) -> list[FilterSpec]:
        filters: list[FilterSpec] = []
        width, height = frame.width, frame.height
        if cropping := self._stream.cctx.coded_side_data.get("frame_cropping"):
            top, bottom, left, right = struct.unpack("<4I", cropping[:16])
            if left + right < width and top + bottom < height:
                width, height = width - left - right, height - top - bottom
                filters.append(("crop", f"{width}:{height}:{left}:{top}"))
        if (square_width := max(round(width * self._get_pixel_aspect()), 1)) != width:
            width = square_width
            filters.append(("scale", f"{width}:{height}:flags=bicubic+full_chroma_inp"))
        if width * height > MAX_PIXELS:
            raise MediaError(f"{self._path}: frames exceed 8192 x 8192. Scale it down.")
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
            a, b, _, c, d, *_ = struct.unpack("=9i", bytes(matrix))
            self._matrix = a, b, c, d
        filters += (orientation := _build_orientation_filters(*self._matrix))
        if any(name == "transpose" for name, _ in orientation):
            width, height = height, width
        self._output_size = self._output_size or (width, height)
        if (width, height) != self._output_size:
            size = "{}:{}".format(*self._output_size)
            filters.append(("scale", f"{size}:force_original_aspect_ratio=decrease"))
            filters.append(("pad", f"{size}:-1:-1"))
            self._report.add_notice(
                "The frame size changes. All frames are fitted to the first, {} x {}.".format(
                    *self._output_size
                )
            )
        return filters

    def _get_pixel_aspect(self) -> float:
        """The container's overrides the codec's, unless that has changed since the start."""
        coded_aspect = self._stream.cctx.sample_aspect_ratio
        if self._output_size and coded_aspect != self._first_coded_aspect:
            return float(coded_aspect or 1)
        return float(self._stream.sample_aspect_ratio or coded_aspect or 1)


def _build_orientation_filters(a: int, b: int, c: int, d: int) -> list[FilterSpec]:
    """For a display matrix, which shows the pixel (x, y) at (a x + c y, b x + d y)."""
    angle = math.atan2(b, a)
    if 1 < math.degrees(angle) % 90 < 89:
        return [("rotate", str(angle))]
    is_transposed = abs(b) > abs(a)
    x_sign, y_sign = (c, b) if is_transposed else (a, d)
    steps = {
        ("transpose", "cclock_flip"): is_transposed,
        ("hflip", ""): x_sign < 0,
        ("vflip", ""): y_sign < 0,
    }
    return [spec for spec, is_needed in steps.items() if is_needed]
