"""Decode a corpus and find the defects that would invalidate training or its scores."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.core.exclusions import Exclusion, Notice
from fera_pipeline.core.workers import map_in_threads, show_progress
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.decode_report import DecodeReport
from fera_pipeline.vision.main_face import MainFace
from fera_pipeline.vision.media import Images, Media
from fera_pipeline.vision.settings import FaceSettings

UNUSED_INPUT_TITLE = "Not used, or read on an assumption"


@dataclass(frozen=True)
class Audit:
    """Findings by title. `faults` lose or leak data; `notes` may be intended."""

    faults: dict[str, list[Exclusion]]
    notes: dict[str, list[Exclusion]]


class _DecodeResult(NamedTuple):
    """One clip's findings.

    Attributes:
        failed_count: the number of image files, or of a video's frames, that cannot be decoded.
        failure: the error that excludes the whole clip.
        face_doubt, face_notice: as in `MainFace`.
    """

    decoded_count: int = 0
    failed_count: int = 0
    digest: str = ""
    failure: str = ""
    decoder_notice: str = ""
    face_doubt: str = ""
    face_notice: str = ""
    is_faceless: bool = False


def audit_corpus(corpus: Corpus, names: Sequence[str], face: FaceSettings | None = None) -> Audit:
    """Audit the media, the split and the labels `names`; with `face`, the main faces too."""
    methods, face_problems = _select_face_methods(corpus, face)
    clips = _decode_clips(corpus, methods)
    readable = clips[clips["failure"] == ""]
    duplicates = list(_find_duplicates(readable))
    faults: dict[str, list[Exclusion]] = {
        "Left out or masked on reading": [
            exclusion for exclusion in corpus.exclusions if not isinstance(exclusion, Notice)
        ],
        "Missing or unreadable media": list(_find_unreadable_clips(clips)),
        "Labels that do not match the frames": list(_find_frame_count_mismatches(readable)),
        "Main face in doubt": face_problems + _list_findings(clips, "face_doubt"),
        "Exact duplicates across the split": [
            duplicate for duplicate, crosses_split in duplicates if crosses_split
        ],
        "People in two partitions": list(_find_split_overlap(clips)),
    }
    notes: dict[str, list[Exclusion]] = {
        UNUSED_INPUT_TITLE: [
            exclusion for exclusion in corpus.exclusions if isinstance(exclusion, Notice)
        ],
        "Clips with several faces": _list_findings(clips, "face_notice"),
        "Clips without a face": [
            Exclusion(clip, "no face is found in it.")
            for clip in clips["clip"][clips["is_faceless"]]
        ],
        "Notices of the decoder": _list_findings(clips, "decoder_notice"),
        "Frames without labels": list(_find_unlabelled_frames(readable)),
        "Exact duplicates within one split": [
            duplicate for duplicate, crosses_split in duplicates if not crosses_split
        ],
        "Labels that cannot be learned": corpus.find_constant_labels(names),
    }
    return Audit(
        *(
            {title: findings for title, findings in kind.items() if findings}
            for kind in (faults, notes)
        )
    )


def _select_face_methods(
    corpus: Corpus, face: FaceSettings | None
) -> tuple[list[str | None], list[Exclusion]]:
    """Each clip's face method, or None where it cannot find several; and any that cannot run."""
    methods: list[str | None] = [None] * len(corpus.clips)
    if face is None:
        return methods, []
    for index, (kind, default) in enumerate(corpus.clips[["kind", "face"]].to_numpy()):
        if kind in ("video", "images") and (face.method or default) in ("yunet", "viola_jones"):
            methods[index] = face.method or default
    try:
        for method in filter(None, set(methods)):
            FaceCropper(method)
    except InputError as error:
        return [None] * len(methods), [Exclusion(corpus.name, f"faces are not checked: {error}")]
    return methods, []


def _decode_clips(corpus: Corpus, methods: Sequence[str | None]) -> pd.DataFrame:
    """The clips, with the columns of `_DecodeResult` and the `labelled` count and `last` frame."""
    results = []
    jobs = zip(corpus.iter_media(), methods, corpus.clips["main_face"], strict=True)
    with show_progress("Decoding", len(corpus.clips), "clips") as report_progress:
        for result in map_in_threads(lambda job: _decode_clip(*job), jobs):
            results.append(result)
            report_progress(1)
    extents = corpus.labels.groupby("performance")["frame"].agg(labelled="size", last="max")
    clips = corpus.clips.reset_index(drop=True).join(pd.DataFrame(results))
    return clips.join(extents, on="performance").fillna({"labelled": 0, "last": -1})


