"""The files of a corpus that is being read, and the record of what is excluded from it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from fera_pipeline.core.cache import Store, write_entry
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.exclusions import Exclusion, Notice
from fera_pipeline.corpora.review import RECORD_SUFFIX
from fera_pipeline.corpora.settings import SourceSettings
from fera_pipeline.corpora.tables.text_table import TextTable
from fera_pipeline.vision.formats import DECODER_VERSION

Purpose = Literal["training", "evaluation", "audit", "statistics"]
"""Training and evaluation stop at an ambiguity, and training omits the spans drawn for checking.
Statistics skip the files that they do not need."""

_MAX_NAMED_FILES = 5
"""Of one directory's unread files. More are named by the first and their count."""
_UNSUPPORTED_SUFFIXES = (".xls", ".xlsm", ".ods", ".numbers", ".boris", ".opf", ".odx")
NON_LABEL_FILES = r"subjects\.|readme|licen[cs]e|synthetic"
_LABEL_FILES = (
    rf"(?!{NON_LABEL_FILES}|[^/]+_of_details\.txt)"
    rf"[^/]+\.(?:csv|tsv|txt|xlsx|eaf|{'|'.join(suffix[1:] for suffix in _UNSUPPORTED_SUFFIXES)})"
)
_SURROGATE = re.compile("[\udc80-\udcff]")
_SYSTEM_FILE = re.compile(r"\.|~\$|__macosx$|thumbs\.db$|desktop\.ini$", re.IGNORECASE)


class NoLabelsError(InputError):
    """The root holds none of the format's label files."""


class TooLargeError(InputError):
    """The corpus as a whole is past a limit, so skipping one file would not help."""


