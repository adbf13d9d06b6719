"""The frames that two sources both describe, joined by video, face and time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.intervals import TIME_TOLERANCE, Intervals
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.studies.agreement.coding_reader import interpolate_times
from fera_pipeline.studies.agreement.sources import Source, Track, Video, VideoIndex, strip_suffix

_VIDEO_SPACING = 1000.0
"""Seconds between videos on the joint time axis; more than any tolerance."""
_MAX_DURATION_RATIO = 1.05


@dataclass(frozen=True)
class PairedFrames:
    """Row-aligned tables of the frames in which both sources know some label.

    Attributes:
        keys: `video`, `face_id`, `page`, `participant`, `trial`, `time` in its video, and `weight`,
            the inverse of the probability of being sampled.
        frames: on one time axis, with a gap between videos.
        reference, compared: the columns of `Track.values`.
    """

    keys: pd.DataFrame
    frames: Intervals
    reference: pd.DataFrame
    compared: pd.DataFrame
    notices: list[str]

    def get_values(self, name: str) -> np.ndarray:
        """(2, frames) a column of the reference and of the compared source; NaN if it has none."""
        tables = self.reference, self.compared
        return np.array([table.reindex(columns=[name])[name] for table in tables], float)


def pair_sources(
    reference: Source,
    compared: Source,
    labels: Sequence[str],
    spans: pd.DataFrame | None,
    frame_rate: float,
) -> PairedFrames:
    """Pair each of the reference's videos.

    Args:
        spans: rows like `SampledSpan`. They give faces, participants, trials and weights, and
            frames outside them are dropped.
        frame_rate: of two codings by frame number whose video is missing.
    """
    index, span_groups = VideoIndex(compared.videos), _SpanGroups(spans)
    decisions = [f"{label}_c" for label in labels]
    parts, notices, unmatched = [], [], []
    offset = unpaired_count = 0
    for video_index, video in enumerate(reference.videos):
        video, video_spans = span_groups.select_spans(video)
        matches = [
            match
            for match in index.find_indices(video)
            if len({video.face, compared.videos[match].face} - {""}) < 2
        ]
        if not matches and all(
            s.path.is_file() and len(s.videos) == 1 for s in (reference, compared)
        ):
            matches = [0]
            notices.append(f"{video.name} and {compared.videos[0].name} are taken to be one video.")
        if len(matches) != 1 or (video_spans is not None and video_spans.empty):
            unmatched += [video.name] * (not matches or video_spans is None or len(matches) > 1)
            continue
        other = compared.videos[matches[0]]
        try:
            tracks = [
                source.read_track(position, video.face or other.face, labels)
                for source, position in ((reference, video_index), (compared, matches[0]))
            ]
            frames, values = _align_tracks(tracks, [video.path, other.path], frame_rate, notices)
        except InputError as error:
            notices.append(f"{video.name} is not compared: {error}")
            continue
        keys = _build_keys(video, other, tracks, frames, video_spans)
        is_known = [table.reindex(columns=decisions).notna().to_numpy() for table in values]
        is_selected = keys["weight"].notna().to_numpy()
        is_paired = (is_known[0] & is_known[1]).any(axis=1) & is_selected
        unpaired_count += (is_known[0].any(axis=1) & is_selected & ~is_paired).sum()
        keys = keys.assign(start=frames.starts + offset, end=frames.ends + offset)
        parts.append([table[is_paired] for table in (keys, *values)])
        offset += np.ceil(frames.ends[-1]) + _VIDEO_SPACING
    if unmatched:
        notices.append(
            f"{len(unmatched)} videos of {reference.path} have no single match in "
            f"{compared.path}: {', '.join(unmatched[:5])}."
        )
    if unpaired_count:
        notices.append(
            f"{unpaired_count:,} frames of {reference.path} are not scored, since "
            f"{compared.path} has {'no face' if compared.is_model else 'no code'} there."
        )
    if not sum(len(part[0]) for part in parts):
        raise InputError(
            " ".join([f"{reference.path} and {compared.path} share no coded frame.", *notices[:3]])
        )
    keys, first, second = (
        pd.concat(tables, ignore_index=True) for tables in zip(*parts, strict=True)
    )
    frames = Intervals.from_bounds(keys.pop("start").to_numpy(), keys.pop("end").to_numpy())
    # Sources may spell one participant in different letter cases.
    spellings = {fold_name(name): name for name in keys["participant"].unique()}
    keys["participant"] = (
        keys["participant"].astype("category").map(lambda n: spellings[fold_name(n)])
    )
    keys["participant"] = keys["participant"].astype(str)
    return PairedFrames(keys, frames, first, second, list(dict.fromkeys(notices)))


class _SpanGroups:
    """A table of spans, grouped by video and face."""

    def __init__(self, spans: pd.DataFrame | None) -> None:
        self._spans = spans
        groups = () if spans is None else spans.groupby(["video", "video_path", "face_id"])
        self._tables = [table for _, table in groups]
        self._videos = [Video(name, Path(path), "", str(face)) for (name, path, face), _ in groups]
        self._index = VideoIndex(self._videos)

    def select_spans(self, video: Video) -> tuple[Video, pd.DataFrame | None]:
        """`video` with the face that the spans name, and those spans; None without a table."""
        if self._spans is None:
            return video, None
        matches = self._index.find_indices(video)
        if video.face.isdecimal():
            matches = [index for index in matches if self._videos[index].face == video.face]
        elif len(matches) > 1:
            name = fold_name(video.participant)
            matches = [i for i in matches if name in map(fold_name, self._tables[i]["participant"])]
            if len(matches) != 1:
                raise InputError(
                    f"{video.name} has several faces, and its coding does not say whose it is. "
                    "Give it the subject name that the manifest has."
                )
        if not matches:
            return video, self._spans[:0]
        return video._replace(face=self._videos[matches[0]].face), self._tables[matches[0]]


def _align_tracks(
    tracks: Sequence[Track], paths: Sequence[Path], frame_rate: float, notices: list[str]
) -> tuple[Intervals, list[pd.DataFrame]]:
    """The frames of the track with the higher rate, and each track's values in them."""
    tracks = list(tracks)
    for index, other in ((0, 1), (1, 0)):
        can_adopt_times = paths[0] == paths[1] and tracks[other].frames is not None
        if tracks[index].frames is None and paths[index].is_file() and not can_adopt_times:
            tracks[index] = _assign_times(tracks[index], _decode_times(paths[index]), notices)
    if all(track.frames is None or track.is_nominal for track in tracks):
        if tracks[0].is_nominal != tracks[1].is_nominal:
            raise InputError("frame numbers and times need the video to be joined. Restore it.")
        notices.append(
            f"Some videos are missing, so their frames are taken to be 1/{frame_rate:g} s long. "
            "To change that, set corpus.frame_rate."
        )
        if tracks[0].frames is None:
            frame_count = max(len(track.numbers) for track in tracks)
            tracks[0] = _assign_times(tracks[0], np.arange(frame_count) / frame_rate, notices)
    for index, other in ((0, 1), (1, 0)):
        if tracks[index].frames is None and (other_frames := tracks[other].frames) is not None:
            times = interpolate_times(tracks[other], other_frames)
            tracks[index] = _assign_times(tracks[index], times, notices)

    first, second = (track.frames for track in tracks if track.frames is not None)
    tables = [pd.DataFrame(track.values, dtype=np.float32) for track in tracks]
    durations = [frames.ends[-1] - frames.starts[0] for frames in (first, second)]
    is_same_length = max(durations) < _MAX_DURATION_RATIO * min(durations)
    if is_same_length and np.array_equal(tracks[0].numbers, tracks[1].numbers):
        return first, tables  # the same frames, though OpenFace rounds and evens out their times
    is_finer = np.median(second.durations) < np.median(first.durations) / _MAX_DURATION_RATIO
    grid = second if is_finer else first
    queries = grid.starts + TIME_TOLERANCE
    for index, frames in enumerate((first, second)):
        rows = frames.starts.searchsorted(queries, "right") - 1
        rows[~frames.find_covered(queries)] = -1
        tables[index] = tables[index].reindex(rows).reset_index(drop=True)
    return grid, tables


