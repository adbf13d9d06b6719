"""OpenFace's CSV for each video, as labels made by a model."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.codings.recordings import Recordings, check_unique_videos
from fera_pipeline.corpora.codings.rendered_videos import DETAILS_SUFFIX, read_openface_details
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.model_output import (
    ANALYZE_ROWS_MESSAGE,
    ANALYZE_TABLES,
    is_analyze_header,
)
from fera_pipeline.corpora.tables.text_table import (
    TABLE_SUFFIX,
    TableLayout,
    TextTable,
    normalize_heading,
    read_table,
)
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

_LABELS = rf"(?!(?:labels|subjects)\.|{ANALYZE_TABLES})[^/]+\.(?:csv|tsv|xlsx)"
_AU = re.compile(r"(AU\d\d)[_ ]([cr])", re.IGNORECASE)
_OTHER_HEADINGS = ("frame", "timestamp", "success", "faceid", "x", "y", "width", "height")
_ROWS = TableLayout(
    "the headings frame, success and AU12_c, which OpenFace writes for a video with -aus",
    lambda row: (
        is_analyze_header(row)
        or (
            {"frame", "success"} <= set(map(normalize_heading, row))
            and any(map(_AU.fullmatch, row))
        )
    ),
    is_needed_column=lambda heading: (
        normalize_heading(heading) in _OTHER_HEADINGS or bool(_AU.fullmatch(heading))
    ),
    max_megabytes=2048,
)


def read_openface(builder: CorpusBuilder) -> Corpus:
    recordings = Recordings(builder)
    paths = builder.find_label_files(_LABELS)
    videos = {}
    for path in paths:
        with builder.skip_on_error(path):
            videos[path] = _find_video(builder, recordings, path)
    check_unique_videos(videos.values())
    for path, video in videos.items():
        with builder.skip_on_error(path):
            clip = builder.get_relative_name(video)
            recordings.add_clip(clip, video, frame_count=_add_labels(builder, clip, path))
    recordings.report_remaining_videos()
    builder.report_unread_files([*paths, *builder.find_paths(f"labels{TABLE_SUFFIX}")])
    return builder.build_corpus(builder.root.name, label_source="model")


def _find_video(builder: CorpusBuilder, recordings: Recordings, path: Path) -> Path:
    """The input that OpenFace recorded, or else the video of the file's name."""
    details_path = path.with_name(path.stem + DETAILS_SUFFIX)
    details = read_openface_details(details_path) if details_path.is_file() else {}
    names = [name for key in ("Input full path", "Input") if (name := details.get(key))]
    for name in names:
        video = recordings.locate_video(name, path.parent)
        if video.is_file() and video != path.with_name(details.get("Output video") or path.name):
            return video
    video = recordings.find_matching_video(path)
    if video == path.with_suffix(".avi") and not details:
        # OpenFace writes NAME.avi beside NAME.csv, so another video of that name is the original.
        same_name_videos = set(builder.find_paths(re.escape(path.stem) + VIDEO_SUFFIX_PATTERN)) - {
            video
        }
        if any(other.suffix.lower() != ".avi" for other in same_name_videos):
            raise InputError(
                f"{path}: {video.name} beside it may be OpenFace's own, with marks drawn on the "
                f"face, and {min(same_name_videos)} the original. Remove one."
            )
    return video


def _parse_frame_numbers(table: TextTable, headings: list[str]) -> np.ndarray:
    """(rows,) the frame column; where it is 0 throughout, the rank of each row's timestamp."""
    numbers = table.parse_column(headings.index("frame"), cells.parse_frame_number, int)
    if numbers.any() or "timestamp" not in headings:
        return numbers
    timestamps = table.parse_column(headings.index("timestamp"), cells.parse_number)
    return np.unique(timestamps, return_inverse=True)[1]


def _add_labels(builder: CorpusBuilder, clip: str, path: Path) -> int:
    """Add one file's labels, and return the frame count that it implies, or 0."""
    table = read_table(path, _ROWS)
    if is_analyze_header(table.header):
        raise InputError(f"{path}: {ANALYZE_ROWS_MESSAGE}")
    headings = [normalize_heading(heading) for heading in table.header]
    numbers = _parse_frame_numbers(table, headings)
    success = table.parse_column(headings.index("success"), cells.parse_number) > 0
    # There is a row for each face. With two in a frame, nothing says which one we would crop.
    frames, frame_of_row = np.unique(numbers - min(numbers.min(), 1), return_inverse=True)
    face_counts = np.bincount(frame_of_row[success], minlength=len(frames))
    rows = np.zeros(len(frames), int)
    rows[frame_of_row[success]] = np.flatnonzero(success)
    for masked, cause in (
        (face_counts == 0, "OpenFace failed"),
        (face_counts > 1, "there are several faces"),
    ):
        if masked.any():
            builder.add_exclusion(path, f"frames in which {cause} are unknown.", int(masked.sum()))
    occurrences: dict[str, np.ndarray] = {}
    intensities: dict[str, np.ndarray] = {}
    for column, heading in enumerate(table.header):
        if match := _AU.fullmatch(heading):
            is_occurrence = match[2].lower() == "c"
            parse = (
                cells.parse_occurrence if is_occurrence else partial(cells.parse_bounded_number, 5)
            )
            levels = np.where(
                face_counts == 1, builder.parse_levels(table, column, parse)[rows], np.nan
            )
            (occurrences if is_occurrence else intensities)[match[1].upper()] = levels
    if not occurrences and not builder.settings.threshold:
        raise InputError(f"{path}: there are intensities but no flags. Set corpus.threshold.")
    numbered.add_occurrence_and_intensity(builder, clip, frames, occurrences, intensities)
    # OpenFace's decoder can skip frames. Then the count differs, and the clip is excluded.
    return len(frames) if frames[-1] + 1 == len(frames) else 0


FORMAT = Format(
    read_openface,
    {"NAME.csv": _LABELS, "NAME.mp4": f"[^/]+{VIDEO_SUFFIX_PATTERN}"},
    _ROWS._replace(is_first_row=lambda row: _ROWS.is_first_row(row) and not is_analyze_header(row)),
)
