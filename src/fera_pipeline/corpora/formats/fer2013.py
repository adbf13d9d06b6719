"""FER-2013 as one CSV or as Kaggle's directories, with the FER+ votes where rows can be joined."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import EXPRESSIONS, normalize_label_name
from fera_pipeline.core.workers import map_in_threads
from fera_pipeline.corpora.builder import CorpusBuilder, Format
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.corpora.formats.stills import build_still_corpus, parse_numbers
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import (
    TableLayout,
    has_headings,
    normalize_heading,
    read_blocks,
    read_table,
)
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN

IMAGE_SIZE = 48
PLUS_CLASSES = (*EXPRESSIONS, "contempt")

_TABLES = (r"fer2013\.csv", r"icml_face_data\.csv", r"train\.csv")
_IMAGES = (
    rf"({'|'.join(EXPRESSIONS)})/((Training|PublicTest|PrivateTest)_\d+){IMAGE_SUFFIX_PATTERN}"
)
_ROWS = TableLayout(
    "the headings emotion and pixels",
    has_headings("emotion", "pixels"),
    is_needed_column=lambda heading: heading in ("emotion", "pixels", "usage"),
    max_megabytes=1024,
)
_VOTES = TableLayout("the headings of the FER+ votes", has_headings("usage", "happiness", "nf"))
_PARTITIONS = {"training": "train", "publictest": "validation", "privatetest": "test"}


def read_fer2013(builder: CorpusBuilder) -> Corpus:
    tables = [path for pattern in _TABLES for path in builder.find_paths(pattern)]
    table = builder.label_file or next(iter(tables), None)
    stills, pixels = _read_pixel_table(table) if table else (_list_images(builder), None)
    if stills.empty:
        raise builder.create_empty_error()
    stills = _join_votes(builder, stills, has_row_order=table is not None)
    partitions = dict(_PARTITIONS)
    if not (stills["usage"] == "privatetest").any():
        partitions["publictest"] = "test"
    stills["partition"] = stills["usage"].map(partitions)
    classes = PLUS_CLASSES if builder.settings.fer_plus else EXPRESSIONS
    return build_still_corpus(builder, "fer2013", stills, classes, pixels=pixels)


def read_votes(path: Path) -> pd.DataFrame:
    """FER+'s rows: `usage`, `votes_<class>`, and the majority's `label` in `PLUS_CLASSES`."""
    table = read_table(path, _VOTES)
    columns = {
        normalize_label_name(normalize_heading(heading)): index
        for index, heading in enumerate(table.header)
    }
    choices = (*PLUS_CLASSES, "unknown", "nf")
    if missing := set(choices) - set(columns):
        raise InputError(f"{path}: there are no votes for {min(missing)}. Restore the file.")
    votes = np.stack(
        [table.parse_column(columns[name], cells.parse_number, np.float32) for name in choices], 1
    )
    # The owners' rule: single votes are outliers, and a class needs over half of the rest.
    counted_votes = np.where(votes > 1, votes, 0)
    winner = counted_votes.argmax(axis=1)
    has_majority = (2 * counted_votes.max(axis=1) > counted_votes.sum(axis=1)) & (
        winner < len(PLUS_CLASSES)
    )
    return pd.DataFrame(votes, columns=[f"votes_{name}" for name in choices]).assign(
        usage=table.parse_column(columns["usage"], normalize_heading, object),
        label=np.where(has_majority, winner, UNKNOWN),
    )


def _join_votes(builder: CorpusBuilder, stills: pd.DataFrame, has_row_order: bool) -> pd.DataFrame:
    for path in builder.find_paths(r"fer2013new\.csv")[:1]:
        with builder.skip_on_error(path):
            votes = read_votes(path)
            if not has_row_order or votes["usage"].tolist() != stills["usage"].tolist():
                raise InputError("its votes join only to the rows of the whole fer2013.csv.")
            joined = votes if builder.settings.fer_plus else votes.drop(columns="label")
            return stills.assign(**joined)
    if builder.settings.fer_plus:
        raise InputError(
            f"{builder.root}: corpus.fer_plus needs fer2013new.csv beside a fer2013.csv of the "
            "same rows, since the votes join by row alone. Put both there."
        )
    return stills


def _list_images(builder: CorpusBuilder) -> pd.DataFrame:
    rows = [
        (
            f"{match[1].lower()}/{match[2]}",
            match.string,
            EXPRESSIONS.index(match[1].lower()),
            match[3].lower(),
        )
        for match in builder.find_matches(_IMAGES)
    ]
    return pd.DataFrame(rows, columns=["clip", "media", "label", "usage"])


def _read_pixel_table(path: Path) -> tuple[pd.DataFrame, np.ndarray | None]:
    try:
        blocks = list(map_in_threads(_parse_block, read_blocks(path, _ROWS, ())))
    except ValueError:
        raise InputError(
            f"{path}: a row does not hold {IMAGE_SIZE**2} grey levels from 0 to 255. Restore it."
        ) from None
    images = [pixels for _, pixels in blocks if len(pixels)]
    if not images:
        return pd.DataFrame(), None
    table = pa.Table.from_batches([rows for rows, _ in blocks]).to_pandas()
    usage = table["usage"].str.strip().str.lower() if "usage" in table else "training"
    stills = pd.DataFrame(
        {"label": parse_numbers(table["emotion"]), "usage": usage, "media": str(path)}
    )
    if unknown := set(stills["usage"]) - set(_PARTITIONS):
        raise InputError(f"{path}: Usage '{min(unknown)}' is not one of FER-2013's. Restore it.")
    stills.loc[stills["label"] >= len(EXPRESSIONS), "label"] = UNKNOWN
    names = [f"fer{row:07d}" for row in stills.index]
    return stills.assign(clip=names, kind="pixels", pixel_row=stills.index), np.concatenate(images)


def _parse_block(block: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
    filled = block.filter(pc.or_(*(pc.not_equal(block[key], "") for key in ("emotion", "pixels"))))
    return filled.drop_columns("pixels"), parse_pixels(filled["pixels"])


def parse_pixels(texts: pa.StringArray) -> np.ndarray:
    """(rows, 48, 48) uint8 from rows of space-separated numbers.

    It works on the bytes of all rows at once, since splitting 83 million numbers takes seconds.
    """
    if len(texts) == 0:
        return np.empty((0, IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    # With three spaces in front of a row, each number's last digit can look back three bytes.
    padded = pc.binary_join_element_wise("  ", texts, "", " ")
    row_ends = np.frombuffer(padded.buffers()[1], np.int32)[1 : len(texts) + 1]
    text = np.frombuffer(padded.buffers()[2], np.uint8)[: row_ends[-1]]
    digit = text - np.uint8(ord("0"))
    is_digit = digit < 10
    digit *= is_digit
    ends = np.flatnonzero(is_digit[3:-1] & ~is_digit[4:])
    two_digits = digit[3:-1] + np.uint8(10) * digit[2:-2]
    hundreds = digit[1:-3] * is_digit[2:-2]
    values = two_digits.take(ends) + np.uint16(100) * hundreds.take(ends)
    counts = np.diff(np.searchsorted(ends, row_ends - 3), prepend=0)
    too_long = is_digit[3:] & is_digit[2:-1] & is_digit[1:-2] & is_digit[:-3]
    is_invalid = ~is_digit & (text != ord(" "))
    if (
        (counts != IMAGE_SIZE * IMAGE_SIZE).any()
        or too_long.any()
        or is_invalid.any()
        or values.max() > 255
    ):
        raise ValueError("not rows of grey levels")
    return values.astype(np.uint8).reshape(-1, IMAGE_SIZE, IMAGE_SIZE)


FORMAT = Format(
    read_fer2013,
    {"fer2013.csv, or train/angry/Training_1234.jpg": "|".join([*_TABLES, _IMAGES])},
    _ROWS,
    distinctive_suffixes=(".jpg", ".png"),
)
