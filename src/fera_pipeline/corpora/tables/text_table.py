"""Tables saved with any common separator or `.xlsx`, with titles and empty rows."""

import codecs
import csv
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import time, timedelta
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.tables.cells import HOURS_MINUTES_SUFFIX

if TYPE_CHECKING:
    import pyarrow as pa

TABLE_SUFFIX = r"\.(?:csv|tsv|txt|xlsx)"
MAX_MEGABYTES = 256
MAX_COLUMNS = 2000
_FOOTERS = ("total", "totals", "sum")
_MAX_TITLE_ROWS = 100
_MAX_WORKSHEET_ROWS = 2**20


class TableLayout(NamedTuple):
    """How a kind of table is recognised.

    Attributes:
        expected_header: what its first row holds, for messages.
        is_first_row: whether a row is its first. Rows above that are titles.
        is_data: whether that first row is data and no header.
        is_needed_column: whether the column with this heading is needed.
    """

    expected_header: str
    is_first_row: Callable[[list[str]], bool]
    is_data: Callable[[list[str]], bool] = lambda row: False
    is_needed_column: Callable[[str], bool] = lambda heading: True
    max_megabytes: int = MAX_MEGABYTES


@dataclass(frozen=True)
class TextTable:
    """`cells` (rows, columns) of text, and the line of the file that each row came from.

    Attributes:
        title_rows: the non-empty rows above the header.
        skipped_lines: the line numbers of comments and totals below it.
        skipped_worksheets: a workbook's other non-empty worksheets.
        used_columns: the indices given to `parse`, here or in any selection of the rows.
    """

    path: Path
    header: list[str]
    cells: np.ndarray
    lines: np.ndarray
    title_rows: Sequence[list[str]] = ()
    skipped_lines: Sequence[int] = ()
    skipped_worksheets: Sequence[str] = ()
    used_columns: set[int] = field(default_factory=set)

    def select_rows(self, rows: np.ndarray) -> TextTable:
        return replace(self, cells=self.cells[rows], lines=self.lines[rows])

    def find_column(self, *headings: str) -> int | None:
        """The index of the first of `headings` that the normalised header has."""
        normalized = [normalize_heading(heading) for heading in self.header]
        for heading in headings:
            if normalized.count(heading) > 1:
                raise InputError(f"{self.path}: two columns are headed '{heading}'. Keep one.")
            if heading in normalized:
                return normalized.index(heading)
        return None

    def parse_column(
        self, column: int, parse: Callable[[str], Any], dtype: Any = float
    ) -> np.ndarray:
        """(rows,) `parse` of each cell, called once for each distinct text.

        A `ValueError` becomes an `InputError` that names the line.
        """
        self.used_columns.add(column)
        indices, texts = pd.factorize(self.cells[:, column])
        values = np.empty(len(texts), dtype)
        for index, text in enumerate(texts):
            try:
                values[index] = parse(text.strip())
            except ValueError as error:
                line = self.lines[np.argmax(indices == index)]
                raise InputError(f"{self.path}, line {line}: {error}. Correct it.") from None
        return values[indices]


