"""BP4D+: BP4D's tree with other people, and other AUs in the columns."""

from pathlib import Path

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import format_au_names
from fera_pipeline.corpora.builder import CorpusBuilder, Format, Levels
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats import bp4d, numbered
from fera_pipeline.corpora.tables.text_table import TextTable
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

PEOPLE = "bp4d_plus"

_AUS = format_au_names([1, 2, 4, 5, 6, 7, *range(9, 21), 22, 23, 24, *range(27, 40)])


def read_bp4d_plus(builder: CorpusBuilder) -> Corpus:
    unpacked = {match[1].upper() for match in builder.find_matches(bp4d.IMAGES)}
    for (subject,), path in builder.index_paths(r"2D\+3D/([FM]\d+)\.zip").items():
        if subject not in unpacked:
            builder.add_exclusion(path, "its images are still packed. Unpack it where it is.")
    first = builder.settings.first_frame
    if first is None and (
        zero := next(builder.find_matches(rf"[FM]\d+/T\d+/0+{IMAGE_SUFFIX_PATTERN}"), None)
    ):
        builder.report_ambiguity(
            Path(zero.string),
            "images are numbered from 0 but labels from 1. Set corpus.first_frame to the number "
            "of the image that label frame 1 describes; `fera check` draws either pairing.",
        )
    return bp4d.read_tasks(builder, PEOPLE, _parse_occurrence, {}, 1 if first is None else first)


def _parse_occurrence(builder: CorpusBuilder, table: TextTable) -> Levels:
    """Columns go by position, which is not the AU's number: the header's text is not known."""
    if len(table.header) != bp4d.PLUS_COLUMNS:
        raise InputError(
            f"{table.path}: {len(table.header)} columns, where BP4D+ has {bp4d.PLUS_COLUMNS}. "
            "If this is BP4D, use format bp4d."
        )
    return numbered.parse_occurrence_by_position(builder, table, _AUS)


FORMAT = Format(
    read_bp4d_plus,
    {
        "AUCoding/AU_OCC/F001_T1.csv": bp4d.LABELS,
        "2D+3D/F001/T1/412.jpg": rf"2D\+3D/(?:[^/]+/)?{bp4d.IMAGES}",
    },
    bp4d.OCCURRENCE._replace(is_first_row=lambda row: len(row) == bp4d.PLUS_COLUMNS),
)
