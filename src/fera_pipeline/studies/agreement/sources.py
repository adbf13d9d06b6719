"""The two kinds of input to a comparison: stored results, and a coding in any corpus format."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.label_names import normalize_label_name
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings.recordings import Recordings, are_related_directories
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.labels.selection import parse_label_list
from fera_pipeline.results.events import detect_events, list_label_columns
from fera_pipeline.results.face_series import extract_face_series
from fera_pipeline.results.reader import scan_results
from fera_pipeline.studies.manifest import Recording
from fera_pipeline.studies.trials import POSITION_COLUMNS, select_face
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN, VIDEO_SUFFIX_PATTERN


class Video(NamedTuple):
    """`name` is a path from the source's root. `face` is a selection such as `left`, or ""."""

    name: str
    path: Path
    participant: str = ""
    face: str = ""


@dataclass(frozen=True)
class Track:
    """One face's (frames,) values: decisions as `<label>_c`, intensities as `_r`, and scores.

    `<label>_e` is 1 within an event. A model's events are smoothed, so differ from its decisions.

    Attributes:
        numbers: the frame numbers.
        frames: None for labels by frame number, whose times are those of their video.
        is_nominal: the video is missing, so `frames` are an even grid.
        page_path: the page that plays the video.
    """

    numbers: np.ndarray
    frames: Intervals | None
    values: dict[str, np.ndarray]
    is_nominal: bool = False
    face_id: int | None = None
    page_path: Path | None = None


class VideoIndex:
    """Finds a video that another source names, perhaps under another root or suffix."""

    def __init__(self, videos: Sequence[Video]) -> None:
        self._videos = videos
        self._indices: dict[Path | str, list[int]] = defaultdict(list)
        for index, video in enumerate(videos):
            self._indices[video.path].append(index)
            self._indices[_normalize_name(video.name).name].append(index)

    def find_indices(self, video: Video) -> list[int]:
        """The entries of the same video: one for each face. Empty if it is unknown or ambiguous."""
        if indices := self._indices.get(video.path):
            return indices
        name, by_name = _normalize_name(video.name), defaultdict(list)
        for index in self._indices.get(name.name, ()):
            other = self._videos[index]
            if are_related_directories(name.parent, _normalize_name(other.name).parent):
                by_name[other.name].append(index)
        exact = [other for other in by_name if _normalize_name(other) == name]
        matches = [video.name] if video.name in by_name else exact or list(by_name)
        return by_name[matches[0]] if len(matches) == 1 else []


def strip_suffix(name: str) -> str:
    return re.sub(f"(?i)(?:{VIDEO_SUFFIX_PATTERN}|{IMAGE_SUFFIX_PATTERN})$", "", name)


def _normalize_name(name: str) -> Path:
    return Path(PurePosixPath("/", strip_suffix(fold_name(name))))


@dataclass
class Source:
    """A coding: a track for each of `videos`.

    Attributes:
        training_people: the fingerprints of the people that a model was trained on.
        second_coder: the coding of those videos that have a second one.
    """

    path: Path
    videos: list[Video] = field(default_factory=list)
    tracks: list[Track] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    is_model: bool = False
    training_people: Collection[str] = ()
    second_coder: Source | None = None

    def read_track(self, index: int, face: str, labels: Sequence[str]) -> Track:
        return self.tracks[index]


class ResultSource(Source):
    """The output of `fera analyze` or of OpenFace. Rows are read on demand."""

    def __init__(self, path: Path) -> None:
        self.results, skipped = scan_results(path)
        if not self.results:
            cause = next(iter(skipped.values()), "Name the --out of fera analyze.")
            raise InputError(f"{path} holds no results of fera analyze or OpenFace. {cause}")
        models = [model for result in self.results for model in result.record.models.values()]
        super().__init__(
            path,
            [Video(r.source.title, r.source.path, r.record.participant) for r in self.results],
            labels=list(dict.fromkeys(name for result in self.results for name in result.labels)),
            notices=[f"Not read as results: {reason}" for reason in skipped.values()],
            is_model=True,
            training_people={person for model in models for person in model.seen_people},
        )

    def locate_videos(self, directory: Path | None) -> dict[str, Path]:
        """By stem, the recorded video, or else that of its name under `directory`."""
        if directory and not directory.is_dir():
            raise InputError(f"--videos: there is no directory {directory}. Check the path.")
        root = (directory or (self.path if self.path.is_dir() else self.path.parent)).resolve()
        recordings = Recordings(CorpusBuilder(SourceSettings(), root))
        paths = {}
        for stem, (path, title, _) in ((result.stem, result.source) for result in self.results):
            if not path.is_file() and (match := recordings.locate_video(title, root)).is_file():
                path = match
            paths[stem] = path if strip_suffix(path.name) != path.name else Path(f"{path}.mp4")
        return paths

    def read_track(self, index: int, face: str, labels: Sequence[str]) -> Track:
        result = self.results[index]
        columns, min_seconds = result.record.columns, result.record.made_from.shortest_event
        names = list_label_columns(labels, columns)
        rows = result.read_rows([*names, *POSITION_COLUMNS])
        face_id = select_face(result, rows, face, Recording(result.source, result.stem))
        series = extract_face_series(rows, face_id, names)
        events = detect_events(series, labels, min_seconds, columns)
        for label_index, label in enumerate(labels):
            selected = events[events["label_index"] == label_index]
            spans = Intervals.from_bounds(selected["onset_frame"], selected["offset_frame"] + 1)
            series.values[f"{label}_e"] = spans.find_covered(series.numbers)
        page_path = result.path.with_name(Path(result.link).name)
        return Track(
            *series,
            face_id=face_id,
            page_path=page_path if page_path.suffix == ".html" else None,
        )


def select_shared_labels(requested: Sequence[str], sources: Sequence[Source]) -> list[str]:
    """The `requested` labels, or by default all that every source has."""
    shared = {
        normalize_label_name(label): label
        for label in sources[0].labels
        if all(label in source.labels for source in sources)
    }
    names = [name for name in parse_label_list(requested) if name != "all"]
    if not shared or (missing := [name for name in names if name not in shared]):
        cause = f"{' '.join(missing)} is not in" if shared else "No label is in"
        listing = "; ".join(f"{source.path} has {' '.join(source.labels)}" for source in sources)
        raise InputError(f"{cause} every input: {listing}. Choose among the shared labels.")
    return [shared[name] for name in dict.fromkeys(names)] or sorted(shared.values())