def _decode_clip(media: Media, face_method: str | None, selection: str) -> _DecodeResult:
    # Pixels are hashed, not files, so that a copy with other metadata is still found.
    digest, frame_count, image_count = hashlib.sha256(), 0, 0
    report, faces = DecodeReport(), FaceCropper(face_method) if face_method else None
    try:
        for time, image in media.read_frames(report=report):
            frame_count += 1
            if faces:
                faces.track_faces(image, time)
            if image is not None:
                digest.update(np.ascontiguousarray(image).data)
                image_count += 1
    except MediaError as error:
        return _DecodeResult(failure=str(error))
    except OSError as error:
        return _DecodeResult(failure=f"{media.path}: {error.strerror}. Restore it.")
    if not image_count:
        return _DecodeResult(failure=f"{media.path}: cannot be decoded. Restore it.")
    try:
        main_face = faces.select_main_face(selection) if faces else MainFace()
    except MediaError as error:
        main_face = MainFace(doubt=str(error))
    return _DecodeResult(
        frame_count,
        (len(media.files) if isinstance(media, Images) else frame_count) - image_count,
        digest.hexdigest(),
        decoder_notice=" ".join(report.notices),
        face_doubt=main_face.doubt,
        is_faceless=bool(faces) and main_face.face_id is None and not main_face.doubt,
        face_notice="" if main_face.doubt else main_face.notice,
    )


def _list_findings(clips: pd.DataFrame, column: str) -> list[Exclusion]:
    return [Exclusion(clip, text) for clip, text in clips[["clip", column]].to_numpy() if text]


def _find_unreadable_clips(clips: pd.DataFrame) -> Iterator[Exclusion]:
    for row in clips[(clips["failure"] != "") | (clips["failed_count"] > 0)].itertuples():
        parts = "frames" if row.kind == "video" else "images"
        reason = row.failure or f"some of its {parts} cannot be decoded. Restore them."
        yield Exclusion(row.clip, reason, int(row.failed_count or row.labelled))


def _find_frame_count_mismatches(clips: pd.DataFrame) -> Iterator[Exclusion]:
    has_wrong_count = (clips["frame_count"] > 0) & (clips["frame_count"] != clips["decoded_count"])
    # The reader has already reported labelled frames that have no image file.
    has_excess_labels = (clips["last"] >= clips["decoded_count"]) & (clips["kind"] == "video")
    for row in clips[has_wrong_count | has_excess_labels].itertuples():
        yield Exclusion(
            row.clip,
            f"{row.decoded_count} frames are decoded, but the labels are for "
            f"{row.frame_count or int(row.last) + 1}. Restore the video that was coded, or check "
            "the number of the first frame.",
        )


def _find_unlabelled_frames(clips: pd.DataFrame) -> Iterator[Exclusion]:
    for row in clips[clips["decoded_count"] > clips["labelled"]].itertuples():
        yield Exclusion(
            row.clip, "not coded, so not scored.", int(row.decoded_count - row.labelled)
        )


def _find_duplicates(clips: pd.DataFrame) -> Iterator[tuple[Exclusion, bool]]:
    """Each clip that repeats another, and whether the two can be in different splits."""
    split_column = next(
        (name for name in ("partition", "fold") if clips[name].nunique() > 1), "subject"
    )
    repeated = clips[clips.duplicated("digest", keep=False)]
    # The original is taken from the training split, so that each leaked clip is counted once.
    repeated = repeated.sort_values(
        "partition", key=lambda partitions: partitions != "train", kind="stable"
    )
    originals = repeated.groupby("digest")[["clip", split_column]].transform("first")
    crosses_split = repeated[split_column] != originals[split_column]
    for clip, original, is_crossing in zip(
        repeated["clip"], originals["clip"], crosses_split, strict=True
    ):
        if clip != original:
            yield Exclusion(clip, f"has the same pixels as {original}. Remove one."), is_crossing


def _find_split_overlap(clips: pd.DataFrame) -> Iterator[Exclusion]:
    partitions = clips.loc[clips["partition"] != "", ["person", "subject", "partition"]]
    partitions = partitions.drop_duplicates(["person", "partition"])
    for _, rows in partitions[partitions.duplicated("person", keep=False)].groupby("person"):
        reason = (
            f"is in {' and '.join(sorted(rows['partition']))}. Keep each person in one partition."
        )
        yield Exclusion(rows["subject"].iloc[0], reason)
