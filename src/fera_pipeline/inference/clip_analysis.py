"""Both passes over one video or image. Decoding, tracking and estimation each have a thread."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.errors import MediaError
from fera_pipeline.core.workers import map_in_threads, prefetch_items
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.inference.first_pass import ClipEstimator, FaceLocator, FrameSample
from fera_pipeline.inference.layout import RawRows, RowLayout
from fera_pipeline.inference.peaks import PeakCollector
from fera_pipeline.inference.people import PeopleCollector
from fera_pipeline.inference.sources import is_image
from fera_pipeline.results.rows import build_table
from fera_pipeline.results.schema import Arrays
from fera_pipeline.vision.decode_report import DecodeReport
from fera_pipeline.vision.media import Frame, Video, read_image

BATCH_SIZE = 32
CHUNK_FRAME_COUNT = 512
MAX_SPOOL_MEMORY_BYTES = 2**20
type CountFrames = Callable[[int], None]


class PassOptions(NamedTuple):
    """How the first pass runs.

    Attributes:
        layout: the estimators to run, instead of all.
        thumbnail_frames: frames whose thumbnails are kept, besides the peaks.
    """

    every: int = 1
    batch_size: int = BATCH_SIZE
    count_frames: CountFrames = lambda frame_count: None
    layout: RowLayout | None = None
    thumbnail_frames: Collection[int] = ()


class ClipAnalysis:
    """Runs the first pass over `frames` into a temporary file. `iterate_rows` is the second pass.

    Attributes:
        faces: the tracker, which has seen every frame.
        face_ids: the final id of each of the tracker's persons, except false detections.
    """

    def __init__(
        self, frames: Iterable[Frame], estimators: EstimatorSet, options: PassOptions, title: object
    ) -> None:
        cv2.setNumThreads(1)
        self.layout, self._options = options.layout or estimators.layout, options
        self.decode_report, self._batch_count = DecodeReport(), 0
        self.peaks = PeakCollector(self.layout, options.thumbnail_frames)
        self.people = PeopleCollector()
        self._clip = ClipEstimator(self.layout.estimators)
        self._spool = tempfile.SpooledTemporaryFile(MAX_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._spool.close)

        # One frame is not worth a thread, so a list of frames stays in this one.
        is_still = isinstance(frames, list)
        first_image, frames = _peek_first_image(iter(frames))
        self.face_method = estimators.select_face_method(first_image)
        self.faces = estimators.create_tracker(self.face_method)
        locator = FaceLocator(self.faces, self.layout.estimators, options.every)
        samples = (locator.locate_faces(number, *frame) for number, frame in enumerate(frames))
        if not is_still:
            batches = batched(samples, options.batch_size, strict=False)
            for frame_count in map_in_threads(self._store_batch, batches, threads=1):
                options.count_frames(frame_count)
        options.count_frames(self._store_batch(list(samples), True, not is_still))
        self.face_ids = self.faces.map_face_ids()
        if locator.image_count < 2 and any(e.needs_whole_clip for e in self.layout.estimators):
            raise MediaError(
                f"{title}: a model with per_person_baseline scores a face against its mean over a "
                "video, so every single image would get the same scores. Give it videos, or use a "
                "model that was trained without au.per_person_baseline."
            )

    def _store_batch(
        self, samples: Sequence[FrameSample], is_last: bool = False, has_peaks: bool = True
    ) -> int:
        self.people.add_frames(samples)
        if frames := self._clip.push_frames(samples, is_last):
            pickle.dump(raw := self.layout.pack_frames(frames), self._spool)
            self._batch_count += 1
            if has_peaks:
                self.peaks.add_frames(frames, raw)
        return len(samples)

    def iterate_rows(self) -> Iterator[Arrays]:
        """Yield the rows in chunks, with final ids and per-person baselines."""
        self._spool.seek(0)
        batches = (pickle.load(self._spool) for _ in range(self._batch_count))
        batches_per_chunk = max(CHUNK_FRAME_COUNT // self._options.batch_size, 1)
        people = [person for person, _ in self.people.list_people(self.face_ids)]
        mean_outputs = {
            index: self._clip.compute_mean_outputs(self.face_ids, index)
            for index, estimator in enumerate(self.layout.estimators)
            if estimator.needs_whole_clip and people
        }
        for chunk in batched(batches, batches_per_chunk, strict=False):
            frames, faces, outputs = map(np.concatenate, zip(*chunk, strict=True))
            faces[:, 1] = [self.face_ids.get(person, -1) for person in faces[:, 1].tolist()]
            faces, outputs = faces[faces[:, 1] >= 0], outputs[faces[:, 1] >= 0]
            means = {index: by_id[faces[:, 1].astype(int)] for index, by_id in mean_outputs.items()}
            yield self.layout.build_rows(RawRows(frames, faces, outputs), means, people)

    def read_table(self) -> pd.DataFrame:
        chunks, columns = list(self.iterate_rows()), self.layout.columns
        arrays = {name: np.concatenate([chunk.pop(name) for chunk in chunks]) for name in columns}
        return build_table(arrays, columns)


def _peek_first_image(frames: Iterator[Frame]) -> tuple[np.ndarray, Iterator[Frame]]:
    """Return the first image that is not damaged, and all of `frames`."""
    leading = [next(frames)]
    while (image := leading[-1].image) is None:
        leading.append(next(frames))
    return image, chain(leading, frames)


@contextmanager
def _open_frames(
    path: Path, frame_rate: float | None, report: DecodeReport
) -> Iterator[Iterable[Frame]]:
    if not is_image(path):
        with prefetch_items(Video(path, True, frame_rate).read_frames(report=report)) as frames:
            yield frames
    elif (image := read_image(path, report)) is None:
        raise MediaError(f"{path}: the image cannot be read. Replace it, or leave it out.")
    else:
        yield [Frame(0.0, image)]


def analyze_file(
    path: Path,
    estimators: EstimatorSet,
    options: PassOptions | None = None,
    frame_rate: float | None = None,
) -> ClipAnalysis:
    """`frame_rate` applies only to a raw video stream, which states none."""
    report = DecodeReport()
    with _open_frames(path, frame_rate, report) as frames:
        analysis = ClipAnalysis(frames, estimators, options or PassOptions(), path)
    analysis.decode_report = report
    return analysis


def map_files_in_parallel[File, Result](
    function: Callable[[File, CountFrames], Result],
    files: Sequence[File],
    count_frames: CountFrames = lambda frame_count: None,
) -> Iterator[Result]:
    """Yield each file's result, in order. One file for each core keeps all cores busy."""
    stopped = threading.Event()

    def count_or_stop(frame_count: int) -> None:
        if stopped.is_set():  # or Ctrl-C would wait for the end of a long video
            raise KeyboardInterrupt
        count_frames(frame_count)

    return map_in_threads(lambda file: function(file, count_or_stop), files, on_exit=stopped.set)
