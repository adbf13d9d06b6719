"""Media sources: a video, an image sequence or a still, as frames with presentation times."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from av.video.stream import VideoStream

from fera_pipeline.core.errors import MediaError
from fera_pipeline.core.workers import disable_heap_trimming
from fera_pipeline.vision.container import (
    REPLACE_FILE,
    get_frame_rate,
    open_container,
    select_video_track,
)
from fera_pipeline.vision.decode_report import DecodeReport as DecodeReport
from fera_pipeline.vision.decoding import TrackDecoder
from fera_pipeline.vision.images import read_image as read_image
from fera_pipeline.vision.rendering import FrameRenderer


class Frame(NamedTuple):
    """One frame of a clip.

    Attributes:
        time: seconds on a player's clock, where the first frame may come later than 0.
        image: (height, width, 3) uint8 BGR, or None if the frame is damaged or lost.
    """

    time: float
    image: np.ndarray | None


@dataclass(frozen=True)
class Video:
    """A video file.

    Attributes:
        must_be_whole: whether decoding fails, after the last frame, if the file is truncated.
        assumed_frame_rate: frames a second, for a raw stream that states no rate.
    """

    path: Path
    reject_truncated: bool = False
    assumed_frame_rate: float | None = None

    def compute_fingerprint(self) -> str:
        """A hash of the content, so that a renamed or copied file is not decoded again."""
        try:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256")
        except OSError as error:
            raise MediaError(f"{self.path}: {error.strerror}. {REPLACE_FILE}") from None
        if self.assumed_frame_rate:
            digest.update(repr(self.assumed_frame_rate).encode())
        return digest.hexdigest()

    def get_frame_rate(self) -> float:
        """Frames a second as the header states them; cheap, and fails on an unreadable file."""
        with self._open_track() as (_, frame_rate):
            return frame_rate

    def estimate_frame_count(self) -> int:
        """The approximate frame count, from the header."""
        with open_container(self.path) as container:
            stream = select_video_track(container, self.path)
            seconds = (container.duration or 0) / av.time_base
            return stream.frames or round(seconds * (stream.guessed_rate or 25))

    def read_frames(self, every: int = 1, report: DecodeReport | None = None) -> Iterator[Frame]:
        """Every `every`-th frame, in presentation order and all of the same size."""
        disable_heap_trimming()
        report = report or DecodeReport()
        with self._open_track() as (stream, frame_rate):
            renderer = FrameRenderer(self.path, stream, report)
            decoder = TrackDecoder(self.path, stream, frame_rate, report)
            for time, frame in islice(decoder.decode_frames(self.reject_truncated), 0, None, every):
                yield Frame(time, None if frame is None else renderer.render_frame(frame))

    def read_times(self) -> np.ndarray:
        """(frames,) the times that `frames` gives, without converting any pixels."""
        with self._open_track() as (stream, frame_rate):
            decoder = TrackDecoder(self.path, stream, frame_rate, DecodeReport())
            return np.array([time for time, _ in decoder.decode_frames(self.reject_truncated)])

    @contextmanager
    def _open_track(self) -> Iterator[tuple[VideoStream, float]]:
        with open_container(self.path) as container:
            stream = select_video_track(container, self.path)
            yield stream, get_frame_rate(stream, self.path, self.assumed_frame_rate)


@dataclass(frozen=True)
class Images:
    """Image files by frame number, from 0. A number without a file is a frame without an image."""

    path: Path
    files: Mapping[int, Path]
    rate: float

    def compute_fingerprint(self) -> str:
        """A hash of names, sizes and change times: reading every image would cost minutes."""
        digest = hashlib.sha256(repr(self.rate).encode())
        for number, file in sorted(self.files.items()):
            try:
                stat = file.stat()
            except OSError as error:
                raise MediaError(f"{file}: {error.strerror}. {REPLACE_FILE}") from None
            digest.update(repr((number, file, stat.st_size, stat.st_ctime_ns)).encode())
        return digest.hexdigest()

    def get_frame_rate(self) -> float:
        return self.rate

    def estimate_frame_count(self) -> int:
        return max(self.files, default=-1) + 1

    def read_frames(self, report: DecodeReport | None = None) -> Iterator[Frame]:
        if not self.files:
            raise MediaError(f"{self.path}: the directory holds no images. Unpack them there.")
        for number in range(max(self.files) + 1):
            file = self.files.get(number)
            yield Frame(number / self.rate, read_image(file, report) if file else None)


@dataclass(frozen=True)
class Pixels:
    """A grey still that its label file holds, as FER-2013's do: (height, width) uint8."""

    path: Path
    grey: np.ndarray

    def compute_fingerprint(self) -> str:
        return hashlib.sha256(self.grey.tobytes()).hexdigest()

    def get_frame_rate(self) -> float:
        return 0.0

    def estimate_frame_count(self) -> int:
        return 1

    def read_frames(self, report: DecodeReport | None = None) -> Iterator[Frame]:
        yield Frame(0.0, cv2.cvtColor(self.grey, cv2.COLOR_GRAY2BGR))


Media = Video | Images | Pixels
