"""Aff-Wild2, AU track: a row for each frame, and the owners' aligned crops."""

import re
from typing import Any

import numpy as np

from fera_pipeline.core.label_names import format_au_names, parse_au_name
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, read_table
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN, VIDEO_SUFFIX_PATTERN

# The expression and valence tracks have files of the same names.
_LABELS = r"(?!EXPR|VA_)[^/]+/(Train|Validation)(?:ing)?_Set/([^/]+)\.txt"
_CROPS = rf"cropped_aligned[^/]*/([^/]+)/(\d+){IMAGE_SUFFIX_PATTERN}"
_STANDARD = format_au_names([1, 2, 4, 6, 7, 10, 12, 15, 23, 24, 25, 26])
_ROWS = TableLayout(
    "AU names such as AU1,AU2",
    lambda row: all(cell[:2].upper() == "AU" and parse_au_name(cell) for cell in row[:2]),
)


def read_affwild2(builder: CorpusBuilder) -> Corpus:
    crops = numbered.group_images_by_number(builder, _CROPS)
    videos = builder.index_paths(f"([^/]+){VIDEO_SUFFIX_PATTERN}")
    label_files = builder.index_paths(_LABELS)
    for (set_name, name), path in label_files.items():
        clip = path.stem
        with builder.skip_on_error(path):
            table = read_table(path, _ROWS)
            levels = {
                au: builder.parse_levels(table, column, cells.parse_occurrence)
                for column, heading in enumerate(table.header)
                if (au := parse_au_name(heading))
            }
            builder.add_labels(clip, np.arange(len(table.lines)), levels)
            columns: dict[str, Any] = {
                "subject": clip,
                "person": f"affwild2/{clip}",
                "partition": "train" if set_name == "TRAIN" else "test",
            }
            # Only the crops tell apart the two people of a `_left` and `_right` video.
            if (name,) in crops or (name,) not in videos or re.search("_(LEFT|RIGHT)$", name):
                builder.add_images(clip, crops.get((name,), {}), 1, face="none", **columns)
            else:
                builder.add_clip(clip, videos[name,], frame_count=len(table.lines), **columns)
    labelled = {key[1:] for key in label_files}
    builder.report_unlabelled_media(numbered.list_unlabelled_directories(crops, labelled))
    return builder.build_corpus("affwild2", _STANDARD)


FORMAT = Format(
    read_affwild2,
    {
        "AU_Detection_Challenge/Train_Set/NAME.txt": _LABELS,
        "cropped_aligned/NAME/00001.jpg": _CROPS,
    },
)
