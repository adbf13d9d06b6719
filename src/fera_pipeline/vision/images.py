"""Reading a still image as a viewer shows it. The format is told by content, not by suffix."""

from pathlib import Path

import cv2
import numpy as np

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.colour import scale_to_8_bits
from fera_pipeline.vision.decode_report import DecodeReport
from fera_pipeline.vision.heif import count_heif_frames, read_heif

_READ_FLAGS = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH


def read_image(path: Path, report: DecodeReport | None = None) -> np.ndarray | None:
    """(height, width, 3) uint8 BGR, upright by its tags, or None if it is unreadable.

    Raises:
        MediaError: if it is too large, or is an animation or a stack of pages.
    """
    report = report or DecodeReport()
    data = path.read_bytes()  # unlike cv2.imread, takes accented paths on Windows
    if data[4:8] == b"ftyp":
        if count_heif_frames(path) > 1:
            raise _build_sequence_error(path)
        return read_heif(path, data, report)
    buffer = np.frombuffer(data, np.uint8)
    try:
        image = cv2.imdecode(buffer, _READ_FLAGS) if data else None
        if image is not None and _may_have_pages(data):
            _, pages = cv2.imdecodemulti(buffer, _READ_FLAGS, range=(0, 3))
            # One much smaller page after the first is its thumbnail.
            if len(pages) > 2 or (len(pages) == 2 and 4 * pages[1].size > pages[0].size):
                raise _build_sequence_error(path)
    except cv2.error:  # the package's __init__ sets the limit
        raise MediaError(f"{path}: the image exceeds 16384 x 16384. Scale it down.") from None
    if image is None or image.dtype == np.uint8:
        return image
    image = np.nan_to_num(image, posinf=0)
    return scale_to_8_bits(image, float(image.max()), report)


def _may_have_pages(data: bytes) -> bool:
    """Whether it is a TIFF, a GIF, or an animated WebP or PNG."""
    if data.startswith(b"\x89PNG"):
        return b"acTL" in data[: data.find(b"IDAT")]
    if data[8:16] == b"WEBPVP8X":
        return bool(data[20] & 2)
    return data.startswith((b"II", b"MM", b"GIF"))


def _build_sequence_error(path: Path) -> MediaError:
    return MediaError(
        f"{path}: the image holds several pages or frames, and only one would be scored. Save "
        "them as a video or as separate images, as with ImageMagick: "
        "`magick INPUT -coalesce page%04d.png`."
    )
