"""The loaded estimators of an analysis, and the method that finds faces for them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.pretrained import fetch_yunet_weights
from fera_pipeline.inference.estimators import MEASURES
from fera_pipeline.inference.estimators.base import FaceEstimator
from fera_pipeline.inference.estimators.model import ModelEstimator
from fera_pipeline.inference.layout import RowLayout
from fera_pipeline.models.directory import BUNDLED_NAMES
from fera_pipeline.models.failed_labels import describe_failed_labels
from fera_pipeline.models.model import Model
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.detectors import Foreground
from fera_pipeline.vision.mesh import load_mesh_model

DETECTOR_NOTICE = "Viola-Jones finds the faces, and misses more"
MESH_NOTICE = "Without the face mesh, there are no landmarks, pose, gaze, AU45, AU12L or AU12R"
type ModelNames = Path | str | Model | Sequence[Path | str | Model]


class EstimatorSet:
    """See `Analyzer` for the arguments.

    Args:
        detector: for ordinary video. By default YuNet if it is available, else Viola-Jones.
        has_mesh: whether to use the face mesh. By default, if it is needed and available.

    Attributes:
        notices: warnings that a reader of the results must get.
        producers: the record's entry for each estimator, by its name.
    """

    def __init__(
        self,
        model: ModelNames = BUNDLED_NAMES,
        face: str | None = None,
        measures: bool = True,
        estimators: Sequence[FaceEstimator] = (),
        *,
        detector: str | None = None,
        has_mesh: bool | None = None,
    ) -> None:
        names = [model] if isinstance(model, Path | str | Model) else list(dict.fromkeys(model))
        self._arguments = names, face, measures, estimators
        self.models = [n if isinstance(n, Model) else Model(n) for n in names or BUNDLED_NAMES]
        notices = dict.fromkeys(notice for model in self.models for notice in model.card.notices)
        self.notices = [f"In training, {notice}" for notice in notices]
        requested = [*(measure() for measure in MEASURES if measures), *estimators]
        self.has_mesh = any(e.needs_mesh for e in requested) if has_mesh is None else has_mesh
        try:
            if self.has_mesh:
                load_mesh_model()
        except InputError as error:
            if has_mesh:
                raise
            self.has_mesh = False
            self.notices.append(f"{MESH_NOTICE}, which a run with it adds: {error}")
        requested = [e for e in requested if self.has_mesh or not e.needs_mesh]
        self.layout = RowLayout([*map(ModelEstimator, self.models), *requested])
        self.producers = {
            e.name: e.describe_producer(self.has_mesh) for e in self.layout.estimators
        }
        for loaded, column_names in zip(self.models, self.layout.names, strict=False):
            failures = describe_failed_labels(loaded.card.scores.get("test", {}))
            self.notices += [
                f"{column_names[name]} {failures[name]}"
                for name in column_names
                if name in failures
            ]
        methods = {model.signature.face.method for model in self.models} - {None}
        if len(methods) > 1 and not face:
            raise InputError("The models find faces in different ways. Choose one with --face.")
        self._method, self._detector = face or next(iter(methods), None), detector or "yunet"
        if self._method in (None, "yunet") and self._detector == "yunet":
            try:
                fetch_yunet_weights()
            except InputError as error:
                if face or detector:
                    raise
                self._detector = "viola_jones"
                self.notices.append(f"{DETECTOR_NOTICE}: {error}")

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker loads the models itself, but uses the driver's detector and mesh."""
        constructor = partial(EstimatorSet, detector=self._detector, has_mesh=self.has_mesh)
        return constructor, self._arguments, {"notices": self.notices}

    def select_face_method(self, first_image: np.ndarray) -> str:
        """A head on black is cropped as FERA17's are, for models trained on such heads."""
        if self._method:
            return self._detector if self._method == "yunet" else self._method
        expects_head = {
            "fera17" in model.card.corpus.lower() or model.card.label_source == "synthetic"
            for model in self.models
        }
        is_on_black = True in expects_head and Foreground.has_black_border(first_image)
        if not (is_on_black and Foreground().detect_faces(first_image)):
            return self._detector
        if False in expects_head:
            raise MediaError(
                "It shows a head on black. Some of the models expect the whole head, and others "
                "a detected face, so either crop would change the others' scores. Analyse it "
                "with one kind of model at a time, or choose with --face."
            )
        return "foreground"

    def create_tracker(self, method: str) -> FaceCropper:
        """Return a tracker for one clip, whose boxes are the same whichever estimators run."""
        faces = FaceCropper(method, self.has_mesh)
        for model in self.models:
            faces.prepare_alignment(model.signature.face)
        return faces
