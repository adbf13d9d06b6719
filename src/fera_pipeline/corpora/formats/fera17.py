"""FERA 2017: nine views of each performance, and one occurrence file for them all."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import format_au_names
from fera_pipeline.corpora.builder import CorpusBuilder, Format, Levels
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, read_table
from fera_pipeline.vision.formats import VIDEO_SUFFIX_PATTERN

AUS = format_au_names([1, 4, 6, 7, 10, 12, 14, 15, 17, 23])
VALIDATION_PEOPLE = "fera17-validation"

_STEM = r"FERA17_(TR|VA)_(r?[FM]\d+)_([a-z]*\d+)"
_LABELS = rf"{_STEM}\.csv"
_VIDEOS = rf"{_STEM}_(\d){VIDEO_SUFFIX_PATTERN}"
# The owners' validation people are our test split. Eleven of their IDs recur among the training
# people, who are BP4D's, but name other people.
_PARTITIONS = {
    "TR": ("train", "bp4d", "FERA17_Train_MV"),
    "VA": ("test", VALIDATION_PEOPLE, "FERA17_Valid_MV"),
}
_OCCURRENCE = TableLayout(
    "a frame column and ten AUs",
    is_first_row=lambda row: sum(map(bool, row[1:])) >= len(AUS),
    is_data=numbered.has_only_codes,
)


def read_fera17(builder: CorpusBuilder) -> Corpus:
    videos = builder.index_paths(_VIDEOS)
    label_files = builder.index_paths(_LABELS)
    intensity_files = numbered.group_files_by_au(builder, rf"{_STEM}_AU(\d+)_Int\.csv")
    for key, path in label_files.items():
        set_name, subject, task = key[0], key[1].replace("R", "r"), key[2]
        partition, namespace, directory = _PARTITIONS[set_name]
        performance = f"FERA17_{set_name}_{subject}_{task}"
        with builder.skip_on_error(path):
            levels = _read_occurrence(builder, path)
            frame_count = len(levels[AUS[0]])
            intensities = _read_intensities(builder, intensity_files.get(key, {}), frame_count)
            numbered.add_occurrence_and_intensity(
                builder, performance, np.arange(frame_count), levels, intensities
            )
            for view in set(builder.settings.views):
                clip = f"{performance}_{view}"
                builder.add_clip(
                    clip,
                    videos.get((*key, str(view)), path.parent.parent / directory / f"{clip}.mp4"),
                    subject=f"{set_name}_{subject}",
                    person=f"{namespace}/{subject}",
                    performance=performance,
                    partition=partition,
                    face="foreground",
                    view=str(view),
                    frame_count=frame_count,
                )
    builder.report_unlabelled_media(
        path
        for key, path in videos.items()
        if key[:3] not in label_files and int(key[3]) in builder.settings.views
    )
    return builder.build_corpus("fera17", AUS)


def _read_occurrence(builder: CorpusBuilder, path: Path) -> Levels:
    """Columns go by position and rows by order: the header's text and numbering are not known."""
    table = read_table(path, _OCCURRENCE)
    if (table.cells[:, len(AUS) + 1 :] != "").any():
        raise InputError(f"{path}: more columns than a frame and ten AUs. Restore the file.")
    if (np.diff(table.parse_column(0, cells.parse_frame_number, int)) <= 0).any():
        raise InputError(f"{path}: the frames are not in rising order. Restore the file.")
    return numbered.parse_occurrence_by_position(builder, table, AUS)


def _read_intensities(
    builder: CorpusBuilder, files: Mapping[str, Path], frame_count: int
) -> Levels:
    intensities = {}
    for name, path in files.items() if numbered.needs_intensities(builder) else ():
        intensities[name] = np.full(frame_count, np.nan, np.float32)
        with builder.skip_on_error(path):
            _, levels = numbered.read_intensities(builder, path)
            if len(levels) != frame_count:
                raise InputError(
                    f"{len(levels)} intensities for {frame_count} rows of occurrence cannot be "
                    "paired, so they are unknown. Restore the file."
                )
            intensities[name] = levels
    return intensities


FORMAT = Format(
    read_fera17,
    {
        "Train_Occ/FERA17_TR_F001_T1.csv": _LABELS,
        "FERA17_Train_MV/FERA17_TR_F001_T1_6.mp4": _VIDEOS,
    },
)
