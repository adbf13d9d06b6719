"""Detection of each input's kind, and reading of a coding as tracks."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.intervals import Intervals
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import EXPRESSIONS, normalize_label_name
from fera_pipeline.corpora.codings.headings import LABEL_PREFIX
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.detection import detect_format
from fera_pipeline.corpora.directory import CorpusDirectory
from fera_pipeline.corpora.registry import read_source
from fera_pipeline.corpora.review import RECORD_SUFFIX
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.tables.text_table import TABLE_SUFFIX
from fera_pipeline.corpora.timed_labels import TimedBuilder
from fera_pipeline.results.reader import scan_results
from fera_pipeline.studies.agreement.label_discovery import list_candidate_labels
from fera_pipeline.studies.agreement.sample_record import (
    RECORD_NAME,
    SECOND_CODER_DIRECTORY,
    read_sample_record,
)
from fera_pipeline.studies.agreement.sources import ResultSource, Source, Track, Video, VideoIndex

RESULTS, SAMPLE = "results", "sample"

type FindTimes = Callable[[Video], np.ndarray | None]


def open_sources(
    paths: Sequence[Path],
    formats: Sequence[str | None],
    settings: SourceSettings,
    requested: Collection[str] = (),
) -> list[Source]:
    """A source for each path. A name that is no AU is a label if two of the inputs have it."""
    results: dict[int, Source] = {}
    candidates: dict[int, Collection[str]] = {}
    configs = []
    for index, (path, name) in enumerate(zip(paths, formats, strict=True)):
        if not path.exists():
            raise InputError(f"{path}: there is no such file or directory. Check the path.")
        directory = CorpusDirectory(settings.model_copy(update={"root": str(path)}), path.resolve())
        name = name or _detect_kind(directory)
        configs.append(directory.settings.model_copy(update={"format": name}))
        if name in (RESULTS, "openface"):
            results[index] = ResultSource(path)
            candidates[index] = results[index].labels
        elif name == SAMPLE:
            candidates[index] = read_sample_record(path).labels
        else:
            is_lab_format = name in ("table", "elan")
            candidates[index] = list_candidate_labels(directory) if is_lab_format else EXPRESSIONS

    find_times = _create_time_finder(next(iter(results.values()), None))
    sources = []
    for index, (path, config) in enumerate(zip(paths, configs, strict=True)):
        others = [name for other, names in candidates.items() if other != index for name in names]
        shared = set(map(normalize_label_name, [*others, *requested]))
        rename = {
            n: LABEL_PREFIX + n for n in candidates[index] if normalize_label_name(n) in shared
        }
        config = config.model_copy(update={"rename": settings.rename | rename | settings.rename})
        read = _read_sample if config.format == SAMPLE else _read_coding
        sources.append(results.get(index) or read(path, config, find_times))
    return sources


def _detect_kind(directory: CorpusDirectory) -> str:
    """`RESULTS`, `SAMPLE` or a corpus format."""
    if not directory.label_file and (directory.root / RECORD_NAME).is_file():
        return SAMPLE
    paths = directory.find_label_files(rf"labels{TABLE_SUFFIX}|[^/]+\.(?:eaf|fera\.json)")
    depth = min((len(path.parts) for path in paths), default=0)
    names = [path.name.lower() for path in paths if len(path.parts) == depth]
    if any(name.endswith(RECORD_SUFFIX) for name in names):
        return RESULTS
    if any(name.startswith("labels.") and not name.endswith(".eaf") for name in names):
        return "table"
    if any(name.endswith(".eaf") for name in names):
        return "elan"
    with suppress(InputError):
        if directory.label_file and scan_results(directory.label_file).results:
            return RESULTS
    with suppress(InputError):
        name = detect_format(directory.settings).name
        if not directory.label_file or name in ("elan", "fer2013"):
            return name
    return RESULTS if not directory.label_file and scan_results(directory.root).results else "table"


def _create_time_finder(source: Source | None) -> FindTimes:
    """A video's frame times from stored results, if they are its own or it is missing."""
    index = VideoIndex(source.videos if source else [])

    def find_times(video: Video) -> np.ndarray | None:
        if not source or not (matches := index.find_indices(video)):
            return None
        track = source.read_track(matches[0], "", [])
        assert track.frames is not None
        is_complete = track.numbers[-1] + 1 == len(track.numbers)
        if video.path.is_file() and not (
            is_complete and source.videos[matches[0]].path == video.path
        ):
            return None
        return interpolate_times(track, track.frames)

    return find_times


