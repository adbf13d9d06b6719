"""BP4D-Spontaneous: numbered images, of which one run in each task is coded."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import format_au_names, parse_au_name
from fera_pipeline.corpora.builder import CorpusBuilder, Format, Levels
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, TextTable, read_table
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN, VIDEO_SUFFIX_PATTERN

STANDARD = format_au_names([1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24])
LABELS = r"(?!AU\d+/)[^/]+/([FM]\d+)_(T\d+)\.csv"
IMAGES = rf"([FM]\d+)/(T\d+)/(\d+){IMAGE_SUFFIX_PATTERN}"
PLUS_COLUMNS = 35
OCCURRENCE = TableLayout(
    "a frame column and a column an AU",
    is_first_row=lambda row: sum(map(bool, row)) > len(STANDARD),
    is_data=numbered.has_only_codes,
)

# The directory names the AU, since the end of the file's name is not known.
_INTENSITIES = r"(?=AU\d+/([FM]\d+)_(T\d+))AU(\d+)/[^/]+\.csv"
_VIDEOS = rf"\d?([FM])0?(\d\d)_(T\d+){VIDEO_SUFFIX_PATTERN}"
_LAST_ACTION = "AU69"  # FACS codes from 70 on say what is hidden
_FOLDS = numbered.map_subjects_to_folds(
    [
        "F001 F002 F008 F009 F010 F016 F018 F023 M001 M004 M007 M008 M012 M014",
        "F003 F005 F011 F013 F020 F022 M002 M005 M010 M011 M013 M016 M017 M018",
        "F004 F006 F007 F012 F014 F015 F017 F019 F021 M003 M006 M009 M015",
    ]
)


def read_bp4d(builder: CorpusBuilder) -> Corpus:
    return read_tasks(builder, "bp4d", _parse_occurrence, _FOLDS)


def read_tasks(
    builder: CorpusBuilder,
    name: str,
    parse_occurrence: Callable[[CorpusBuilder, TextTable], Levels],
    folds: Mapping[str, int],
    first_image: int = 1,
) -> Corpus:
    """Read the tree that BP4D and BP4D+ share. Label frame 1 is the image `first_image`."""
    images = numbered.group_images_by_number(builder, IMAGES)
    video_paths = builder.index_paths(_VIDEOS).items()
    videos = {(f"{sex}0{number}", task): path for (sex, number, task), path in video_paths}
    intensity_files = numbered.group_files_by_au(builder, _INTENSITIES)
    label_files = builder.index_paths(LABELS)
    for key, path in label_files.items():
        subject, clip = key[0], "_".join(key)
        with builder.skip_on_error(path):
            table = read_table(path, OCCURRENCE)
            numbers = table.parse_column(0, cells.parse_frame_number, int)
            intensities = _read_intensities(builder, intensity_files.get(key, {}), numbers)
            numbered.add_occurrence_and_intensity(
                builder, clip, numbers - 1, parse_occurrence(builder, table), intensities
            )
            columns: dict[str, Any] = {
                "subject": subject,
                "person": f"{name}/{subject}",
                "fold": folds.get(subject, 0),
            }
            if key in videos and key not in images:
                builder.add_clip(clip, videos[key], **columns)
            else:
                builder.add_images(clip, images.get(key, {}), first_image, **columns)
    builder.report_unlabelled_media(numbered.list_unlabelled_directories(images, label_files))
    builder.report_unlabelled_media(path for key, path in videos.items() if key not in label_files)
    return builder.build_corpus(name, STANDARD)


def _parse_occurrence(builder: CorpusBuilder, table: TextTable) -> Levels:
    """The header names each column's AU. A last column that is no action flags occlusion."""
    names = [parse_au_name(heading) for heading in table.header]
    if len(names) == PLUS_COLUMNS:
        raise InputError(f"{table.path}: has the columns of BP4D+. Use format bp4d_plus.")
    if not set(STANDARD) <= set(names[1:]):
        raise InputError(f"{table.path}: the header does not list the AU numbers. Restore it.")
    levels = {
        name: builder.parse_levels(table, column, cells.parse_occurrence)
        for column, name in enumerate(names)
        if column and name and name <= _LAST_ACTION
    }
    if names[-1] not in levels:
        occluded = builder.parse_levels(table, len(names) - 1, cells.parse_occurrence) > 0
        if occluded.any():
            builder.add_exclusion(
                table.path, "frames flagged as occluded are unknown.", int(occluded.sum())
            )
            return {name: np.where(occluded, np.nan, level) for name, level in levels.items()}
    return levels


def _read_intensities(
    builder: CorpusBuilder, files: Mapping[str, Path], numbers: np.ndarray
) -> Levels:
    intensities = {}
    for name, path in files.items() if numbered.needs_intensities(builder) else ():
        with builder.skip_on_error(path):
            intensities[name] = numbered.align_levels(
                numbers, *numbered.read_intensities(builder, path)
            )
    return intensities


FORMAT = Format(
    read_bp4d,
    {"AUCoding/F001_T1.csv": LABELS, "BP4D-training/F001/T1/2440.jpg": f"{IMAGES}|{_VIDEOS}"},
)
