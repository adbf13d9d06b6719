"""Colour: from any pixel format, matrix and dynamic range to 8-bit SDR BGR."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.decode_report import DecodeReport

type FilterSpec = tuple[str, str]
"""An FFmpeg filter's name and arguments."""

WHITE_NITS = 203
"""HDR's reference white (ITU-R BT.2408), which corresponds to SDR's white."""
PEAK_NITS = 1000
KNEE = 0.7
"""Light is kept linear up to this share of reference white, and compressed above it."""

# Expressions of `lutrgb` from a 16-bit code to nits (ITU-R BT.2100).
_TO_NITS = {
    ColorTrc.SMPTE2084: (
        "st(0,pow(val/maxval,1/78.84375));"
        "10000*pow(max(ld(0)-0.8359375,0)/(18.8515625-18.6875*ld(0)),1/0.1593017578125)"
    ),
    ColorTrc.ARIB_STD_B67: (
        "st(0,val/maxval);1000*pow(if(lte(ld(0),0.5),ld(0)*ld(0)/3,"
        "(exp((ld(0)-0.55991073)/0.17883277)+0.28466892)/12),1.2)"
    ),
}
# Linear RGB to BT.709's, as arguments of `colorchannelmixer`.
_FROM_BT2020 = "1.6605:-0.5876:-0.0728:0:-0.1246:1.1329:-0.0083:0:-0.0182:-0.1006:1.1187:0"
_FROM_PRIMARIES = {
    ColorPrimaries.BT709: "1:0:0:0:0:1:0:0:0:0:1:0",
    ColorPrimaries.SMPTE432: "1.2249:-0.2249:0:0:-0.0421:1.0421:0:0:-0.0196:-0.0786:1.0983:0",
}


class FilterChain:
    """FFmpeg filters that turn each frame like `template` into one `bgr24` frame."""

    def __init__(self, template: av.VideoFrame, filters: Sequence[FilterSpec]) -> None:
        self._graph = graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(template, time_base=template.time_base or Fraction(1, 1000))
        nodes = [graph.add(*spec) for spec in (*filters, ("format", "bgr24"))]
        graph.link_nodes(source, *nodes, graph.add("buffersink")).configure()

    def apply_filters(self, frame: av.VideoFrame) -> av.VideoFrame:
        self._graph.vpush(frame)
        return self._graph.vpull()


class ColourConverter:
    """Converts the frames of one file."""

    def __init__(self, path: Path, report: DecodeReport) -> None:
        self._path, self._report = path, report
        self._reformatter = VideoReformatter()
        self._tone_mappers: dict[tuple[int, ...], FilterChain] = {}
        self._max_sample = 0.0

    def convert_frame(self, frame: av.VideoFrame) -> av.VideoFrame:
        """The frame as `bgr24`."""
        if frame.color_trc in _TO_NITS:
            return self._map_tones(frame)
        if frame.format.name.startswith(("gray16", "rgb48", "bgr48", "gbrp16")):
            samples = self._reformat_frame(frame, "bgr48le").to_ndarray()
            # The maximum so far, so that a dark frame is not scaled unlike its neighbours.
            self._max_sample = max(self._max_sample, float(samples.max()))
            image = scale_to_8_bits(samples, self._max_sample, self._report)
            return av.VideoFrame.from_ndarray(image, "bgr24")
        return self._reformat_frame(frame, "bgr24")

    def _reformat_frame(self, frame: av.VideoFrame, pixel_format: str) -> av.VideoFrame:
        try:
            return self._reformatter.reformat(frame, format=pixel_format, threads=1)
        except av.FFmpegError:
            raise MediaError(
                f"{self._path}: FFmpeg cannot convert its colours to RGB (pixel format "
                f"{frame.format.name}, colour matrix {frame.colorspace}; 8 is YCgCo). Convert it: "
                "`ffmpeg -i INPUT -vf colorspace=all=bt709:iprimaries=bt709:itrc=bt709 "
                "OUTPUT.mp4`. If that gives false colours, the file's tag is wrong: use "
                "`-vf setparams=colorspace=bt709` instead."
            ) from None

    def _map_tones(self, frame: av.VideoFrame) -> av.VideoFrame:
        key = frame.color_trc, frame.color_primaries, frame.width, frame.height
        rgb = self._reformat_frame(frame, "rgb48le")
        if key not in self._tone_mappers:
            filters = _build_tone_filters(ColorTrc(frame.color_trc), frame.color_primaries)
            self._tone_mappers = {key: FilterChain(rgb, filters)}
            self._report.add_notice("The picture is HDR, and was converted to SDR.")
        return self._tone_mappers[key].apply_filters(rgb)


def _build_tone_filters(transfer: ColorTrc, primaries: int) -> list[FilterSpec]:
    """Look-up tables, since the `scale` filter's own tone mapping takes seconds to set up."""
    to_linear = f"maxval*min(({_TO_NITS[transfer]})/{PEAK_NITS},1)"
    to_sdr = (
        f"st(0,val/maxval*{PEAK_NITS / WHITE_NITS});maxval*pow(if(lt(ld(0),{KNEE}),ld(0),"
        f"{KNEE}+{1 - KNEE}*tanh((ld(0)-{KNEE})/{1 - KNEE})),1/2.4)"
    )
    gamut = next((mix for key, mix in _FROM_PRIMARIES.items() if key == primaries), _FROM_BT2020)
    return [
        ("lutrgb", ":".join(f"{channel}='{to_linear}'" for channel in "rgb")),
        ("colorchannelmixer", gamut),
        ("lutrgb", ":".join(f"{channel}='{to_sdr}'" for channel in "rgb")),
    ]


def scale_to_8_bits(samples: np.ndarray, max_sample: float, report: DecodeReport) -> np.ndarray:
    """uint8 of the same shape. Cameras store 10, 12 or 14 bits unscaled in 16-bit samples."""
    if samples.dtype.kind == "f" and max_sample < 2:
        white = 1.0
    else:
        bit_count = max(8, (int(max_sample).bit_length() + 1) // 2 * 2)
        white = 2.0**bit_count - 1
        if bit_count < 8 * samples.itemsize:
            report.add_notice(f"The samples use only {bit_count} bits, and were scaled to match.")
    return cv2.convertScaleAbs(samples.clip(0, None), alpha=255 / white)
