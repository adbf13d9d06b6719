"""A coding as levels by frame, for comparison with stored results. The video may be missing."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora import review
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.directory import Purpose
from fera_pipeline.corpora.registry import read_source
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.tables.cells import MAX_FRAME, PRESENT
from fera_pipeline.corpora.tiers.elan_files import read_eaf


class TimedBuilder(CorpusBuilder):
    """A builder that needs no subjects, and asks `find_times` before it decodes a video.

    Args:
        find_times: a video's (frames,) times in seconds, or None if they are not known.
        is_isolated: read only the file `settings.root`, without listing its directory.

    Attributes:
        frame_times: by video, the times that were used.
        nominal_videos: the missing videos, whose times are a grid at `settings.frame_rate`.
    """

    requires_subjects = False

    def __init__(
        self,
        settings: SourceSettings,
        purpose: Purpose,
        find_times: Callable[[Path], np.ndarray | None],
        is_isolated: bool = False,
    ) -> None:
        super().__init__(settings, Path(settings.root or "").expanduser().resolve(), purpose)
        self._find_times = find_times
        self.frame_times: dict[Path, np.ndarray] = {}
        self.nominal_videos: set[Path] = set()
        if is_isolated:
            self.files = []

    def load_frame_times(self, path: Path, min_duration: float = 0) -> np.ndarray:
        if path not in self.frame_times:
            times, frame_rate = self._find_times(path), self.settings.frame_rate
            if times is None and 0 < min_duration * frame_rate < MAX_FRAME and not path.is_file():
                times = np.arange(np.ceil(min_duration * frame_rate) + 1) / frame_rate
                self.nominal_videos.add(path)
            self.frame_times[path] = super().load_frame_times(path) if times is None else times
        return self.frame_times[path]


class ReviewedLevels(NamedTuple):
    """By label, (frames,) levels: NaN not reviewed, 0 absent, 1 to 5 an intensity, inf present."""

    face_id: int | None
    levels: dict[str, np.ndarray]
    notices: Sequence[str]


def read_reviewed_levels(path: Path, times: np.ndarray) -> ReviewedLevels:
    """What a coder reviewed in an `.eaf` file, at the frames that are shown from `times`."""
    document = read_eaf(path)
    face_text = document.properties.get(review.FACE_ID_PROPERTY, "")
    face_id = int(face_text) if face_text.isdecimal() else None
    span_tiers = (review.REVIEWED, review.CHECKING_TIER, review.TRAINING_TIER)
    marked_tiers = {annotation.tier.lower() for annotation in document.annotations}
    if not any(word in tier for tier in marked_tiers for word in span_tiers):
        return ReviewedLevels(face_id, {}, [])
    settings = SourceSettings(format="elan", root=str(path), gaps="unknown", main_face="largest")
    builder = TimedBuilder(settings, "evaluation", lambda video: times, is_isolated=True)
    try:
        corpus = read_source(builder)
    except InputError as error:
        causes = [record.reason for record in builder.get_exclusions()]
        return ReviewedLevels(face_id, {}, causes or [str(error)])
    levels = spread_levels(corpus, np.arange(len(corpus.labels)), len(times))
    return ReviewedLevels(face_id, levels, [record.reason for record in corpus.exclusions])


def spread_levels(corpus: Corpus, rows: np.ndarray, frame_count: int) -> dict[str, np.ndarray]:
    """By label, the (frame_count,) levels in `rows` of `corpus.labels`; NaN in other frames."""
    frames, levels = corpus.labels["frame"].to_numpy()[rows], {}
    for name in corpus.label_names:
        codes = corpus.labels[name].to_numpy()[rows]
        level = np.select([codes == UNKNOWN, codes == 1], [np.nan, PRESENT], 0)
        if corpus.intensities is not None and name in corpus.intensities:
            intensities = corpus.intensities[name].to_numpy()[rows]
            level = np.where((codes == 1) & (intensities > 0), intensities, level)
        levels[name] = np.full(frame_count, np.nan, np.float32)
        levels[name][frames] = level
    return levels
