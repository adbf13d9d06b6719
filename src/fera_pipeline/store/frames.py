"""The frame store: each clip is decoded and cropped once."""

import json
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from fera_pipeline.core.cache import (
    Store,
    StoredClips,
    compute_fingerprint,
    write_entry,
    write_rows,
)
from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.exclusions import Exclusion
from fera_pipeline.core.pretrained import fetch_yunet_weights
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.store.stills import (
    PROGRESS_TITLE,
    STILL_KINDS,
    UNREADABLE,
    get_pack_entry,
    split_packs,
    store_stills,
    try_fingerprint,
)
from fera_pipeline.store.track import Track
from fera_pipeline.vision.cropping import CROP_VERSION, NO_FACE, Crop, FaceCropper
from fera_pipeline.vision.decode_report import DecodeReport
from fera_pipeline.vision.formats import DECODER_VERSION
from fera_pipeline.vision.main_face import AUTO
from fera_pipeline.vision.media import Media
from fera_pipeline.vision.settings import FaceSettings

SUMMARY_FILE = "summary.json"


def find_common_frame_rate(crops: StoredClips) -> float:
    """The rate, in whole frames a second, that most frames have; 25 where all are stills."""
    frame_counts: Counter[int] = Counter()
    videos = (entry for clip, entry in crops.entries.items() if clip not in crops.stills)
    for track in map(Track.read_entry, videos):
        if step := track.frame_step:
            frame_counts[max(round(1 / step), 1)] += len(track.time)
    return float(max(frame_counts, key=frame_counts.__getitem__, default=25))


class _CropJob(NamedTuple):
    """A clip with its face method and main-face selection, and the extent of its labels."""

    media: Media
    method: str
    main_face: str
    frame_count: int
    first_frame: int
    last_frame: int
    labelled_count: int


class _CropResult(NamedTuple):
    entry: Path
    content: str
    frame_count: int
    notices: tuple[tuple[str, int], ...] = ()  # each with the number of frames that it concerns


def store_crops(
    corpus: Corpus, settings: FaceSettings, store: Store, keep_copies: bool = False
) -> StoredClips:
    """Crop every clip that the store lacks. An unusable clip is excluded.

    So is a copy under another subject, unless it is a still and the caller accounts for those.
    """
    clips, jobs, is_still = _build_jobs(corpus, settings)
    if any(job.method == "yunet" for job in jobs):
        fetch_yunet_weights()  # fails now, not after other clips' work
    crop_clips = partial(_crop_clips, settings, store)
    videos = store.cluster.map_chunks(PROGRESS_TITLE, crop_clips, list(compress(jobs, ~is_still)))
    results = dict(zip(clips["clip"][~is_still], videos, strict=True))
    packed = store_stills([job[:2] for job in compress(jobs, is_still)], settings, store)
    stills = dict(zip(clips["clip"][is_still], packed, strict=True))
    for name, still in stills.items():
        results[name] = _CropResult(still.entry, str(still.digest), 1)
        if still.digest == UNREADABLE:
            results[name] = MediaError("the image cannot be read. Replace or remove it.")
    usable = _select_usable_clips(clips, results, exempt=stills if keep_copies else ())
    rows = {
        name: (still.row, still.digest) for name, still in stills.items() if name in usable.entries
    }
    return replace(usable, stills=rows)


def _build_jobs(
    corpus: Corpus, settings: FaceSettings
) -> tuple[pd.DataFrame, list[_CropJob], np.ndarray]:
    """The clips with the extents of their labels, a job for each, and whether it is a still."""
    extents = corpus.labels.groupby("performance")["frame"].agg(
        labelled_count="size", first_frame="min", last_frame="max"
    )
    clips = corpus.clips.join(extents, on="performance")
    methods = [settings.method or default for default in clips["face"]]
    selections = clips.get("main_face", [AUTO] * len(clips))
    columns = (clips[name] for name in _CropJob._fields[3:])
    jobs = list(map(_CropJob, corpus.iter_media(), methods, selections, *columns, strict=True))
    return clips, jobs, clips["kind"].isin(STILL_KINDS).to_numpy()


def _get_entry(content: str | None, clip: _CropJob, settings: FaceSettings, store: Store) -> Path:
    cropping = clip.method, clip.main_face, settings.size, settings.framing, settings.alignment
    return store.get_entry_path("frames", DECODER_VERSION, CROP_VERSION, content, *cropping)


def estimate_crop_count(corpus: Corpus) -> int:
    """The approximate number of crops. A clip is cropped whole, however little is labelled."""
    clips = corpus.clips
    known = clips["frame_count"].mask(clips["kind"].isin(STILL_KINDS), 1)
    unknown_media = replace(corpus, clips=clips[known == 0]).iter_media()
    return int(known.sum()) + sum(
        map_in_threads(lambda media: media.estimate_frame_count(), unknown_media)
    )


def estimate_missing_crop_count(corpus: Corpus, settings: FaceSettings, store: Store) -> int:
    """The approximate number of crops that the store lacks. This hashes every video."""
    _, jobs, is_still = _build_jobs(corpus, settings)

    def count_missing_frames(clip: _CropJob) -> int:
        stored = _get_entry(try_fingerprint(clip.media), clip, settings, store).exists()
        return 0 if stored else clip.frame_count or clip.media.estimate_frame_count()

    packs = split_packs([job[:2] for job in compress(jobs, is_still)])
    stills = sum(len(pack) for pack in packs if not get_pack_entry(pack, settings, store).exists())
    return stills + sum(map_in_threads(count_missing_frames, compress(jobs, ~is_still)))


