"""Decoding a video track from start to end. Only damaged frames are lost."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.clock import FrameClock
from fera_pipeline.vision.container import (
    REPLACE_FILE,
    get_format_name,
    get_stated_seconds,
    is_raw_stream,
    is_transport_stream,
    is_truncated,
    list_video_tracks,
)
from fera_pipeline.vision.decode_report import DecodeReport

MAX_HEADER_BYTES = 128
"""More bytes than these between two Matroska or FLV packets were skipped as unreadable."""
_CONCEALING_CODECS = ("h264", "mpeg1video", "mpeg2video", "mpeg4")
"""Their decoders flag and patch a damaged frame. Others output corrupt frames until a keyframe."""

type TimedFrame = tuple[float, av.VideoFrame | None]


class TrackDecoder:
    """One pass over a track, which is `frame_rate` frames a second where it has no timestamps."""

    def __init__(
        self, path: Path, stream: VideoStream, frame_rate: float, report: DecodeReport
    ) -> None:
        self._path, self._stream, self._report = path, stream, report
        self._container = container = cast(InputContainer, stream.container)
        self._is_raw = is_raw_stream(container)
        self._interval = 1 / (frame_rate if self._is_raw else _get_nominal_rate(stream))
        self._clock = FrameClock(container, stream, self._interval)
        self._end_time = 0.0
        self._end_position = 0
        self._is_last_packet_corrupt = False
        self._corrupt_pts: set[int | None] = set()
        # Clips are decoded in parallel, which scales better than threads within one.
        stream.cctx.thread_count = 1

    def decode_frames(self, reject_truncated: bool) -> Iterator[TimedFrame]:
        """Each frame's time in seconds and its picture, or None if it is damaged or lost."""
        self._report_other_tracks()
        frame_count, damaged_times = 0, []
        for time, frame in self._decode_packets():
            if frame is None:
                damaged_times.append(time)
            frame_count += 1
            yield time, frame
        self._check_end(reject_truncated)
        if frame_count == len(damaged_times):
            raise MediaError(f"{self._path}: no frame can be decoded. {REPLACE_FILE}")
        self._report_damage(damaged_times, frame_count)

    def _decode_packets(self) -> Iterator[TimedFrame]:
        clock, has_started = self._clock, False
        for packet in self._read_packets():
            try:
                frames: list[av.VideoFrame | None] = list(self._stream.cctx.decode(packet))
            except av.error.MemoryError:
                raise
            except av.FFmpegError:
                clock.mark_damage()
                frames = [None] if self._is_raw and packet is not None else []
            for frame in frames:
                is_damaged = frame is None or frame.is_corrupt or frame.pts in self._corrupt_pts
                if is_damaged:
                    clock.mark_damage()
                lost_times, time = clock.add_frame(None if self._is_raw else frame)
                if time is None:
                    continue
                has_started = True
                yield from ((lost, None) for lost in lost_times)
                yield time, None if is_damaged else frame
        if has_started:
            yield from ((lost, None) for lost in clock.finish())

    def _read_packets(self) -> Iterator[av.Packet[VideoStream] | None]:
        """The track's packets, and then None, which flushes the decoder."""
        container, index = self._container, self._stream.index
        is_transport = is_transport_stream(container)
        skips_silently = get_format_name(container) in ("matroska", "flv")
        conceals_damage = self._stream.cctx.name in _CONCEALING_CODECS
        recovery_pts = -math.inf
        for packet in container.demux():
            if not packet.size:
                continue
            # A header's duration is that of the longest stream, which may be the sound.
            if (timestamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end_time = (timestamp + (packet.duration or 0)) * float(packet.time_base or 0)
                self._end_time = max(self._end_time, end_time)
            if packet.pos is not None:
                if skips_silently and 0 < self._end_position < packet.pos - MAX_HEADER_BYTES:
                    self._clock.mark_damage(packets_lost=True)
                size = packet.size + sum(extra.data_size for extra in packet.iter_sidedata())
                self._end_position = max(packet.pos, self._end_position) + size
            if packet.stream_index != index:
                continue
            video_packet = cast("av.Packet[VideoStream]", packet)
            self._clock.add_packet(video_packet)
            if packet.pts is not None and packet.is_corrupt and not is_transport:
                self._corrupt_pts.add(packet.pts)
            elif packet.pts is not None and is_transport and not conceals_damage:
                if (
                    self._is_last_packet_corrupt
                ):  # the parser puts a packet's flag on the one before it
                    recovery_pts = math.inf
                elif packet.is_keyframe and recovery_pts == math.inf:
                    recovery_pts = packet.pts
                if packet.pts < recovery_pts:
                    self._corrupt_pts.add(packet.pts)
            self._is_last_packet_corrupt = packet.is_corrupt
            if packet.is_corrupt:
                self._clock.mark_damage(packets_lost=is_transport)
            yield video_packet
        yield None

    def _check_end(self, reject_truncated: bool) -> None:
        stated, end = get_stated_seconds(self._container, self._stream), self._end_time
        is_short = stated - end > 0.05 + 2 * self._interval
        if is_truncated(self._container, self._path, is_short or self._is_last_packet_corrupt):
            extent = f" after {end:.2f} s of {stated:.2f} s" if is_short else ""
            if reject_truncated:
                raise MediaError(f"{self._path}: is cut off{extent}. {REPLACE_FILE}")
            self._report.add_notice(f"The file is cut off{extent}.")
        elif is_short:
            count = round((stated - end) / self._interval)
            self._report.damaged_frame_count += count
            self._report.add_notice(
                f"The last {count:,} frames, from {end:.2f} s to {stated:.2f} s, were dropped "
                "in recording or cannot be read."
            )
        elif not self._stream.frames and get_format_name(self._container) in ("mov", "matroska"):
            # Written as a stream, a file need not state its duration, and damage can end it.
            file_size = self._path.stat().st_size
            if (unread := file_size - self._end_position) > max(file_size / 20, 4096):
                self._report.add_notice(
                    f"No frames can be read after {end:.2f} s, though {unread / file_size:.0%} of "
                    "the file follows. It may be damaged there."
                )

    def _report_other_tracks(self) -> None:
        tracks = list_video_tracks(self._container)
        if descriptions := [
            _describe_track(track) for track in tracks if track is not self._stream
        ]:
            self._report.add_notice(
                f"Of {len(tracks)} video tracks, {_describe_track(self._stream)} is read, as a "
                f"player would, and not {' or '.join(descriptions)}. To read another, copy it: "
                "`ffmpeg -i INPUT -map 0:STREAM -c copy OUTPUT.mkv`."
            )

    def _report_damage(self, damaged_times: list[float], frame_count: int) -> None:
        report, clock = self._report, self._clock
        if count := len(damaged_times) + clock.unnumbered_count:
            report.damaged_frame_count += count
            report.add_notice(
                f"Damaged or undecodable frames, which get no scores: {count:,} of "
                f"{frame_count + clock.unnumbered_count:,}, the first at "
                f"{min(damaged_times, default=0):.2f} s. Frames up to the next keyframe can show "
                "traces of damage."
            )
        if clock.closed_jumps:
            time, length = clock.closed_jumps[0]
            report.add_notice(
                f"Jumps of the stream's clock that were closed: {len(clock.closed_jumps):,}, the "
                f"first of {length:+.1f} s at {time:.1f} s. The file may join several recordings."
            )


def _get_nominal_rate(stream: VideoStream) -> float:
    """Frames a second. For interlaced video, FFmpeg's guess can be the rate of the fields."""
    guessed, coded = float(stream.guessed_rate or 0), float(stream.cctx.framerate or 0)
    if coded and abs(guessed / coded - 2) < 0.01 and stream.cctx.field_order > 1:
        return coded
    return guessed or float(stream.average_rate or 25)


def _describe_track(stream: VideoStream) -> str:
    size = f" ({stream.cctx.width} x {stream.cctx.height})" if stream.cctx else ""
    return f"stream {stream.index}{size}"
