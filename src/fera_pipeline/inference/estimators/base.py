"""`FaceEstimator`: something that is measured on each face, and the input that it gets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fera_pipeline.results.record import Producer
from fera_pipeline.results.schema import Column
from fera_pipeline.vision.cropping import Crop
from fera_pipeline.vision.mesh import MESH_VERSION
from fera_pipeline.vision.pose import FaceGeometry
from fera_pipeline.vision.settings import FaceSettings
from fera_pipeline.vision.tracking import TrackedFace

MEASURE_PREFIX = "measure:"


@dataclass
class FaceSample:
    """One face in one frame.

    Attributes:
        frame_size: (width, height) in pixels.
        thumbnail: (96, 96, 3) uint8 RGB; None if the frame gets no row because of `every`.
        outputs: each estimator's raw outputs once they are known, by its index.
    """

    time: float
    tracked: TrackedFace
    frame_size: tuple[int, int]
    crops: dict[FaceSettings, Crop]
    thumbnail: np.ndarray | None
    outputs: dict[int, np.ndarray] = field(default_factory=dict)


@dataclass
class FaceBatch:
    """Consecutive faces of one track."""

    faces: Sequence[FaceSample]

    @cached_property
    def geometry(self) -> FaceGeometry:
        """Boxes, meshes and head angles, which all estimators share."""
        return FaceGeometry.from_faces([face.tracked for face in self.faces])


class FaceEstimator:
    """Declare `columns` and implement `estimate_outputs`. Instances are shared between threads.

    Attributes:
        version: increment it when the values change, so that a rerun computes them again.
        crop_settings: the crop to put in `FaceSample.crops`.
        needs_mesh: without the face mesh, the estimator is omitted.
        reads_other_frames: it also gets the frames that `every` skips.
        needs_whole_clip: `compute_columns` gets each person's mean outputs, so it cannot run live.
    """

    columns: Mapping[str, Column]
    version = 1
    crop_settings: FaceSettings | None = None
    needs_mesh = reads_other_frames = needs_whole_clip = False

    @property
    def name(self) -> str:
        """Its key in the record."""
        return MEASURE_PREFIX + type(self).__name__

    @property
    def output_count(self) -> int:
        return len(self.columns)

    def describe_producer(self, has_mesh: bool) -> Producer:
        mesh_version = MESH_VERSION if has_mesh else ""
        return Producer(fingerprint=f"{self.version}-{len(self.columns)}-{mesh_version}")

    def estimate_outputs(self, batch: FaceBatch) -> np.ndarray:
        """Return (faces, `output_count`) raw outputs, with NaN for what cannot be measured."""
        raise NotImplementedError

    def compute_columns(
        self, outputs: np.ndarray, means: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        """Return the (faces,) values of each of `columns`; by default, the raw outputs."""
        return list(outputs.T)

    def start_track(self, is_live: bool) -> TrackState:
        """Override it to keep state between the batches of one unbroken track."""
        return TrackState(self)


class TrackState:
    """One estimator on one track."""

    def __init__(self, estimator: FaceEstimator) -> None:
        self._estimator = estimator

    def push_faces(self, batch: FaceBatch, is_last: bool) -> Sequence[np.ndarray]:
        """Return the raw outputs of the next faces, in order. Only `is_last` must return all."""
        return list(self._estimator.estimate_outputs(batch)) if batch.faces else []

    def get_totals(self) -> tuple[np.ndarray | float, int]:
        """Return the sum and count of the raw outputs, for `needs_whole_clip`."""
        return 0.0, 0


class LabelEstimator(FaceEstimator):
    """A measure whose outputs are scores from 0 to 1, each with a decision at `THRESHOLD`."""

    THRESHOLD = 0.5
    labels: tuple[str, ...]
    unit = ""

    def __init__(self) -> None:
        score = Column("probability", self.unit, self.THRESHOLD, digits=3)
        decisions = {f"{label}_c": Column("decision") for label in self.labels}
        self.columns = dict.fromkeys(self.labels, score) | decisions

    @property
    def output_count(self) -> int:
        return len(self.labels)

    def compute_columns(
        self, outputs: np.ndarray, means: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        scores = outputs.T.round(3)
        return [*scores, *np.heaviside(scores - self.THRESHOLD, 1)]