@dataclass(eq=False)
class CorpusDirectory:
    """Files are found by name at any depth below `root`, in any letter case."""

    settings: SourceSettings
    root: Path
    purpose: Purpose = "training"
    store: Store | None = None

    def __post_init__(self) -> None:
        self.label_file = self.root if self.root.is_file() else None
        self.root = self.root.parent if self.label_file else self.root
        self._exclusions: list[Exclusion] = []
        self._files_by_reason: dict[tuple[type[Exclusion], str], dict[str, None]] = defaultdict(
            dict
        )

    @cached_property
    def files(self) -> list[str]:
        """Every file but the metadata files of operating systems, as sorted posix paths."""
        files: list[str] = []
        visited = set()
        for directory, subdirectories, names in os.walk(
            self.root, onerror=self._report_walk_error, followlinks=True
        ):
            if (real_path := os.path.realpath(directory)) in visited:  # links may form a loop
                subdirectories.clear()
                continue
            visited.add(real_path)
            subdirectories[:] = sorted(
                name for name in subdirectories if not _SYSTEM_FILE.match(name)
            )
            prefix = Path(directory).as_posix()
            files += [f"{prefix}/{name}" for name in names if not _SYSTEM_FILE.match(name)]
        # Python keeps the bytes of such names as surrogates, which no table can store.
        if file := next(filter(_SURROGATE.search, files), None):
            raise InputError(f"{file!a}: the name is not UTF-8. Rename the file.")
        return sorted(files)

    def _report_walk_error(self, error: OSError) -> None:
        self.add_exclusion(Path(error.filename), f"{error.strerror}, so the directory is not read.")

    def find_matches(self, pattern: str) -> Iterator[re.Match[str]]:
        """Matches of `pattern` with the last parts of each path, which is the match's `string`."""
        return filter(None, map(re.compile(f"/(?:{pattern})$", re.IGNORECASE).search, self.files))

    def find_paths(self, pattern: str) -> list[Path]:
        return [Path(match.string) for match in self.find_matches(pattern)]

    def find_label_files(self, pattern: str) -> list[Path]:
        """The file that was given as the root, or else the paths that match `pattern`."""
        return [self.label_file] if self.label_file else self.find_paths(pattern)

    def index_paths(self, pattern: str) -> dict[tuple[str, ...], Path]:
        """Files by the groups of `pattern`, in upper case."""
        paths: dict[tuple[str, ...], Path] = {}
        for match in self.find_matches(pattern):
            path = Path(match.string)
            first = paths.setdefault(tuple(group.upper() for group in match.groups("")), path)
            if first is not path:
                self.add_exclusion(path, f"not read, as it duplicates {first}. Remove one.")
        return paths

    def load_frame_times(self, path: Path, min_duration: float = 0) -> np.ndarray:
        """(frames,) each frame's time in seconds, as a player shows it. Cached in the store.

        Args:
            min_duration: the end of the labels, for a subclass that does without the video.
        """
        from fera_pipeline.vision.media import Video  # statistics of frame labels load no decoder

        if not path.is_file():
            raise InputError(f"labels given in time need their video, {path}. Put it there.")
        if not self.store:
            return Video(path).read_times()
        entry = self.store.get_entry_path(
            "times", Video(path).compute_fingerprint(), DECODER_VERSION
        )
        if not entry.exists():
            with write_entry(entry) as directory:
                np.save(directory / "times.npy", Video(path).read_times())
        return np.load(entry / "times.npy")

    def get_relative_name(self, path: Path | str) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def add_exclusion(
        self, location: Path | str, reason: str, frames: int = 0, merge_files: bool = False
    ) -> None:
        """Record excluded or masked input. `merge_files` joins files with the same `reason`."""
        self._add_record(Exclusion, location, reason, frames, merge_files)

    def add_notice(
        self, location: Path | str, reason: str, frames: int = 0, merge_files: bool = False
    ) -> None:
        """As `add_exclusion`, for an exclusion that may be intended."""
        self._add_record(Notice, location, reason, frames, merge_files)

    def _add_record(
        self,
        kind: type[Exclusion],
        location: Path | str,
        reason: str,
        frames: int,
        merge_files: bool,
    ) -> None:
        name = self.get_relative_name(location) if isinstance(location, Path) else location
        if merge_files:
            self._files_by_reason[kind, reason][name] = None
        else:
            self._exclusions.append(kind(name, reason, int(frames)))

    def get_exclusions(self) -> tuple[Exclusion, ...]:
        """All that was recorded, with the notices last."""
        exclusions = list(self._exclusions)
        for (kind, reason), (first, *others) in self._files_by_reason.items():
            exclusions.append(kind(f"{first} and {len(others)} more" if others else first, reason))
        return tuple(sorted(exclusions, key=lambda exclusion: isinstance(exclusion, Notice)))

    def report_unused(self, path: Path, part: str, is_fault: bool) -> None:
        """Name a column, tier or behavior that is not read. A fault may bear on the labels."""
        if is_fault:
            remedy = (
                "It may bear on the labels: set corpus.rename.NAME to what it stands for, such as "
                "AU12, or to comment."
            )
            self.add_exclusion(path, f"{part} is not read. {remedy}", merge_files=True)
        else:
            self.add_notice(path, f"{part} is not read.", merge_files=True)

    def report_unread_files(
        self, read_paths: Iterable[Path], is_fault: Callable[[Path], bool] = lambda path: False
    ) -> None:
        """Name the other files under the root that may hold labels."""
        if self.label_file:
            return
        records = self.find_matches(f"[^/]+{re.escape(RECORD_SUFFIX)}")
        results = {match.string.removesuffix(RECORD_SUFFIX) for match in records}
        unread = set(self.find_paths(_LABEL_FILES)) - set(read_paths)
        counts = Counter(path.parent for path in unread)
        for path in sorted(unread):
            if re.sub(r"(\.events)?\.csv$", "", path.as_posix()) in results:
                continue
            if is_fault(path):
                self.add_exclusion(
                    path, "holds labels too, but is not read. Merge it in, or remove it."
                )
            elif path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
                reason = f"{path.suffix} files are not read. Export any labels in it as CSV."
                self.add_notice(path, reason)
            elif counts[path.parent] <= _MAX_NAMED_FILES:
                self.add_notice(path, f"not read as labels of format {self.settings.format}.")
            else:
                directory = self.get_relative_name(path.parent)
                reason = f"not read from {directory}/ as {self.settings.format}."
                self.add_notice(path, reason, merge_files=True)

    def report_unlabelled_media(self, media: Iterable[Path]) -> None:
        for path in media:
            self.add_exclusion(path, "no labels, so it is left out. Add them, or remove it.")

    def report_ambiguity(self, location: Path, message: str) -> None:
        """Raise `InputError` in training and evaluation; otherwise record an exclusion."""
        if self.purpose in ("training", "evaluation"):
            raise InputError(f"{location}: {message}")
        self.add_exclusion(location, message)

    @contextmanager
    def skip_on_error(self, location: Path | str) -> Iterator[None]:
        """Record an `InputError` as an exclusion, so that the other files are still read."""
        try:
            yield
        except TooLargeError:
            raise
        except InputError as error:
            self.add_exclusion(location, str(error).removeprefix(str(location)).lstrip(":, "))

    def parse_levels(
        self, table: TextTable, column: int, parse: Callable[[str], float]
    ) -> np.ndarray:
        """(rows,) a column's levels. A code that `parse` rejects is unknown, and is reported."""
        invalid_codes = []

        def parse_or_mask(text: str) -> float:
            try:
                return parse(text)
            except ValueError:
                invalid_codes.append(text)
                return -np.inf

        levels = table.parse_column(column, parse_or_mask, np.float32)
        if invalid_codes:
            masked = levels == -np.inf
            self.add_exclusion(
                table.path,
                f"unknown code '{invalid_codes[0]}' in column {column + 1}, first on line "
                f"{table.lines[masked][0]}, is treated as not coded. Correct it.",
                masked.sum(),
            )
            levels[masked] = np.nan
        return levels

    def create_empty_error(self) -> InputError:
        """The error for a root in which no clip could be read."""
        faults = [
            record for record in self.get_exclusions() if not record.reason.startswith("no labels")
        ]
        notices = [
            f" {record.where}: {record.reason}" for record in faults if isinstance(record, Notice)
        ]
        if not (faults := [record for record in faults if not isinstance(record, Notice)]):
            return NoLabelsError(*notices[:1])
        listed = faults if self.purpose == "audit" else faults[:5]
        lines = [f"  {exclusion.where}: {exclusion.reason}" for exclusion in listed]
        if hidden_count := len(faults) - len(listed):
            lines.append(f"  ... and {hidden_count:,} more, which `fera check` lists.")
        return InputError("\n".join([f"{self.root}: no labels could be read.", *lines]))