def _crop_clips(
    settings: FaceSettings, store: Store, clips: Sequence[_CropJob]
) -> list[_CropResult | MediaError]:
    def crop_clip(clip: _CropJob) -> _CropResult | MediaError:
        try:
            content = clip.media.compute_fingerprint()
            entry = _get_entry(content, clip, settings, store)
            if not entry.exists():
                _write_crops(entry, clip, settings, advance)
            frame_count = len(Track.read_entry(entry).time)
            _check_label_range(
                clip.media, frame_count, clip.frame_count, clip.first_frame, clip.last_frame
            )
            summary = json.loads((entry / SUMMARY_FILE).read_bytes())
            if summary["doubt"]:
                raise MediaError(summary["doubt"])
        except MediaError as error:
            return error
        return _CropResult(entry, content, frame_count, tuple(summary["notices"]))

    cv2.setNumThreads(1)  # clips run in parallel instead
    with show_progress(
        PROGRESS_TITLE, sum(clip.labelled_count for clip in clips), "frames"
    ) as advance:
        return list(map_in_threads(crop_clip, clips))


def _select_usable_clips(
    clips: pd.DataFrame, results: dict[str, _CropResult | MediaError], exempt: Container[str]
) -> StoredClips:
    contents = {name: r.content for name, r in results.items() if isinstance(r, _CropResult)}
    checked = {name: content for name, content in contents.items() if name not in exempt}
    copies = _find_cross_subject_copies(clips, checked)
    entries, exclusions = {}, []
    for name, labelled_count in clips[["clip", "labelled_count"]].values:
        result = results[name]
        if isinstance(result, MediaError) or name in copies:
            exclusions.append(Exclusion(name, copies.get(name, str(result)), labelled_count))
            continue
        entries[name] = result.entry
        exclusions += [Exclusion(name, *notice) for notice in result.notices]
    if not entries:
        raise InputError(f"None of the {len(clips)} clips can be used. {exclusions[0].reason}")
    return StoredClips(entries, tuple(exclusions), compute_fingerprint(contents))


def _find_cross_subject_copies(clips: pd.DataFrame, contents: dict[str, str]) -> dict[str, str]:
    """The reason for excluding each copy: it could be tested on after being trained on."""
    clips = clips.assign(content=clips["clip"].map(contents)).dropna(subset="content")
    test_first = clips.sort_values("partition", key=lambda names: names != "test", kind="stable")
    kept = test_first.groupby("content")[["clip", "subject"]].transform("first")
    copies = test_first["subject"] != kept["subject"]
    return {
        name: f"an exact copy of {original} under another subject, so it is left out. Remove it."
        for name, original in zip(test_first["clip"][copies], kept["clip"][copies], strict=True)
    }


def _write_crops(
    entry: Path, clip: _CropJob, settings: FaceSettings, advance: Callable[[int], None]
) -> None:
    """Crop the first face while all are tracked, and decode again only if another is the main."""
    faces, report = FaceCropper(clip.method), DecodeReport()
    with write_entry(entry) as directory:
        crops = faces.crop_person(clip.media.read_frames(report=report), 0, settings)
        tracks = _write_arrays(directory, crops, settings.size, advance)
        main = faces.select_main_face(clip.main_face)
        indices = faces.get_person_indices(main)
        if not main.doubt and indices != {0} and tracks.max() != NO_FACE:
            crops = FaceCropper(clip.method).crop_person(
                clip.media.read_frames(), indices, settings
            )
            tracks = _write_arrays(directory, crops, settings.size, lambda count: None)
        notices = [(" ".join(report.notices), report.damaged_frame_count)] * bool(report.notices)
        if main.notice:
            notices.append((main.notice, int((tracks == NO_FACE).sum())))
        summary = {"face_id": main.face_id, "doubt": main.doubt, "notices": notices}
        (directory / SUMMARY_FILE).write_text(json.dumps(summary))


def _write_arrays(
    directory: Path, crops: Iterable[Crop], size: int, advance: Callable[[int], None]
) -> np.ndarray:
    """Write the images and their `Track`, and return (frames,) each crop's track number."""
    black = np.zeros((size, size, 3), np.uint8)
    metadata = []

    def iterate_images() -> Iterator[np.ndarray]:
        for crop in crops:
            metadata.append((crop.time, crop.track, *crop.to_frame.flat))
            yield (black if crop.image is None else crop.image)[None]

    write_rows(directory, iterate_images(), advance)
    table = np.array(metadata)
    tracks, to_frame = table[:, 1].astype(np.int32), table[:, 2:].reshape(-1, 2, 3)
    np.savez(directory / "track.npz", time=table[:, 0], track=tracks, to_frame=to_frame)
    return tracks


def _check_label_range(
    media: Media, decoded_count: int, expected_count: int, first_frame: int, last_frame: int
) -> None:
    if expected_count and decoded_count != expected_count:
        raise MediaError(
            f"{media.path}: {decoded_count} frames were decoded but the labels are for "
            f"{expected_count}, so they cannot be paired. Check that neither the video nor its "
            "label file is cut off."
        )
    if last_frame >= decoded_count:
        is_one_based = first_frame > 0 and last_frame == decoded_count
        remedy = "If frames are numbered from 1, set corpus.first_frame=1. Otherwise check"
        raise MediaError(
            f"{media.path}: labels run to frame {last_frame}, but the last is {decoded_count - 1}. "
            f"{remedy if is_one_based else 'Check'} that the video is not cut off and that the "
            "labels belong to it."
        )
