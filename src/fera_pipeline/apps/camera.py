"""Frames from a camera, or from a file that is played in real time."""

import time
from collections.abc import Iterator
from pathlib import Path

import cv2

from fera_pipeline.core.errors import InputError
from fera_pipeline.vision.media import Frame, Video


def open_camera(source: str) -> tuple[Iterator[Frame], bool]:
    """Return the frames of a camera's number or of a video file, and whether they need pacing."""
    if not source.isdecimal():
        if not Path(source).is_file():
            raise InputError(
                f"{source}: there is no such file. Give a video, or a camera's number."
            )
        frames = Video(Path(source), reject_truncated=True).read_frames()
        return (frame for frame in frames if frame.image is not None), True
    return _read_camera_frames(int(source)), False


def _read_camera_frames(number: int) -> Iterator[Frame]:
    camera = cv2.VideoCapture(number) if number < 100 else cv2.VideoCapture()
    try:
        camera.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        has_frame, image = camera.read()
        if not has_frame:
            raise InputError(
                f"No camera answers as number {number}. Connect one and allow its use, try another "
                "number in --source, or give a video file there."
            )
        start_time = time.perf_counter()
        while has_frame:
            yield Frame(time.perf_counter() - start_time, image)
            has_frame, image = camera.read()
        raise InputError(f"Camera {number} stopped giving frames. Check its connection.")
    finally:
        camera.release()
