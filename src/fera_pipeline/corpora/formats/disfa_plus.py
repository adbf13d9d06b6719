"""DISFA+: posed trials of nine DISFA people, with labels joined to images by name."""

import re

from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import numbered
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, read_table
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

_LABELS = r"(SN\d+)/([^/]+)/AU(\d+)\.txt"
_IMAGES = rf"(SN\d+)/([^/]+)/(\d+){IMAGE_SUFFIX_PATTERN}"
_IMAGE_NAME = re.compile(rf"(\d+){IMAGE_SUFFIX_PATTERN}", re.IGNORECASE)
_ROWS = TableLayout(
    "an image name and an intensity",
    is_first_row=lambda row: bool(_IMAGE_NAME.fullmatch(row[0]) and row[1]),
    is_data=lambda row: True,
)


def read_disfa_plus(builder: CorpusBuilder) -> Corpus:
    images = numbered.group_images_by_number(builder, _IMAGES)
    label_files = numbered.group_files_by_au(builder, _LABELS)
    for key, files in label_files.items():
        subject = key[0]
        clip = f"{subject}/{next(iter(files.values())).parent.name}"
        columns = {}
        for name, path in files.items():
            with builder.skip_on_error(path):
                table = read_table(path, _ROWS)
                frames = table.parse_column(0, _parse_image_number, int)
                columns[name] = (frames, builder.parse_levels(table, 1, cells.parse_intensity))
        with builder.skip_on_error(clip):
            numbered.add_au_files(builder, clip, columns)
            person = f"disfa/{subject}"
            builder.add_images(clip, images.get(key, {}), 0, subject=subject, person=person)
    builder.report_unlabelled_media(numbered.list_unlabelled_directories(images, label_files))
    return builder.build_corpus("disfa_plus", numbered.DISFA_STANDARD)


def _parse_image_number(text: str) -> int:
    if not (match := _IMAGE_NAME.fullmatch(text)):
        raise ValueError(f"'{text}' is not an image name such as 000.jpg")
    return cells.parse_frame_number(match[1])


FORMAT = Format(
    read_disfa_plus,
    {
        "Labels/SN001/A1_AU1_TrailNo_1/AU1.txt": _LABELS,
        "Images/SN001/A1_AU1_TrailNo_1/000.jpg": _IMAGES,
    },
)
