"""Which files are media, and the decoder's version. Importing this loads no decoder."""

import re
from pathlib import Path
from typing import Literal

DECODER_VERSION = 2
"""Part of the key of all that is stored from decoded pixels or times. Increment it on a change."""

VIDEO_SUFFIX_PATTERN = (
    r"\.(?:mp4|avi|mov|mkv|flv|mpg|mpeg|webm|wmv|m4v|mts|m2ts|m2t|ts|mod|tod|vob|m2v|dv|3gp|3g2"
    r"|ogv|mxf|asf|f4v|qt|y4m|gif|h264|264|h265|265|hevc|mjpeg|mjpg)"
)
IMAGE_SUFFIX_PATTERN = (
    r"\.(?:jpg|jpeg|jpe|jfif|png|bmp|tif|tiff|webp|heic|heif|hif|avif|jp2|pgm|ppm|pnm)"
)

_DOCUMENT = r"\.(?:csv|tsv|txt|json|xml|html|eaf|xlsx|parquet|pdf|npy|wav|mp3)"
_HEIF_BRANDS = ("heic", "heix", "mif1", "avif")
# FFmpeg also renders text files and follows playlists, so only these demuxers identify media.
_IMAGE_DEMUXERS = "jpeg_pipe,png_pipe,bmp_pipe,tiff_pipe,webp_pipe,j2k_pipe,pgm_pipe,ppm_pipe"
_VIDEO_DEMUXERS = (
    "mov,avi,matroska,flv,mpeg,mpegts,asf,ogg,mxf,dv,rm,nut,ivf,wtv,dhav,cine,ser,yuv4mpegpipe,"
    "gif,h264,hevc,mpegvideo,m4v"
)


def detect_media_kind(path: Path) -> Literal["video", "image"] | None:
    """By the suffix or, if that is not a known one, by the content."""
    if re.fullmatch(IMAGE_SUFFIX_PATTERN, path.suffix.lower()):
        return "image"
    if re.fullmatch(VIDEO_SUFFIX_PATTERN, path.suffix.lower()):
        return "video"
    # Probing takes milliseconds a file, and would block on a named pipe.
    if re.fullmatch(_DOCUMENT, path.suffix.lower()) or not path.is_file():
        return None
    import av

    options = {
        "protocol_whitelist": "file",
        "format_whitelist": f"{_IMAGE_DEMUXERS},{_VIDEO_DEMUXERS}",
    }
    try:
        with av.open(str(path.absolute()), container_options=options) as container:
            cover = av.stream.Disposition.attached_pic
            if all(stream.disposition & cover for stream in container.streams.video):
                return None
            is_heif = container.metadata.get("major_brand") in _HEIF_BRANDS
            return "image" if is_heif or container.format.name.endswith("_pipe") else "video"
    except av.FFmpegError:
        return None
