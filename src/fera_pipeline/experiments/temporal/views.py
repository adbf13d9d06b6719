"""View experts (He et al.; Romero et al.): the view of each frame, and the experts' objective."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from torch import Tensor

from fera_pipeline.core.cache import Store, StoredClips, read_rows, write_entry
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.evaluation.metrics import compute_epoch_scores
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.losses import MultiLabel
from fera_pipeline.vision.detectors import get_detector
from fera_pipeline.vision.pose import FaceGeometry
from fera_pipeline.vision.tracking import TrackedFace

FRONTAL_DEGREES = 20
MAX_VIEW_COUNT = 32
# By pitch, then yaw. Left and right are the picture's.
POSE_VIEWS = (
    *("down left", "down", "down right"),
    *("left", "frontal", "right"),
    *("up left", "up", "up right"),
)


def find_views(
    volumes: Volumes, crops: StoredClips, store: Store
) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the views' names, and (timesteps,) the index of each timestep's, or `UNKNOWN`.

    They are the corpus's `view` column if that has several values, and else bins of head pose.
    """
    clip_indices, starts, stops = volumes.segments.T
    clip_indices = clip_indices.repeat(stops - starts)
    views = volumes.clips.reindex(columns=["view"])["view"].astype("string").replace("", None)
    indices, names = views.iloc[clip_indices].factorize(sort=True)
    if len(names) < 2:
        poses = _store_pose_views(volumes, clip_indices, crops, store)
        present = np.unique(poses[poses != UNKNOWN])
        indices = np.where(poses == UNKNOWN, UNKNOWN, np.searchsorted(present, poses))
        names = [POSE_VIEWS[index] for index in present]
    if not 2 <= len(names) <= MAX_VIEW_COUNT:
        raise InputError(
            f"model.view_experts needs 2 to {MAX_VIEW_COUNT} views, but the corpus's `view` column "
            f"or its head poses give {len(names)}. Add views, as with corpus.views, or unset it."
        )
    return tuple(names), indices


def _store_pose_views(
    volumes: Volumes, clip_indices: np.ndarray, crops: StoredClips, store: Store
) -> np.ndarray:
    sources = [crops.entries[clip] for clip in volumes.clips["clip"]]
    source_names = [source.name for source in sources]
    entry = store.get_entry_path("features", POSE_VIEWS, source_names, clip_indices, volumes.source)
    if not entry.exists():
        pairs = zip(clip_indices, volumes.source, strict=True)
        images = (read_rows(sources[index])[row] for index, row in pairs)
        with write_entry(entry) as directory:
            np.save(directory / "views.npy", list(map_in_threads(classify_pose, images)))
    return np.load(entry / "views.npy")


def classify_pose(crop: np.ndarray) -> int:
    """Return the index in `POSE_VIEWS` of a (size, size, 3) RGB crop, or `UNKNOWN`."""
    image = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), (96, 96), None, 0, 0, cv2.INTER_AREA)
    faces = get_detector("yunet").detect_faces(
        cv2.copyMakeBorder(image, *[16] * 4, cv2.BORDER_CONSTANT)
    )
    if not faces:
        return UNKNOWN
    face = TrackedFace(faces[0], 0, 0, faces[0], keypoints=faces[0].keypoints)
    angles = FaceGeometry.from_faces([face]).angles[0, :2]
    column, row = np.digitize(angles, [-FRONTAL_DEGREES, FRONTAL_DEGREES])
    return int(3 * row + column)


@dataclass
class ViewExpertObjective(MultiLabel):
    """For the outputs of `ViewExperts` in training. An expert's targets are its own view's."""

    label_count: int

    @classmethod
    def create(cls, objective: MultiLabel, view_indices: np.ndarray, view_count: int) -> Self:
        labels, unknown = objective.targets, np.int8(UNKNOWN)
        is_view = view_indices[:, None] == np.arange(view_count)
        experts = np.where(is_view[..., None], labels[:, None], unknown).reshape(len(labels), -1)
        views = np.where(is_view.any(axis=1, keepdims=True), is_view, unknown)
        label_count = labels.shape[1]
        weights = objective.weights.new_ones(2, (1 + view_count) * label_count + view_count)
        weights[:, :-view_count] = objective.weights.repeat(1, 1 + view_count)
        return cls(np.hstack([labels, experts, views]), weights, label_count)

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        label_count, logits = self.label_count, outputs.numpy()
        view_count = (targets.shape[1] - label_count) // (label_count + 1)
        predicted = logits[:, -view_count:].argmax(axis=1, keepdims=True)
        is_correct = np.take_along_axis(targets[:, -view_count:], predicted, axis=1)
        accuracy = (is_correct == 1).sum() / max((is_correct != UNKNOWN).sum(), 1)
        scores = compute_epoch_scores(targets[:, :label_count], logits[:, :label_count])
        return scores | {"view_accuracy": float(accuracy)}
