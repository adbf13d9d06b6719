"""Scoring a camera. Capture and inference have a thread each, and a stale frame is dropped."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from fera_pipeline.apps.camera import open_camera
from fera_pipeline.core.atomic import name_write_errors
from fera_pipeline.core.errors import InputError
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.inference.first_pass import FrameSample
from fera_pipeline.inference.stream import StreamAnalysis
from fera_pipeline.reporting.report import escape_formula
from fera_pipeline.results.schema import Arrays
from fera_pipeline.results.writer import convert_to_cells, write_csv_lines
from fera_pipeline.vision.media import Frame

CLASS_HISTORY_LENGTH = 6
MAX_LATENCY_COUNT = 100_000


class LiveFace(NamedTuple):
    """A face's latest row and mesh, and the mode of its recent classes, if a model has classes."""

    row: dict[str, Any]
    expression: str
    mesh: np.ndarray | None


class _CapturedFrame(NamedTuple):
    number: int
    time: float
    image: np.ndarray
    capture_time: float


class LiveSession:
    """Runs while it is entered. Any thread may read its attributes.

    Args:
        record_path: a new CSV file, which gets each row as soon as it is known.
        all_frames: play a file more slowly instead of dropping frames.

    Attributes:
        image: the newest BGR frame.
        faces: those of the last scored frame.
        classes: those of the first model whose labels exclude each other.
        latencies: seconds from the capture of each recent frame to its scores.
    """

    def __init__(
        self,
        estimators: EstimatorSet,
        source: str,
        record_path: Path | None = None,
        all_frames: bool = False,
    ) -> None:
        self._estimators, self._record_path = estimators, record_path
        self.columns = estimators.layout.columns
        frames, self._is_paced = open_camera(source)
        self._keeps_all_frames = all_frames and self._is_paced
        first = next(frames)
        assert first.image is not None
        self._start_time, self.image = first.time, first.image
        self._frames: Iterator[Frame] = chain([first], frames)
        # A network's first run is slow, and would drop the first frames.
        self._warm_up_stream = StreamAnalysis(estimators, first.image)
        self.faces: list[LiveFace] = []
        self.captured_count = self.scored_count = 0
        self.latencies: deque[float] = deque(maxlen=MAX_LATENCY_COUNT)
        class_lists = (
            [names[label] for label in model.card.labels]
            for model, names in zip(estimators.models, estimators.layout.names, strict=False)
            if model.card.outputs.exclusive
        )
        self.classes = next(class_lists, [])
        self._histories: dict[int, deque[str]] = {}
        self._capture_times: dict[int, float] = {}
        self._newest: _CapturedFrame | None = None
        self._condition = threading.Condition()
        self._is_ready = self._is_stopped = False

    def __enter__(self) -> Self:
        self._exit_stack, self._file = ExitStack(), None
        if path := self._record_path:
            try:
                file = path.open("x", encoding="utf-8", newline="")
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}. Name a new file.") from None
            self._file = self._exit_stack.enter_context(file)
        pool = self._exit_stack.enter_context(ThreadPoolExecutor(2))
        self._jobs = [pool.submit(job) for job in (self._capture_frames, self._score_frames)]
        for job in self._jobs:
            job.add_done_callback(lambda _: self.stop_threads())
        return self

    def __exit__(self, *error: object) -> None:
        self.stop_threads()
        self._exit_stack.close()
        for job in self._jobs:
            job.result()

    @property
    def is_running(self) -> bool:
        return not self._jobs[1].done()

    def stop_threads(self) -> None:
        with self._condition:
            self._is_stopped = True
            self._condition.notify_all()

    def _capture_frames(self) -> None:
        condition = self._condition
        with condition:
            condition.wait_for(lambda: self._is_ready or self._is_stopped)
        clock_offset = time.perf_counter() - self._start_time
        for number, (timestamp, image) in enumerate(self._frames):
            assert image is not None
            with condition:
                delay = clock_offset + timestamp - time.perf_counter() if self._is_paced else 0
                condition.wait_for(lambda: self._is_stopped, max(delay, 0))
                if self._keeps_all_frames:
                    condition.wait_for(lambda: self._is_stopped or not self._newest)
                if self._is_stopped:
                    return
                self.image, self.captured_count = image, number + 1
                self._newest = _CapturedFrame(number, timestamp, image, time.perf_counter())
                condition.notify_all()

    def _score_frames(self) -> None:
        self._warm_up_stream.push_frame(0, 0, self.image)
        self._warm_up_stream.flush_frames()
        self._write_lines([map(escape_formula, self.columns)])
        stream = StreamAnalysis(self._estimators, self.image)
        self._is_ready = True
        while frame := self._take_frame():
            self._capture_times[frame.number] = frame.capture_time
            self._publish_frames(stream.push_frame(*frame[:3]))
        self._publish_frames(stream.flush_frames())

    def _take_frame(self) -> _CapturedFrame | None:
        with self._condition:
            self._condition.notify_all()
            self._condition.wait_for(lambda: self._newest or self._is_stopped)
            frame, self._newest = self._newest, None
            self._condition.notify_all()
            return frame

    def _publish_frames(self, frames: list[tuple[FrameSample, Arrays]]) -> None:
        for frame, arrays in frames:
            lines = convert_to_cells(arrays, self.columns).tolist()
            meshes = {face.tracked.person: face.tracked.mesh for face in frame.faces}
            rows = [dict(zip(self.columns, line, strict=True)) for line in lines if frame.faces]
            self._histories = {row["face_id"]: self._update_history(row) for row in rows}
            self.faces = [
                LiveFace(row, find_mode(self._histories[row["face_id"]]), meshes[row["face_id"]])
                for row in rows
            ]
            self.scored_count += 1
            self.latencies.append(time.perf_counter() - self._capture_times.pop(frame.number))
            self._write_lines(lines)

    def _update_history(self, row: dict[str, Any]) -> deque[str]:
        initial = ["neutral"] * CLASS_HISTORY_LENGTH * ("neutral" in self.classes)
        history = self._histories.get(row["face_id"], deque(initial, CLASS_HISTORY_LENGTH))
        history += [name for name in self.classes if row[f"{name}_c"]]
        return history

    def _write_lines(self, lines: Iterable[Iterable[object]]) -> None:
        if self._file and self._record_path:
            with name_write_errors(self._record_path, self._record_path):
                write_csv_lines(self._file, lines)
                self._file.flush()


def find_mode(history: deque[str]) -> str:
    """Return the most frequent class; in a tie, the most recent one."""
    return next((name for name, _ in Counter(reversed(history)).most_common(1)), "")