def interpolate_times(track: Track, frames: Intervals) -> np.ndarray:
    """The time of every frame from 0, though `track` may hold only every nth."""
    stride = int(np.diff(track.numbers).min(initial=np.iinfo(int).max)) if len(frames) > 1 else 1
    numbers = np.append(track.numbers, track.numbers[-1] + stride)
    times = np.append(frames.starts, frames.ends[-1])
    if numbers[0] > 0:  # extrapolate to frame 0, so that the times rise throughout
        step = (times[-1] - times[0]) / (numbers[-1] - numbers[0])
        numbers, times = np.append(0, numbers), np.append(times[0] - numbers[0] * step, times)
    return np.interp(np.arange(numbers[-1]), numbers, times)


def _read_coding(
    path: Path, settings: SourceSettings, find_times: FindTimes, coder_index: int = 0
) -> Source:
    def find_video_times(video_path: Path) -> np.ndarray | None:
        return find_times(Video(builder.get_relative_name(video_path), video_path))

    builder = TimedBuilder(settings, "evaluation", find_video_times)
    builder.coder_index = coder_index
    source = Source(path)
    _add_tracks(source, builder, corpus := read_source(builder))
    source.is_model = corpus.label_source == "model"
    source.notices += [
        f"{path.name}: {location}: {reason}"
        for location, reason, _ in corpus.exclusions
        if not reason.startswith(("no labels", "not read"))
    ]
    if builder.coder_count > 1 and not coder_index:
        source.second_coder = _read_coding(path, settings, find_times, 1)
        source.notices.append(
            f"{path.name} has up to {builder.coder_count} coders for a video. The first by name is "
            "its coder, and the next its second coder."
        )
    return source


def _read_sample(
    path: Path, settings: SourceSettings, find_times: FindTimes, subdirectory: str = ""
) -> Source:
    """Each file is read alone, since two may describe different faces in one video."""
    record, source = read_sample_record(path), Source(path / subdirectory)
    spans = {span.file: span for span in record.spans if span.second_coder or not subdirectory}

    def find_linked_times(video: Video, linked_path: Path) -> Any:
        return find_times(video._replace(path=linked_path))

    for file, span in spans.items():
        video = Video(span.video, Path(span.video_path), span.participant, str(span.face_id))
        update = {"format": "elan", "root": str(source.path / file), "gaps": "unknown"}
        builder = TimedBuilder(
            settings.model_copy(update=update),
            "evaluation",
            partial(find_linked_times, video),
            is_isolated=True,
        )
        try:
            if not builder.label_file:
                raise InputError("the file is missing. Restore it.")
            _add_tracks(source, builder, read_source(builder), video)
            reasons = [exclusion.reason for exclusion in builder.get_exclusions()]
        except InputError as error:
            reasons = [exclusion.reason for exclusion in builder.get_exclusions()] or [str(error)]
        source.notices += [f"{Path(subdirectory, file).as_posix()}: {text}" for text in reasons]
    if not subdirectory:
        if not source.videos:
            raise InputError(f"{path}: no file is coded yet. {source.notices[0]}")
        second = _read_sample(path, settings, find_times, SECOND_CODER_DIRECTORY)
        source.second_coder = second if second.videos else None
        source.notices += second.notices
    return source


def _add_tracks(
    source: Source, builder: TimedBuilder, corpus: Corpus, video: Video | None = None
) -> None:
    source.labels = sorted({*source.labels, *corpus.label_names})
    rows_by_performance = corpus.labels.groupby("performance").indices
    for clip in corpus.clips[corpus.clips["performance"].isin(rows_by_performance)].itertuples():
        rows, media = rows_by_performance[clip.performance], Path(clip.media)
        numbers = corpus.labels["frame"].to_numpy()[rows]
        times = builder.frame_times.get(media)
        frame_count = max(numbers[-1] + 1, 0 if times is None else len(times))
        values = {}
        for label in corpus.label_names:
            codes = corpus.labels[label].to_numpy()[rows]
            intensities = np.where(codes == 0, 0, np.nan)
            if corpus.intensities is not None and label in corpus.intensities:
                intensities = np.fmax(intensities, corpus.intensities[label].to_numpy()[rows])
            for suffix, column in (("_c", codes), ("_e", codes), ("_r", intensities)):
                values[label + suffix] = np.full(frame_count, np.nan, np.float32)
                values[label + suffix][numbers] = np.where(codes == UNKNOWN, np.nan, column)
        is_timed = times is not None and len(times) == frame_count
        frames = Intervals.from_timestamps(times) if times is not None and is_timed else None
        is_nominal = media in builder.nominal_videos
        source.tracks.append(Track(np.arange(frame_count), frames, values, is_nominal))
        is_named = clip.subject != builder.get_relative_name(media.with_suffix(""))
        face = "" if clip.main_face == "auto" else clip.main_face
        source.videos.append(video or Video(clip.clip, media, clip.subject * is_named, face))
