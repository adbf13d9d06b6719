"""Files and rows that the published corpora share: `frame,intensity` lists and folds."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.label_names import format_au_names, parse_au_name
from fera_pipeline.corpora.builder import CorpusBuilder, Levels
from fera_pipeline.corpora.tables import cells
from fera_pipeline.corpora.tables.text_table import TableLayout, TextTable, read_table

DISFA_AUS = format_au_names([1, 2, 4, 5, 6, 9, 12, 15, 17, 20, 25, 26])
DISFA_STANDARD = format_au_names([1, 2, 4, 6, 9, 12, 25, 26])
INTENSITY_ROWS = TableLayout(
    "a frame and an intensity",
    is_first_row=lambda row: len(row) > 1 and cells.is_number(row[1]),
    is_data=lambda row: True,
)


def group_files_by_au(
    builder: CorpusBuilder, pattern: str
) -> dict[tuple[str, ...], dict[str, Path]]:
    """Files by the other groups of `pattern`, then by the AU whose number is its last group."""
    files: dict[tuple[str, ...], dict[str, Path]] = defaultdict(dict)
    for (*key, number), path in builder.index_paths(pattern).items():
        files[tuple(key)][f"AU{int(number):02d}"] = path
    return dict(files)


def group_images_by_number(
    builder: CorpusBuilder, pattern: str
) -> dict[tuple[str, ...], dict[int, str]]:
    """Images by the other groups of `pattern`, then by the number that is its last group."""
    images: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for match in builder.find_matches(pattern):
        *key, number = match.groups()
        if int(number) <= cells.MAX_FRAME:
            images[tuple(part.upper() for part in key)][int(number)] = match.string
    return dict(images)


def list_unlabelled_directories(
    images: Mapping[tuple[str, ...], Mapping[int, str]], labelled: Container[tuple[str, ...]]
) -> list[Path]:
    return [
        Path(min(files.values())).parent for key, files in images.items() if key not in labelled
    ]


def parse_occurrence_by_position(
    builder: CorpusBuilder, table: TextTable, aus: Sequence[str]
) -> Levels:
    """The columns after the frame's as `aus`, unless the header has those in another order."""
    header_names = [str(parse_au_name(heading)) for heading in table.header[1 : len(aus) + 1]]
    names = header_names if sorted(header_names) == sorted(aus) else aus
    return {
        name: builder.parse_levels(table, column, cells.parse_occurrence)
        for column, name in enumerate(names, 1)
    }


def has_only_codes(row: list[str]) -> bool:
    """Whether the first row of an occurrence file is data, though a header is numbers too."""
    return set(row[1:]) <= {"0", "1", "9", ""}


def read_intensities(builder: CorpusBuilder, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The frame numbers as written, and the intensities, of a `frame,intensity` file."""
    table = read_table(path, INTENSITY_ROWS)
    return table.parse_column(0, cells.parse_frame_number, int), builder.parse_levels(
        table, 1, cells.parse_intensity
    )


def align_levels(frames: np.ndarray, numbers: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The level that `numbers` and `levels` give each of `frames`, else NaN."""
    order = np.argsort(numbers, kind="stable")
    rows = order[np.searchsorted(numbers[order], frames).clip(max=len(numbers) - 1)]
    return np.where(numbers[rows] == frames, levels[rows], np.nan)


def add_au_files(
    builder: CorpusBuilder, performance: str, columns: Mapping[str, tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Add a DISFA performance from each AU's frames and intensities, and return all its frames."""
    if not columns:
        raise InputError("none of its AU files can be read. Restore them.")
    frames = np.unique(np.concatenate([numbers for numbers, _ in columns.values()]))
    for name in DISFA_AUS:
        if missing := len(frames) - (len(columns[name][0]) if name in columns else 0):
            reason = f"{name} has no file, or too few rows, and is unknown there. Restore it."
            builder.add_exclusion(performance, reason, missing)
    levels = {name: align_levels(frames, *column) for name, column in columns.items()}
    builder.add_labels(performance, frames, levels, levels, threshold=2)
    return frames


def needs_intensities(builder: CorpusBuilder) -> bool:
    return builder.purpose != "statistics" or builder.settings.threshold is not None


def add_occurrence_and_intensity(
    builder: CorpusBuilder,
    performance: str,
    frames: np.ndarray,
    occurrences: Levels,
    intensities: Levels,
) -> None:
    """Add both. With `corpus.threshold`, an AU's occurrence is derived from its intensity."""
    levels = {**occurrences, **intensities} if builder.settings.threshold else occurrences
    builder.add_labels(performance, frames, levels, intensities)


def map_subjects_to_folds(groups: Iterable[str]) -> Mapping[str, int]:
    """Each subject's fold, from 1, given each fold's subjects separated by spaces."""
    return {subject: fold for fold, group in enumerate(groups, 1) for subject in group.split()}
