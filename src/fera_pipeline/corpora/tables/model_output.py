"""Detection of tables that a model wrote, which must not be read as a coder's."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.headings import parse_au_heading
from fera_pipeline.corpora.codings.statements import translate_text
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TextTable, normalize_heading

ANALYZE_TABLES = r"(?:by_scene|time_course|[^/]+\.events)\.csv"
ANALYZE_ROWS_MESSAGE = (
    "holds a model's scores from `fera analyze`, not codes. To train on corrections, review the "
    ".eaf files in ELAN and use format elan."
)
_MAX_FRACTIONAL_SHARE = 0.2


def is_analyze_header(header: Sequence[str]) -> bool:
    return {"faceid", "success", "x", "y", "width", "height"} <= set(map(normalize_heading, header))


def check_not_model_output(table: TextTable, codes: Mapping[str, str]) -> None:
    """Raise `InputError` if `table` is the output of `fera analyze`, OpenFace or another model."""
    if is_analyze_header(table.header):
        raise InputError(f"{table.path}: {ANALYZE_ROWS_MESSAGE}")
    columns = {i: name for i, text in enumerate(table.header) if (name := parse_au_heading(text))}
    for heading in table.header:
        # `AU12_r` means the right side only if there is also a left-side column.
        name = parse_au_heading(heading[:-2]) if heading.endswith(("_r", "_c")) else None
        if name and f"{name}L" not in columns.values():
            raise InputError(f"{table.path}: {heading} is OpenFace's. Use format openface.")
    headings = set(map(normalize_heading, table.header))
    is_py_feat = {"input", "frame"} <= headings or bool({"facerectx", "facescore"} & headings)
    if is_py_feat or _has_scores(table.cells[:, list(columns)], codes):
        source = "py-feat's scores" if is_py_feat else "fractions, such as a model's scores"
        raise InputError(
            f"{table.path}: holds {source}, not a coder's codes. To train on a model's labels, "
            "write them as 0 and 1 in a labels.csv, and set corpus.model_labelled=true."
        )


def _has_scores(texts: np.ndarray, codes: Mapping[str, str]) -> bool:
    counts = pd.Series(texts.ravel()).value_counts()
    fractional_count = sum(
        count
        for text, count in counts.items()
        if cells.is_number(value := translate_text(text.strip(), codes))
        and re.search(r"[.,]\d*[1-9]|e-", value)
    )
    return fractional_count > _MAX_FRACTIONAL_SHARE * texts.size
