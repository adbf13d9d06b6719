"""The thumbnails that a video's page shows, collected while its frames pass."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from fera_pipeline.inference.first_pass import FrameSample
from fera_pipeline.inference.layout import RawRows, RowLayout
from fera_pipeline.results.schema import list_labels

MAX_FACE_COUNT = 64
type Peaks = dict[tuple[int, str], tuple[int, np.ndarray]]
"""By `face_id` and label, the frame with the highest score and its RGB thumbnail."""


class PeakCollector:
    """Keeps each person's thumbnails at their highest scores, and all in `frame_numbers`.

    Attributes:
        thumbnails: those in `frame_numbers`, by person and frame.
    """

    def __init__(self, layout: RowLayout, frame_numbers: Collection[int] = ()) -> None:
        self._layout, self._frame_numbers = layout, frame_numbers
        self._labels = list_labels(layout.columns)
        self._peaks: dict[int, dict[str, tuple[float, int, np.ndarray]]] = {}
        self.thumbnails: dict[tuple[int, int], np.ndarray] = {}

    def add_frames(self, frames: Sequence[FrameSample], raw: RawRows) -> None:
        images = [f.thumbnail for frame in frames for f in frame.faces if f.thumbnail is not None]
        numbers, people = raw.faces[:, :2].T.astype(int).tolist()
        for number, person, image in zip(numbers, people, images, strict=True):
            if number in self._frame_numbers:
                self.thumbnails[person, number] = image
        values = self._layout.compute_values(raw.outputs)
        scores = np.reshape([values[n] for n in self._labels], (len(self._labels), len(images)))
        for person in set(people):
            if person not in self._peaks and len(self._peaks) >= MAX_FACE_COUNT:
                continue
            peaks = self._peaks.setdefault(person, {})
            masked = np.where(np.equal(people, person) & ~np.isnan(scores), scores, -1)
            maxima = zip(self._labels, masked.max(1), masked.argmax(1), strict=True)
            for name, score, index in maxima:
                if score > peaks.get(name, [-1])[0]:
                    peaks[name] = score, numbers[index], images[index]

    def get_peaks(self, face_ids: Mapping[int, int]) -> Peaks:
        """`face_ids` are by the tracker's person. Of several with one id, the highest is kept."""
        peaks = [
            (peak, (face_id, name))
            for person, face_id in face_ids.items()
            for name, peak in self._peaks.get(person, {}).items()
        ]
        highest = {key: peak[1:] for peak, key in sorted(peaks, key=lambda item: item[0][0])}
        return {key: highest[key] for _, key in peaks}
