"""The Python interface: `Analyzer` and `analyze`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import FaceMethod
from fera_pipeline.core.workers import print_warning
from fera_pipeline.inference.clip_analysis import (
    BATCH_SIZE,
    ClipAnalysis,
    CountFrames,
    PassOptions,
    analyze_file,
    map_files_in_parallel,
)
from fera_pipeline.inference.estimator_set import EstimatorSet, ModelNames
from fera_pipeline.inference.estimators.base import FaceEstimator
from fera_pipeline.inference.estimators.landmarks import Landmarks
from fera_pipeline.inference.sources import find_sources
from fera_pipeline.inference.stream import StreamAnalysis
from fera_pipeline.models.directory import BUNDLED_NAMES
from fera_pipeline.results.record import Source
from fera_pipeline.results.rows import build_table
from fera_pipeline.results.schema import Column
from fera_pipeline.vision.media import Frame

type ColourOrder = Literal["rgb", "bgr"]
type Inputs = Path | str | np.ndarray | Sequence[Path | str] | Sequence[np.ndarray]


class Analyzer:
    """Loads the estimators and a face detector once, then takes files, arrays or a stream.

    >>> analyzer = Analyzer("expression", face="none")
    >>> image = np.zeros((96, 96, 3), np.uint8)
    >>> analyzer.analyze(image, colour_order="rgb")[["frame", "face_id", "width"]]
       frame  face_id  width
    0      0        0   96.0
    >>> for rows in analyzer.analyze_stream([image, image], colour_order="rgb", frame_rate=25):
    ...     print(rows["timestamp"].tolist())
    [0.0]
    [0.04]

    Args:
        model: one or more model directories, bundled names or loaded models; by default, all
            bundled models.
        face: the method that finds faces, instead of the models' own.
        measures: whether to add the measures that are no model's, such as head pose and quality.
        landmarks: 68 or 478, to add that many points as `x_0`, `y_0` and so on.
        estimators: further estimators, whose columns come last.

    Raises:
        InputError: if a model cannot be loaded.
    """

    def __init__(
        self,
        model: ModelNames = BUNDLED_NAMES,
        *,
        face: FaceMethod | None = None,
        measures: bool = True,
        landmarks: Literal[68, 478] | None = None,
        estimators: Sequence[FaceEstimator] = (),
    ) -> None:
        points = [] if landmarks is None else [Landmarks(landmarks)]
        self._estimators = EstimatorSet(model, face, measures, [*points, *estimators])
        for notice in self._estimators.notices:
            print_warning(notice)

    @property
    def columns(self) -> dict[str, Column]:
        """Each column's type, unit, threshold and producer, in the order of the rows."""
        return dict(self._estimators.layout.columns)

    def analyze(
        self,
        paths: Inputs,
        *,
        colour_order: ColourOrder | None = None,
        frame_rate: float | None = None,
        every: int = 1,
        batch_size: int = BATCH_SIZE,
    ) -> pd.DataFrame:
        """Return the rows that `fera analyze` writes: one for each frame and face.

        Args:
            paths: videos, images or directories; unless it is one file, a first column `file`
                names each. Or uint8 arrays: one (height, width, 3) or grey (height, width) image,
                or several in a list or a 4D array. Several are a video if `frame_rate` is given,
                and otherwise separate images, numbered in a first column `image`.
            colour_order: of colour arrays, for which it is required. OpenCV's is "bgr".
            frame_rate: frames a second of arrays, or of a raw video stream that states none.
            every: give rows for every so many frames. A row is the same as without it.
            batch_size: frames that are scored together, which changes no score.

        Raises:
            InputError: if an array or every file is unusable. Otherwise an unusable file, such as
                a truncated video, is omitted with a warning.
        """
        if every < 1 or batch_size < 1:
            raise InputError("every and batch_size must be 1 or more.")
        options = PassOptions(every, batch_size)
        is_image = isinstance(paths, np.ndarray) and paths.ndim < 4
        items: Any = [paths] if is_image or isinstance(paths, Path | str) else list(paths)
        if not items:
            raise InputError("paths is empty. Give a path or an image.")
        if all(isinstance(item, Path | str) for item in items):
            tables = self._analyze_files(find_sources(items), options, frame_rate)
            is_file = isinstance(paths, Path | str) and not Path(paths).expanduser().is_dir()
            return tables.popitem()[1] if is_file else _join_tables(tables, "file")

        def analyze_frames(frames: Iterable[Frame]) -> pd.DataFrame:
            return ClipAnalysis(frames, self._estimators, options, "The array").read_table()

        if frame_rate is not None:
            return analyze_frames(_convert_frames(items, colour_order, frame_rate))
        stills = [analyze_frames([Frame(0.0, _convert_image(i, colour_order))]) for i in items]
        return stills[0] if is_image else _join_tables(dict(enumerate(stills)), "image")

    def _analyze_files(
        self, sources: Sequence[Source], options: PassOptions, frame_rate: float | None
    ) -> dict[str, pd.DataFrame]:
        def analyze_source(source: Source, count_frames: CountFrames) -> pd.DataFrame | InputError:
            file_options = options._replace(count_frames=count_frames)
            try:
                analysis = analyze_file(source.path, self._estimators, file_options, frame_rate)
            except InputError as error:
                return error
            for notice in analysis.decode_report.notices:
                print_warning(f"{source.title}: {notice}")
            return analysis.read_table()

        results = list(zip(sources, map_files_in_parallel(analyze_source, sources), strict=True))
        errors = [result for _, result in results if isinstance(result, InputError)]
        if len(errors) == len(results):
            raise errors[0]
        for error in errors:
            print_warning(f"Left out: {error}")
        return {source.title: rows for source, rows in results if isinstance(rows, pd.DataFrame)}

    def analyze_stream(
        self,
        frames: Iterable[np.ndarray] | Iterable[tuple[float, np.ndarray]],
        *,
        colour_order: ColourOrder | None = None,
        frame_rate: float | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Yield each frame's rows as soon as they are known, as `fera live` records them.

        Args:
            frames: images of one size with a `frame_rate`, or pairs of seconds and an image.
        """
        converted = _convert_frames(frames, colour_order, frame_rate)
        if (first := next(converted, None)) is None:
            return
        stream, columns = StreamAnalysis(self._estimators, first[1]), self.columns
        for number, (time, image) in enumerate(chain([first], converted)):
            for _, arrays in stream.push_frame(number, time, image):
                yield build_table(arrays, columns)
        for _, arrays in stream.flush_frames():
            yield build_table(arrays, columns)


def analyze(
    paths: Inputs,
    model: ModelNames = BUNDLED_NAMES,
    *,
    every: int = 1,
    face: FaceMethod | None = None,
    batch_size: int = BATCH_SIZE,
    frame_rate: float | None = None,
    colour_order: ColourOrder | None = None,
    measures: bool = True,
    landmarks: Literal[68, 478] | None = None,
) -> pd.DataFrame:
    """Return the rows of videos, images, directories or arrays. `Analyzer` explains the arguments.

    >>> video = np.zeros((3, 96, 96, 3), np.uint8)
    >>> rows = analyze(video, "expression", face="none", colour_order="rgb", frame_rate=10)
    >>> rows["timestamp"].tolist()
    [0.0, 0.1, 0.2]
    """
    return Analyzer(model, face=face, measures=measures, landmarks=landmarks).analyze(
        paths, colour_order=colour_order, frame_rate=frame_rate, every=every, batch_size=batch_size
    )


def _join_tables(tables: dict[Any, pd.DataFrame], key_name: str) -> pd.DataFrame:
    rows = pd.concat(tables)
    keys = pd.Series(rows.index.get_level_values(0), name=key_name)
    return pd.concat([keys, rows.reset_index(drop=True)], axis=1)


def _convert_image(image: object, colour_order: str | None) -> np.ndarray:
    """Return a (height, width, 3) uint8 BGR copy."""
    array = np.asarray(image)
    if (
        array.dtype != np.uint8
        or array.shape[2:] not in ((), (3,))
        or array.ndim < 2
        or not array.size
    ):
        raise InputError(
            "An image must be a uint8 array of shape (height, width, 3) or (height, width), but it "
            f"is {array.dtype} of shape {array.shape}."
        )
    if array.ndim == 2:
        return cv2.cvtColor(array, cv2.COLOR_GRAY2BGR)
    if (order := str(colour_order).lower()) not in ("rgb", "bgr"):
        raise InputError(
            f'colour_order is {colour_order!r}. Give "rgb", or "bgr" for images from OpenCV.'
        )
    return cv2.cvtColor(array, cv2.COLOR_RGB2BGR) if order == "rgb" else array.copy()


def _convert_frames(
    frames: Iterable[Any], colour_order: str | None, frame_rate: float | None
) -> Iterator[Any]:
    previous_time, previous_shape = -math.inf, None
    for number, frame in enumerate(frames):
        if not isinstance(frame, tuple):
            if not (frame_rate and 0 < frame_rate < math.inf):
                raise InputError(f"frame_rate must be a positive number, but it is {frame_rate}.")
            frame = number / frame_rate, frame
        time, image = float(frame[0]), _convert_image(frame[1], colour_order)
        if not previous_time < time < math.inf or previous_shape not in (None, image.shape):
            raise InputError(
                f"Frame {number} has time {time} and shape {image.shape}. Each frame must be later "
                "than the previous one, and of the same shape."
            )
        previous_time, previous_shape = time, image.shape
        yield Frame(time, image)
