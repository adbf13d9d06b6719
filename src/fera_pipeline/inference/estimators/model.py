"""A saved model's probabilities, decisions and intensities."""

from collections.abc import Sequence

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, FaceEstimator, TrackState
from fera_pipeline.inference.tracklet_scorer import TrackletScorer
from fera_pipeline.models.model import Model
from fera_pipeline.results.record import Producer
from fera_pipeline.results.schema import Column


class ModelEstimator(FaceEstimator):
    def __init__(self, model: Model) -> None:
        self.model, card = model, model.card
        self.crop_settings = model.signature.face
        self.needs_whole_clip = card.outputs.per_person_baseline
        self.reads_other_frames = model.signature.reads_other_frames or self.needs_whole_clip
        self.columns = (
            {name: Column("probability", "", card.thresholds.get(name)) for name in card.labels}
            | {f"{name}_c": Column("decision") for name in card.labels}
            | {f"{name}_r": Column("intensity") for name in card.outputs.intensities}
        )

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def output_count(self) -> int:
        return len(self.model.card.labels) + len(self.model.card.outputs.intensities)

    def describe_producer(self, has_mesh: bool) -> Producer:
        card_fields = self.model.card.model_dump(include={"corpus", "label_source", "seen_people"})
        fingerprint, title = self.model.fingerprint, self.model.signature.title
        return Producer(fingerprint=fingerprint, is_model=True, title=title, **card_fields)

    def compute_columns(
        self, outputs: np.ndarray, means: np.ndarray | None
    ) -> Sequence[np.ndarray]:
        mean = np.zeros(1) if means is None else means
        return list(np.hstack(self.model.postprocess_outputs(outputs.astype(np.float32), mean)).T)

    def start_track(self, is_live: bool) -> TrackState:
        return _ModelTrack(self.model)


class _ModelTrack(TrackState):
    def __init__(self, model: Model) -> None:
        self._scorer, self._settings = TrackletScorer(model), model.signature.face

    def push_faces(self, batch: FaceBatch, is_last: bool) -> Sequence[np.ndarray]:
        return self._scorer.push([face.crops[self._settings] for face in batch.faces], is_last)

    def get_totals(self) -> tuple[np.ndarray | float, int]:
        return self._scorer.output_sum, self._scorer.timestep_count
