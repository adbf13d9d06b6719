"""The interface of a format's reader, and the builder to which it adds clips and labels."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import MAX_LABELS, Corpus, build_clip_table
from fera_pipeline.corpora.directory import CorpusDirectory, TooLargeError
from fera_pipeline.corpora.directory import Purpose as Purpose
from fera_pipeline.corpora.tables.cells import MAX_FRAME
from fera_pipeline.corpora.tables.text_table import TableLayout

MAX_LABELLED_FRAMES = 10_000_000

Levels = Mapping[str, np.ndarray]
"""Label name to (frames,) levels, as `cells` defines them."""


class CorpusBuilder(CorpusDirectory):
    """Collects the clips and labels of one corpus.

    Attributes:
        coder_index: read only this one of each video's coders, instead of merging them.
        coder_count: with `coder_index`, the largest number of coders of one video.
    """

    requires_subjects = True
    coder_index: int | None = None
    coder_count = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        self._clips: list[dict[str, Any]] = []
        self._images: list[tuple[str, int, str]] = []
        self._frames: dict[str, np.ndarray] = {}
        self._frame_count = 0
        self._names: set[str] = set()
        self._labels: dict[str, Levels] = {}
        self._intensities: dict[str, Levels] = {}

    def add_labels(
        self,
        performance: str,
        frames: np.ndarray,
        levels: Levels,
        intensities: Levels | None = None,
        threshold: float = 1,
    ) -> None:
        """Labels for `frames` (from 0). `corpus.threshold` overrides `threshold`."""
        order = np.argsort(frames, kind="stable")
        if frames.min(initial=0) < 0:
            raise InputError("a frame number lies before the first frame. Correct it.")
        if frames.max(initial=0) > MAX_FRAME:
            raise InputError(f"a frame number is past the limit of {MAX_FRAME:,}. Correct it.")
        if (np.diff(frames[order]) == 0).any():
            raise InputError("a frame is listed twice. Keep one row for each frame.")
        if performance in self._frames:
            raise InputError(f"another file already labels {performance}. Keep one of them.")
        if self._frame_count + len(frames) > MAX_LABELLED_FRAMES:
            raise TooLargeError(
                f"{self.root}: over {MAX_LABELLED_FRAMES:,} labelled frames. Split the corpus."
            )
        self._names.update(levels)
        if len(self._names) > MAX_LABELS:
            raise TooLargeError(f"{self.root}: over {MAX_LABELS} AUs or other labels. Remove some.")
        min_level = self.settings.threshold or threshold
        self._frame_count += len(frames)
        self._frames[performance] = frames[order]
        self._labels[performance] = {
            name: np.where(np.isnan(level), UNKNOWN, level >= min_level).astype(np.int8)[order]
            for name, level in levels.items()
        }
        self._intensities[performance] = {
            name: np.where(np.isinf(level), np.nan, level)[order]
            for name, level in (intensities or {}).items()
        }

    def add_clip(self, clip: str, media: Path, **columns: Any) -> None:
        """A row of `build_clip_table`. It is kept if its media is missing, for the statistics."""
        self._clips.append({"clip": clip, "media": str(media), **columns})

    def add_images(
        self, clip: str, numbered: Mapping[int, str], first: int, **columns: Any
    ) -> None:
        """A clip of numbered images, of which `first` is frame 0. Missing images are recorded."""
        files = {number - first: numbered[number] for number in sorted(numbered) if number >= first}
        missing = sum(frame not in files for frame in self._frames[clip].tolist())
        if files and missing:
            self.add_exclusion(
                clip, "labelled frames have no image. Restore any that you have.", missing
            )
        self._images += [(clip, frame, path) for frame, path in files.items()]
        directory = Path(min(files.values())).parent if files else self.root / clip
        self.add_clip(
            clip, directory, kind="images", frame_rate=self.settings.frame_rate, **columns
        )

    def build_corpus(self, name: str, standard: Iterable[str] = (), **fields: Any) -> Corpus:
        """All that was added. A label that is unknown throughout is not one of the corpus's."""
        if not self._clips or not self._frame_count:
            raise self.create_empty_error()
        labels = self._build_table(self._labels, UNKNOWN, np.int8)
        uncoded = [label for label in labels.columns[2:] if labels[label].max() == UNKNOWN]
        if len(uncoded) < len(labels.columns[2:]):
            labels = labels.drop(columns=uncoded)
        has_intensities = any(self._intensities.values())
        images = pd.DataFrame(self._images, columns=["clip", "frame", "path"])
        return Corpus(
            name,
            build_clip_table(self._clips),
            labels,
            images=images if self._images else None,
            exclusions=self.get_exclusions(),
            standard_labels=tuple(label for label in standard if label in labels),
            intensities=self._build_table(self._intensities, np.nan, np.float32)
            if has_intensities
            else None,
            **fields,
        )

    def _build_table(self, blocks: Mapping[str, Levels], fill: float, dtype: type) -> pd.DataFrame:
        performances = sorted(self._frames)
        frames = [self._frames[performance] for performance in performances]
        counts = [len(block) for block in frames]
        names = sorted({name for block in blocks.values() for name in block})
        columns: dict[str, Any] = {name: np.full(sum(counts), fill, dtype) for name in names}
        for performance, stop, count in zip(performances, np.cumsum(counts), counts, strict=True):
            for name, values in blocks[performance].items():
                columns[name][stop - count : stop] = values
        keys = {
            "performance": pd.array(performances, str).repeat(counts),
            "frame": np.concatenate(frames).astype(np.int64),
        }
        return pd.DataFrame(keys | columns)


class Format(NamedTuple):
    """A reader, and the files by which its format is detected.

    Attributes:
        read: the reader.
        file_patterns: an example of each kind of file, and its pattern. Labels come first.
        layout: the label files' layout, where their names alone do not identify the format.
        distinctive_suffixes: label file suffixes that identify the format alone.
    """

    read: Callable[[CorpusBuilder], Corpus]
    file_patterns: Mapping[str, str]
    layout: TableLayout | None = None
    distinctive_suffixes: tuple[str, ...] = ()
