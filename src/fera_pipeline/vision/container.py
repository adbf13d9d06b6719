"""Opening a media file: which track a player shows, its frame rate, and whether it is truncated."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition
from av.video.stream import VideoStream

from fera_pipeline.core.errors import MediaError

MAX_PIXELS = 8192 * 8192
REPLACE_FILE = "Replace the file with a complete copy, or leave it out."
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_NON_TRACK_DISPOSITIONS = (
    Disposition.attached_pic | Disposition.timed_thumbnails | Disposition.dependent
)
"""Covers, chapter thumbnails and the tiles of a still."""


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    """FFmpeg's errors, also those inside the `with` block, become `MediaError`."""
    try:
        # A playlist named like a video must not make FFmpeg open a network address.
        options = {"protocol_whitelist": "file"}
        if path.is_file() and _read_riff_size(path) == path.stat().st_size:
            # Read a complete AVI by its index, or a damaged chunk header shifts all later frames.
            options["fflags"] = "+sortdts"
        with av.open(str(path.absolute()), container_options=options) as container:
            yield container
    except (av.FFmpegError, OSError) as error:
        raise MediaError(f"{path}: cannot be decoded ({error.strerror}). {REPLACE_FILE}") from None


def get_format_name(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def is_raw_stream(container: InputContainer) -> bool:
    """Whether the file is bare coded frames, without timestamps."""
    has_no_timestamps = bool(container.format.flags & Flags.no_timestamps.value)
    return has_no_timestamps or get_format_name(container) == "jpeg_pipe"


def is_transport_stream(container: InputContainer) -> bool:
    """Whether the format, like MPEG's TS and PS, may start and end anywhere and reset its clock."""
    return bool(container.format.flags & Flags.ts_discont.value)


def list_video_tracks(container: InputContainer) -> list[VideoStream]:
    return [
        stream
        for stream in container.streams.video
        if not stream.disposition & _NON_TRACK_DISPOSITIONS
    ]


def select_video_track(container: InputContainer, path: Path) -> VideoStream:
    """The default track, or else the largest, as in FFmpeg; but never a thumbnail track."""
    tracks = list_video_tracks(container)
    if not tracks:
        raise MediaError(f"{path}: the file holds no video. {REPLACE_FILE}")
    longest = max(map(get_track_seconds, tracks))

    def rank_track(stream: VideoStream) -> tuple[bool, bool, int]:
        is_thumbnail = stream.frames == 1 or 0 < get_track_seconds(stream) < longest / 10
        area = stream.cctx.width * stream.cctx.height if stream.cctx else 0
        return not is_thumbnail, bool(stream.disposition & Disposition.default), area

    stream = max(tracks, key=rank_track)
    if stream.cctx is None:
        raise MediaError(f"{path}: unknown codec. Convert the video to H.264.")
    if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
        raise MediaError(f"{path}: frames exceed 8192 x 8192. Scale it down.")
    return stream


def get_track_seconds(stream: VideoStream) -> float:
    """The track's duration by the header, or 0. Matroska has it as a tag, `HH:MM:SS.s`."""
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
    except KeyError, ValueError:
        return float((stream.duration or 0) * (stream.time_base or 0))
    return 3600 * hours + 60 * minutes + seconds


def get_frame_rate(stream: VideoStream, path: Path, assumed_frame_rate: float | None) -> float:
    """Frames a second, or 0. For a raw stream FFmpeg's guess is always 25, so it is not used."""
    if not is_raw_stream(cast(InputContainer, stream.container)):
        return float(stream.average_rate or stream.guessed_rate or 0)
    stated_rate = None if stream.cctx.name == "mjpeg" else stream.cctx.framerate
    if rate := stated_rate or assumed_frame_rate:
        return float(rate)
    raise MediaError(
        f"{path}: the raw stream states no frame rate, so its times are unknown. Give the rate to "
        "`fera analyze` with --frame-rate, or store it in a copy: for 30 frames a second, "
        "`ffmpeg -r 30 -i INPUT -c copy OUTPUT.mp4`."
    )


def get_stated_seconds(container: InputContainer, stream: VideoStream) -> float:
    """The duration that the writer recorded, or 0 in formats where FFmpeg can only estimate it."""
    name = get_format_name(container)
    if name == "avi":  # FFmpeg shortens the duration of a truncated AVI, but not its frame count
        return float(stream.frames * (stream.time_base or 0))
    is_stated = name in ("mov", "matroska", "flv", "mxf")
    return (container.duration or 0) / av.time_base if is_stated else 0.0


def is_truncated(container: InputContainer, path: Path, ends_early: bool) -> bool:
    """By the size in bytes that the file declares, where it does.

    Args:
        ends_early: whether the packets end before the stated duration. That alone is no proof:
            a timecode or subtitle packet can span the truncation, and an AVI can end in dropped
            frames.
    """
    name, file_size = get_format_name(container), path.stat().st_size
    if name == "mov":
        indexes = (stream.index_entries for stream in container.streams)
        last_entries = (index[len(index) - 1] for index in indexes if len(index))
        return ends_early or any(entry.pos + entry.size > file_size for entry in last_entries)
    if name == "avi":
        return ends_early and _read_riff_size(path) != file_size
    read_size = {"matroska": _read_matroska_size, "asf": _read_asf_size}.get(name)
    if read_size and (declared_size := read_size(path)):
        return declared_size > file_size
    return ends_early and not is_transport_stream(container)


def _read_riff_size(path: Path) -> int:
    """The sum of the top-level chunks: an AVI of over 1 GB has several."""
    size = 0
    with path.open("rb") as file:
        while (header := file.read(8)).startswith(b"RIFF"):
            size = file.seek(size + 8 + int.from_bytes(header[4:], "little"))
    return size


def _read_asf_size(path: Path) -> int:
    """The size in the File Properties object; 0 if it was written as a stream."""
    with path.open("rb") as file:
        _, _, properties = file.read(2**16).partition(_ASF_FILE_PROPERTIES)
    return int.from_bytes(properties[24:32], "little")


def _read_matroska_size(path: Path) -> int | None:
    """Where the Segment element ends; None if it was written as a stream, as browsers do."""
    with path.open("rb") as file:
        head = file.read(256)
    _, segment_id, rest = head.partition(b"\x18\x53\x80\x67")
    if not segment_id or not rest or not rest[0]:
        return None
    width = 9 - rest[0].bit_length()  # an EBML integer's leading zeros give its length
    unknown_size = (1 << 7 * width) - 1
    size = int.from_bytes(rest[:width]) & unknown_size
    return None if size in (0, unknown_size) else len(head) - len(rest) + width + size
