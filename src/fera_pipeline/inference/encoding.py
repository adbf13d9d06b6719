"""A video as H.264 and AAC, which every player reads, with the source's frame times and sound."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from fera_pipeline.vision.container import open_container
from fera_pipeline.vision.media import Video

TIME_BASE = Fraction(1, 90_000)
SAMPLE_RATE = 48_000
BT601_MATRIX = 6
"""FFmpeg's default for RGB to YUV. It must be stated, or players assume BT.709 for HD."""


def write_playable_copy(video_path: Path, path: Path, frame_rate: float | None = None) -> None:
    encode_video(Video(video_path, assumed_frame_rate=frame_rate), path, lambda *frame: None)


def encode_video(
    video: Video, path: Path, draw_frame: Callable[[int, float, np.ndarray], None]
) -> None:
    """`draw_frame` gets each frame's number, time and BGR image. A damaged frame is black."""
    shape = next(image.shape for _, image in video.read_frames() if image is not None)
    frames = iter(video.read_frames())
    first = next(frames)
    with open_container(video.path) as source, av.open(str(path), "w", "mp4") as container:
        rate = Fraction(video.get_frame_rate() or 25).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, {"preset": "veryfast", "crf": "20"})
        stream.time_base = stream.cctx.time_base = TIME_BASE
        stream.cctx.colorspace, stream.cctx.color_range = BT601_MATRIX, ColorRange.MPEG
        # The yuv420p format needs an even width and height.
        stream.cctx.height, stream.cctx.width = (size + size % 2 for size in shape[:2])
        sound = _decode_sound(source)
        # A player's clock starts with the first stream, so a late picture needs sound before it.
        audio_frame = next(sound, _create_silence() if first.time * rate >= 0.5 else None)
        audio = audio_frame and container.add_stream("aac", SAMPLE_RATE, layout="stereo")

        def mux_sound(end_time: float) -> None:
            nonlocal audio_frame
            while audio and audio_frame and (audio_frame.time or 0) <= end_time:
                container.mux(audio.encode(audio_frame))
                audio_frame = next(sound, None)

        reformatter, pts = VideoReformatter(), -1
        for number, (time, decoded) in enumerate(chain([first], frames)):
            image = np.zeros(shape, np.uint8) if decoded is None else decoded
            padded = cv2.copyMakeBorder(image, 0, shape[0] % 2, 0, shape[1] % 2, 0)
            draw_frame(number, time, padded)
            frame = av.VideoFrame.from_ndarray(padded, "bgr24")
            frame = reformatter.reformat(frame, format="yuv420p")
            frame.pts = pts = max(round(time / TIME_BASE), pts + 1)
            frame.time_base = TIME_BASE
            mux_sound(time)
            container.mux(stream.encode(frame))
        mux_sound(np.inf)
        container.mux([*stream.encode(), *(audio.encode() if audio else ())])


def _decode_sound(source: InputContainer) -> Iterator[av.AudioFrame]:
    """Yield the first audio track from time 0, with silence for its gaps and damaged packets."""
    streams = [stream for stream in source.streams.audio if stream.cctx]
    if not streams or not streams[0].cctx.sample_rate:
        return
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(template=streams[0]),
        graph.add("asetpts", f"PTS-{(source.start_time or 0) / av.time_base}/TB"),
        graph.add("aresample", f"{SAMPLE_RATE}:async=1:first_pts=0"),
        graph.add("aformat", "sample_fmts=fltp:channel_layouts=stereo"),
        graph.add("abuffersink"),
    ).configure()
    for packet in source.demux(streams[0]):
        with suppress(av.FFmpegError):
            for frame in packet.decode():
                graph.push(frame)
            if not packet.size:
                graph.push(None)
        with suppress(BlockingIOError, EOFError):
            while isinstance(resampled := graph.pull(), av.AudioFrame):
                yield resampled


def _create_silence() -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.zeros((2, 4096), np.float32), "fltp", "stereo")
    frame.sample_rate, frame.pts, frame.time_base = SAMPLE_RATE, 0, Fraction(1, SAMPLE_RATE)
    return frame
