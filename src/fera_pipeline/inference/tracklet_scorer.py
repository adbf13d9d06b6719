"""Scoring a tracklet, one face in consecutive frames, as a stream. The store gives equal scores."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.intervals import FrameResampler
from fera_pipeline.models.model import Model
from fera_pipeline.store.flows import find_previous_frames
from fera_pipeline.vision.cropping import Crop


class _SlidingBuffer[Item](list[Item]):
    """The items from index `start` to `stop` of a long sequence."""

    start = 0

    @property
    def stop(self) -> int:
        return self.start + len(self)

    def get_item(self, index: int) -> Item:
        return self[index - self.start]

    def discard_before(self, index: int) -> None:
        count = min(max(index - self.start, 0), len(self))
        del self[:count]
        self.start += count


class _Frame(NamedTuple):
    """A crop, the timestep nearest to it, and the crop that its optical flow starts from."""

    timestep: int
    crop: Crop
    previous_crop: Crop | None


class TrackletScorer:
    """No score depends on how the frames are divided among calls, and memory is bounded.

    Attributes:
        output_sum, timestep_count: of the raw outputs so far, for a per-person baseline.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._frame_rate = model, model.card.frame_rate
        self._resampler = FrameResampler(self._frame_rate if model.signature.is_temporal else None)
        self._flow_sources: deque[Crop] = deque()
        self._frames = _SlidingBuffer[_Frame]()
        # These four have an item for each timestep.
        self._sampled_frames = _SlidingBuffer[_Frame]()
        self._features = _SlidingBuffer[np.ndarray]()
        self._head_inputs = _SlidingBuffer[np.ndarray]()
        self._outputs = _SlidingBuffer[np.ndarray]()
        self._pending_timesteps: deque[int] = deque()  # of the frames without a result yet
        self.output_sum: np.ndarray | float = 0.0
        self.timestep_count = 0

    def push(self, crops: Sequence[Crop], is_last: bool) -> list[np.ndarray]:
        """Return raw outputs for the pending frames whose context is known: all, if `is_last`."""
        if crops:
            timesteps, indices = self._resampler.push_frames(np.array([c.time for c in crops]))
            self._frames += [
                _Frame(timestep, crop, self._find_previous_crop(crop))
                for timestep, crop in zip(timesteps.tolist(), crops, strict=True)
            ]
            self._sampled_frames += map(self._frames.get_item, indices)
            self._pending_timesteps += timesteps.tolist()
        if is_last:
            self._sampled_frames += map(self._frames.get_item, self._resampler.flush_timesteps())
        self._frames.discard_before(self._frames.stop - 1)
        self._extract_features(is_last)
        self._run_head(is_last)
        results = []
        while self._pending_timesteps and self._pending_timesteps[0] < self._outputs.stop:
            results.append(self._outputs.get_item(self._pending_timesteps.popleft()))
        self._outputs.discard_before(self._outputs.stop - 1)
        return results

    def _find_previous_crop(self, crop: Crop) -> Crop | None:
        if not self._model.signature.uses_flow:
            return None
        self._flow_sources.append(crop)
        if len(self._flow_sources) == 1:
            return None
        times = np.array([source.time for source in self._flow_sources])
        for _ in range(find_previous_frames(times, self._frame_rate)[-1]):
            self._flow_sources.popleft()
        return self._flow_sources[0]

    def _extract_features(self, is_last: bool) -> None:
        model, frames, features = self._model, self._sampled_frames, self._features
        context, head_inputs = model.signature.feature_context, self._head_inputs
        window, clipped = _get_window(features.stop, frames.stop, context, is_last)
        if len(window):
            images = {i: model.preprocess_inputs(*frames.get_item(i)[1:]) for i in set(clipped)}
            inputs = list(map(np.stack, zip(*map(images.__getitem__, clipped), strict=True)))
            for batch in inputs if model.signature.pads_with_black else ():
                batch[window != clipped] = 0
            features += list(model.extract_features(inputs))
        # The store has a row for each frame, so the timesteps that repeat a frame share its row.
        index = head_inputs.stop
        while head_inputs.stop < features.stop:
            index = frames.get_item(head_inputs.stop).timestep if any(context) else head_inputs.stop
            if index >= features.stop:
                break
            head_inputs.append(features.get_item(index))
        frames.discard_before(min(head_inputs.stop, features.stop - context[0]) - 1)
        features.discard_before(min(index, frames[0].timestep if frames else 0) - 1)

    def _run_head(self, is_last: bool) -> None:
        model, context = self._model, self._model.signature.head_context
        window, clipped = _get_window(self._outputs.stop, self._head_inputs.stop, context, is_last)
        if not len(window):
            return
        rows = np.stack([self._head_inputs.get_item(timestep) for timestep in clipped])
        if model.padding_row is not None:
            rows[window != clipped] = model.padding_row
        raw = model.run_head(rows)
        self._outputs += list(raw)
        self.output_sum += raw.sum(axis=0, dtype=np.float64)
        self.timestep_count += len(raw)
        self._head_inputs.discard_before(self._outputs.stop - context[0] - 1)


def _get_window(
    output_count: int, input_count: int, context: tuple[int, int], is_last: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the timesteps that new outputs read, and the same clipped to the existing inputs."""
    stop = input_count if is_last else input_count - context[1]
    length = stop - output_count + sum(context) if stop > output_count else 0
    window = output_count - context[0] + np.arange(length)
    return window, window.clip(0, max(input_count - 1, 0))
