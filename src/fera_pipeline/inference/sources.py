"""Which files are analysed, and a unique name for each."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fera_pipeline.core.errors import InputError, replace_control_characters
from fera_pipeline.core.workers import print_warning
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.results.files import OVERLAY, THUMBNAILS
from fera_pipeline.results.record import Source
from fera_pipeline.vision.formats import detect_media_kind

MAX_LISTED_FILES = 20
_SYSTEM_FILE = re.compile(r"(?i)\._.*|\.DS_Store|__MACOSX|Thumbs\.db|desktop\.ini|\..*\.partial")
_PREVIEW_SUFFIXES = (".thm", ".lrv", ".lrf")


class SourceScan(NamedTuple):
    """The files to analyse, and by title the reason for each path that is left out.

    Attributes:
        skipped: what is no recording.
        unreadable: what may be or hold recordings, but cannot be opened.
    """

    sources: list[Source]
    skipped: dict[str, str]
    unreadable: dict[str, str]

    @property
    def notices(self) -> list[str]:
        """A sentence for each reason, with the titles that it applies to."""
        titles_by_reason = defaultdict(list)
        for title, reason in (self.unreadable | self.skipped).items():
            titles_by_reason[reason].append(title)
        return [
            replace_control_characters(f"Not analysed ({reason}): {_join_titles(titles)}.")
            for reason, titles in titles_by_reason.items()
        ]


def is_image(path: Path) -> bool:
    return detect_media_kind(path) == "image"


def find_sources(paths: Sequence[Path | str]) -> list[Source]:
    """The sources of `scan_sources`, with a warning for what it leaves out."""
    scan = scan_sources(paths)
    for notice in scan.notices:
        print_warning(notice)
    return scan.sources


def scan_sources(paths: Sequence[Path | str]) -> SourceScan:
    """A directory's tree is mirrored, under the directory's own name if there are other paths."""
    titles: dict[Path, str] = {}
    scan = SourceScan([], {}, {})
    for path in (Path(os.path.abspath(Path(name).expanduser())) for name in paths):  # noqa: PTH100
        if not path.exists():
            raise InputError(f"{path}: there is no such file or directory. Check the path.")
        base = path if path.is_dir() and len(paths) == 1 else path.parent
        entries = list(_walk_directory(path)) if path.is_dir() else [(path, None)]
        for file, exclusion in entries:
            title = file.relative_to(base).as_posix() if file != base else file.name
            if exclusion is None:
                titles.setdefault(file, title)
            elif isinstance(exclusion, OSError):
                scan.unreadable[title] = f"cannot be read: {exclusion.strerror}"
            else:
                scan.skipped[title] = exclusion
        if all(isinstance(exclusion, str) for _, exclusion in entries) and len(paths) > 1:
            scan.skipped[path.name] = "holds no videos or images"
    if not titles:
        message = f"{', '.join(map(str, paths))}: the directory holds no videos or images."
        raise InputError(" ".join([message, *scan.notices, "Give another."]))
    return scan._replace(sources=_name_sources(titles))


def _name_sources(titles: dict[Path, str]) -> list[Source]:
    if len(set(map(fold_name, titles.values()))) < len(titles):
        base = Path(os.path.commonpath([file.parent for file in titles]))
        titles = {file: file.relative_to(base).as_posix() for file in titles}
    stems = {file: str(PurePosixPath(title).with_suffix("")) for file, title in titles.items()}
    # `a.events.mp4` would share a file with `a.mp4`.
    counts = Counter(fold_name(stem).removesuffix(".events") for stem in stems.values())
    return [
        Source(file, titles[file], stem if counts[key] == 1 else titles[file])
        for file, stem in stems.items()
        for key in [fold_name(stem).removesuffix(".events")]
    ]


def _walk_directory(directory: Path) -> Iterator[tuple[Path, str | OSError | None]]:
    """Each file in natural order, with None if it is media, or else why it is left out."""
    visited = set()
    errors: list[OSError] = []
    for root, directories, names in os.walk(directory, onerror=errors.append, followlinks=True):
        if (real_path := Path(root).resolve()) in visited:
            directories.clear()
            continue
        visited.add(real_path)
        hidden = [name for name in directories if name.startswith((".", "__MACOSX"))]
        directories[:] = sorted(set(directories) - set(hidden), key=_get_natural_key)
        for name in sorted([*names, *hidden], key=_get_natural_key):
            if not _SYSTEM_FILE.fullmatch(name):
                yield Path(root, name), _find_exclusion(Path(root, name))
    yield from ((Path(error.filename), error) for error in errors)


def _find_exclusion(path: Path) -> str | OSError | None:
    if path.name.startswith("."):
        return "hidden"
    if path.name.endswith((OVERLAY, THUMBNAILS, ".playable.mp4")):
        return "written by fera from another file"
    if path.suffix.lower() in _PREVIEW_SUFFIXES:
        return "a camera's preview of another file"
    if detect_media_kind(path):
        return None
    try:
        if path.is_file():
            path.open("rb").close()
        else:
            path.stat()
    except OSError as error:
        return error
    return "no video or image"


def _get_natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `frame2` before `frame10`."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _join_titles(titles: Sequence[str]) -> str:
    """Beyond `MAX_LISTED_FILES`, files are counted by suffix, so that a rare kind still shows."""
    suffixes = (PurePosixPath(title).suffix.lower() for title in titles[MAX_LISTED_FILES:])
    counts = [f"{count:,} more {suffix or 'others'}" for suffix, count in Counter(suffixes).items()]
    return ", ".join([*titles[:MAX_LISTED_FILES], *counts])
