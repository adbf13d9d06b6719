"""Blinks, from the course of the eyes' aperture."""

from collections.abc import Sequence

import numpy as np

from fera_pipeline.inference.estimators.base import FaceBatch, LabelEstimator, TrackState
from fera_pipeline.vision import actions

CONTEXT_SECONDS = 2 * actions.BLINK_CONTEXT_SECONDS


class Blinks(LabelEstimator):
    labels, unit = ("AU45",), "blink"
    needs_mesh = reads_other_frames = True

    def start_track(self, is_live: bool) -> TrackState:
        return _BlinkTrack(is_live)


class _BlinkTrack(TrackState):
    """Delays each frame by `CONTEXT_SECONDS`. Live, it scores a blink once that has ended."""

    def __init__(self, is_live: bool) -> None:
        self._is_live, self._face_count, self._pending_count = is_live, 0, 0
        self._times = self._apertures = np.empty(0)

    def push_faces(self, batch: FaceBatch, is_last: bool) -> Sequence[np.ndarray]:
        if batch.faces:
            self._face_count += len(batch.faces)
            self._pending_count += len(batch.faces)
            self._times = np.append(self._times, [face.time for face in batch.faces])
            apertures = actions.measure_eye_aperture(batch.geometry)
            self._apertures = np.append(self._apertures, apertures)
        times, apertures = self._times, self._apertures
        start, stop = len(times) - self._pending_count, len(times)
        if not (is_last or self._is_live):
            stop = int(times.searchsorted(times[-1] - CONTEXT_SECONDS))
        if stop <= start:
            return []
        if self._is_live:
            ends = range(start + 1, stop + 1)
            scores = np.array([actions.score_latest_blink(times[:i], apertures[:i]) for i in ends])
        elif self._face_count == 1:  # a still cannot show a blink
            scores = np.full(1, np.nan)
        else:
            scores = actions.score_blinks(times, apertures)[start:stop]
        self._pending_count -= stop - start
        is_context = times >= times[stop - 1] - 2 * CONTEXT_SECONDS
        self._times, self._apertures = times[is_context], apertures[is_context]
        return list(scores[:, None])