def normalize_heading(heading: str) -> str:
    """A heading in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.lower())


def has_headings(*headings: str) -> Callable[[list[str]], bool]:
    return lambda row: set(headings) <= {normalize_heading(cell) for cell in row}


@contextmanager
def translate_read_errors(path: Path, megabytes: int = MAX_MEGABYTES) -> Iterator[None]:
    """Refuse a file past the limit, and give any failure to read it a remedy."""
    try:
        if path.stat().st_size > megabytes * 2**20:
            raise InputError(f"{path}: larger than the limit of {megabytes} MB. Split it.")
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: the encoding is not UTF-8. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Restore the file.") from None
    except (csv.Error, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"{path}: the file is damaged ({error}). Save it again.") from None


def _open_text(path: Path) -> TextIO:
    # The Observer exports UTF-16, as does Excel's "Unicode Text".
    with path.open("rb") as file:
        is_utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if is_utf16 else "utf-8-sig", newline="")


def read_text(path: Path) -> str:
    with translate_read_errors(path):
        return path.read_text("utf-8-sig")


def read_table(path: Path, layout: TableLayout) -> TextTable:
    """The table in a text file or workbook."""
    with translate_read_errors(path, layout.max_megabytes):
        if path.suffix.lower() == ".xlsx":
            return _read_workbook(path, layout)
        title_count, separator, _ = find_first_row(path, layout)
        with _open_text(path) as file:
            titles = list(_split_rows(islice(file, title_count), separator, strict=False))
            return _collect_rows(
                path, titles, enumerate(_split_rows(file, separator), title_count + 1), layout
            )


def has_layout(path: Path, layout: TableLayout) -> bool:
    """Whether `path` is a table that can be opened and begins as `layout` says."""
    with suppress(InputError), translate_read_errors(path, layout.max_megabytes):
        read_start = read_table if path.suffix.lower() == ".xlsx" else find_first_row
        return bool(read_start(path, layout))
    return False


def find_first_row(path: Path, layout: TableLayout) -> tuple[int, str, list[str]]:
    """The number of title lines, the separator and the first row of a text file."""
    with _open_text(path) as file:
        first_rows = list(islice(file, _MAX_TITLE_ROWS))
    # Spaces are tried last, since the words of a title or of headings could pass for a header.
    for separators in ("\t;,|", " "):
        for (title_count, line), separator in product(enumerate(first_rows), separators):
            if separator == " " and "\t" in line.strip():
                continue
            row = [cell.strip() for cell in next(_split_rows([line], separator, strict=False), [])]
            if len(row) > 1 and layout.is_first_row(row):
                return title_count, separator, row
    raise _create_header_error(path, layout)


def read_blocks(
    path: Path, layout: TableLayout, headings: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """A text table too large for `read_table`, in blocks of text with normalised headings.

    `headings` name the columns of a file that has no header.
    """
    import pyarrow as pa
    import pyarrow.csv

    with translate_read_errors(path, layout.max_megabytes):
        title_count, separator, first_row = find_first_row(path, layout)
        has_header = not layout.is_data(first_row)
        names = [normalize_heading(heading) for heading in (first_row if has_header else headings)]
        kept_columns = [name for name in names if layout.is_needed_column(name)]
        try:
            yield from pyarrow.csv.open_csv(
                path,
                pyarrow.csv.ReadOptions(skip_rows=title_count + has_header, column_names=names),
                pyarrow.csv.ParseOptions(delimiter=separator, invalid_row_handler=_skip_if_blank),
                pyarrow.csv.ConvertOptions(
                    include_columns=kept_columns,
                    column_types=dict.fromkeys(kept_columns, pa.string()),
                ),
            )
        except pa.ArrowInvalid as error:
            raise csv.Error(str(error)[:100]) from None


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip(" \t;,") else "skip"


def _create_header_error(path: Path, layout: TableLayout) -> InputError:
    return InputError(
        f"{path}: no row holds {layout.expected_header}. Correct the file, and save it as UTF-8."
    )


def _split_rows(lines: Iterable[str], separator: str, strict: bool = True) -> Iterator[list[str]]:
    if separator == " ":
        lines = (" ".join(line.split()) for line in lines)
    # Strict, since an unclosed quote would otherwise absorb the rows after it.
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _collect_rows(
    path: Path, titles: list[list[str]], rows: Iterator[tuple[int, list[str]]], layout: TableLayout
) -> TextTable:
    """Collect numbered rows, of which the first is the one that begins the table."""
    first_line, first_row = next(rows)
    header = [cell.strip() for cell in first_row]
    width = len(header)
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: more than {MAX_COLUMNS} columns. Keep only the labels.")
    kept_columns = [
        index for index, heading in enumerate(header) if layout.is_needed_column(heading)
    ]
    has_header = not layout.is_data(header)
    cells, lines = (
        ([], []) if has_header else ([first_row[index] for index in kept_columns], [first_line])
    )
    skipped_lines = []
    for line, row in rows:
        text = "".join(row).strip()
        is_comment = text.startswith("#") and not (has_header and any(row[1:]))
        if not text or (has_header and row == first_row):
            continue
        if is_comment or (has_header and row[0].strip().lower() in _FOOTERS):
            skipped_lines.append(line)
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: {len(row)} cells, but line {first_line} has {width}. "
                    "Put quotes around any cell that holds the separator, such as a decimal comma."
                )
            row = (row + [""] * width)[:width]
        cells += row if len(kept_columns) == width else [row[index] for index in kept_columns]
        lines.append(line)
    if not lines:
        raise InputError(f"{path}: there are no rows below the header. Restore the file.")
    cell_array = np.array(cells, object).reshape(len(lines), len(kept_columns))
    titles = [row for row in titles if "".join(row).strip()]
    header = [header[index] for index in kept_columns]
    return TextTable(path, header, cell_array, np.array(lines), titles, skipped_lines)


def _read_workbook(path: Path, layout: TableLayout) -> TextTable:
    import openpyxl  # slow to import, and most corpora have no workbook

    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_MEGABYTES * 2**20:
            raise InputError(f"{path}: unpacks to over {MAX_MEGABYTES} MB. Save it as CSV.")
    tables, skipped_worksheets = {}, []
    with path.open("rb") as file:
        try:
            for worksheet in openpyxl.load_workbook(
                file, read_only=True, data_only=True
            ).worksheets:
                worksheet.reset_dimensions()  # some programs state a wrong size
                first_rows = list(map(_format_cells, islice(worksheet.rows, _MAX_TITLE_ROWS)))
                title_count = next(
                    (index for index, row in enumerate(first_rows) if layout.is_first_row(row)),
                    None,
                )
                if title_count is not None:
                    rows = map(
                        _format_cells, islice(worksheet.rows, title_count, _MAX_WORKSHEET_ROWS)
                    )
                    numbered = enumerate(rows, title_count + 1)
                    tables[worksheet.title] = _collect_rows(
                        path, first_rows[:title_count], numbered, layout
                    )
                elif any(map(any, first_rows)):
                    skipped_worksheets.append(worksheet.title)
        except (KeyError, ValueError) as error:
            raise zipfile.BadZipFile(error) from None
    if len(tables) > 1:
        raise InputError(f"{path}: worksheets {', '.join(tables)} all hold labels. Keep one.")
    if not tables:
        raise _create_header_error(path, layout)
    return replace(tables.popitem()[1], skipped_worksheets=skipped_worksheets)


def _format_cells(row: Sequence[Any]) -> list[str]:
    return ["" if cell.value is None else _format_cell(cell) for cell in row]


def _format_cell(cell: Any) -> str:
    """The text of a worksheet cell. Excel stores a typed `1:30` as hours and minutes."""
    value = cell.value
    if isinstance(value, time):
        value = timedelta(0, value.second, value.microsecond, 0, value.minute, value.hour)
    if isinstance(value, timedelta):
        hours, remainder = divmod(value, timedelta(hours=1))
        shows_seconds = "s" in cell.number_format.lower()
        # From 24:00 up, Excel gives a typed mm:ss the format [h]:mm:ss.
        if value and not remainder.total_seconds() % 60 and (value.days > 0 or not shows_seconds):
            return f"{hours}:{remainder.seconds // 60:02d}{HOURS_MINUTES_SUFFIX}"
    return str(cell.value).strip()