def _decode_times(path: Path) -> np.ndarray:
    from fera_pipeline.vision import media  # loads the decoder

    try:
        return media.Video(path).read_times()
    except MediaError:
        if media.read_image(path) is None:
            raise
        return np.zeros(1)


def _assign_times(track: Track, times: np.ndarray, notices: list[str]) -> Track:
    """`track`, whose frames count from 0, cut or padded to the frames at `times`."""
    if len(track.numbers) > len(times):
        notices.append("Some labels lie past the last frame of their video, and are not scored.")
    table = pd.DataFrame(track.values).reindex(range(len(times)))
    values = {name: column.to_numpy() for name, column in table.items()}
    frames = Intervals.from_timestamps(times)
    return replace(track, numbers=np.arange(len(times)), frames=frames, values=values)


def _build_keys(
    video: Video,
    other: Video,
    tracks: Sequence[Track],
    frames: Intervals,
    spans: pd.DataFrame | None,
) -> pd.DataFrame:
    """`PairedFrames.keys`, with a weight of NaN outside `spans`."""
    face_id = next((track.face_id for track in tracks[::-1] if track.face_id is not None), -1)
    keys = pd.DataFrame({"time": frames.starts}).assign(
        video=video.name,
        face_id=face_id,
        page=str(tracks[1].page_path or tracks[0].page_path or ""),
        participant=video.participant or other.participant or strip_suffix(video.name),
        trial=f"{video.name}/{video.face}",
        weight=1.0 if spans is None else np.nan,
    )
    for span in () if spans is None else spans.itertuples():
        first, stop = frames.starts.searchsorted(np.array([span.start, span.end]) - TIME_TOLERANCE)
        # Without a manifest, a span's participant is only its video's stem.
        participant = span.participant if span.participant != span.stem else video.participant
        trial = f"{video.name}/{video.face}/{span.participant}/{span.condition}/{span.scene}"
        values = participant or span.participant, trial, 1 / span.probability
        keys.loc[first : stop - 1, ["participant", "trial", "weight"]] = values
    return keys
