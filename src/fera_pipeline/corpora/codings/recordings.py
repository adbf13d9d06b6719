"""Resolution of the video names in a lab's label files, and of each video's subject."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.builder import CorpusBuilder
from fera_pipeline.corpora.codings.rendered_videos import find_rendered_videos
from fera_pipeline.corpora.subjects import describe_ambiguous_names, fold_name
from fera_pipeline.corpora.tables.text_table import (
    TABLE_SUFFIX,
    TableLayout,
    normalize_heading,
    read_table,
)
from fera_pipeline.vision.formats import IMAGE_SUFFIX_PATTERN, VIDEO_SUFFIX_PATTERN

VIDEO_HEADINGS = ("video", "videofile", "videopath", "file", "filename", "clip", "path")
SUBJECT_HEADINGS = ("subject", "subjectid", "participant", "participantid", "person")
PARTITIONS = {
    "": "",
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}

_GENERIC_WORD = re.compile(
    r"^(?:(?:vid|clip|media|movie|film|record|footage|original|label|cod(?:e|ing)|annot|transcri"
    r"|process|result|output|export|table|data|file|elan|boris|observer|openface)[a-z]*"
    r"|(?:raw|mp4|avi|eaf|csv|facs|aus?|logs?|out)$)"
)
"""The words of a directory's name that say what kind of file it holds, not whose."""
_SUBJECT_LIST = TableLayout(
    "the headings video and subject",
    lambda row: all(
        set(map(normalize_heading, row)) & set(names)
        for names in (VIDEO_HEADINGS, SUBJECT_HEADINGS)
    ),
    is_needed_column=lambda heading: (
        normalize_heading(heading) in VIDEO_HEADINGS + SUBJECT_HEADINGS
    ),
)


def normalize_path(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _get_stem(name: str) -> str:
    return re.sub(f"{VIDEO_SUFFIX_PATTERN}$", "", fold_name(PurePosixPath(name).name))


def _list_identifiers(directories: Iterable[str]) -> set[str]:
    """The words of directory names that may tell one recording from another, such as `p01`."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", " ".join(directories)))
    words = re.findall(r"[^\W_]+", text.casefold())
    return {_GENERIC_WORD.sub("", word) for word in words} - {""}


def are_related_directories(first: Path, second: Path) -> bool:
    """False for directories that name different recordings, as `P1/codes` and `P2/videos` do."""
    shared = sum(second.is_relative_to(parent) for parent in (first, *first.parents))
    left, right = (_list_identifiers(path.parts[shared:]) for path in (first, second))
    return left <= right or right <= left


class Recordings:
    """The videos under a root, and the clips made of them."""

    def __init__(self, builder: CorpusBuilder) -> None:
        self._builder = builder
        self._used: set[Path] = set()
        self._matched_by_name: set[Path] = set()
        self._spellings: dict[str, str] = {}
        self._stated_subjects: set[str] = set()
        self._unnamed: list[Path] = []
        self._videos: dict[str, list[Path]] = defaultdict(list)
        self._rendered = find_rendered_videos(builder)
        for path in builder.find_paths(f"[^/]+{VIDEO_SUFFIX_PATTERN}"):
            if path not in self._rendered:
                self._videos[_get_stem(path.name)].append(path)

    def locate_video(self, name: str, directory: Path) -> Path:
        """The video that a file in `directory` means by `name`, or its expected path."""
        name = normalize_path(name)
        stated = Path(normalize_path((directory / name).as_posix()))
        candidates = self._videos.get(_get_stem(name), [])
        if stated in candidates or (stated.is_file() and stated not in self._rendered):
            return stated
        parts = fold_name(name).lstrip("/").split("/")
        # A path from another machine, or from before a move, may match only in its last parts.
        is_foreign = bool(re.match(r"/|[A-Za-z]:/|\.\./", name))
        for start in range(len(parts) if is_foreign else 1):
            ending = re.compile(
                re.escape("/" + "/".join(parts[start:])) + f"({VIDEO_SUFFIX_PATTERN})?$"
            )
            matches = [path for path in candidates if ending.search(fold_name(path.as_posix()))]
            if start == len(parts) - 1:  # the file name alone, which other people's may share
                matches = [
                    path
                    for path in matches
                    if are_related_directories(directory, path.parent)
                    and not (start and self._is_sibling(parts[-2], path.parent))
                ]
            if matches:
                video = _select_nearest(name, matches, directory)
                if start == len(parts) - 1:
                    self._matched_by_name.add(video)
                return video
        return stated

    def _is_sibling(self, linked_name: str, directory: Path) -> bool:
        """Whether a link's directory `linked_name` is another of `directory`'s kind: P1 and P2."""
        names = set(map(fold_name, Path(self._builder.get_relative_name(directory)).parts))
        if linked_name in names or not _list_identifiers([linked_name]):
            return False
        patterns = {re.sub(r"\d+", "0", name) for name in names}
        return re.sub(r"\d+", "0", linked_name) in patterns or (
            bool(_list_identifiers(names))
            and any(self._builder.find_matches(f"{re.escape(linked_name)}/[^/]+"))
        )

    def find_matching_video(self, label_file: Path) -> Path:
        """The video that a label file is named after."""
        stem = re.sub(r"(?i)[-_. ](labels?|aus?|facs)$", "", label_file.stem)
        name = label_file.stem if _get_stem(label_file.stem) in self._videos else stem
        path = self.locate_video(name, label_file.parent)
        return path if re.search(f"(?i){VIDEO_SUFFIX_PATTERN}$", path.name) else Path(f"{path}.mp4")

    def add_clip(
        self,
        clip: str,
        media: Path,
        subject: str = "",
        subject_is_role: bool = False,
        **columns: Any,
    ) -> None:
        """Add a clip. Subjects that differ only in letter case are one person.

        Args:
            subject_is_role: `subject` may be a role such as `infant`, as in an event log, so
                `subjects.csv` and `corpus.subject_from` override it.
        """
        listed = self._listed_subjects.get(media, "")
        if subject_is_role and (listed or self._builder.settings.subject_from):
            subject = ""
        if subject and listed and fold_name(subject) != fold_name(listed):
            self._builder.report_ambiguity(
                media,
                f"its labels name the subject '{subject}', but subjects.csv '{listed}'. Keep one.",
            )
        subject = (
            subject or listed or self._table_subjects.get(media) or self._derive_subject(media)
        )
        if subject:
            self._stated_subjects.add(subject)
        else:
            subject = self._builder.get_relative_name(media.with_suffix(""))
        subject = self._spellings.setdefault(fold_name(subject), subject)
        self._builder.add_clip(
            clip,
            media,
            subject=subject,
            person=f"{self._builder.settings.people_namespace}/{fold_name(subject)}",
            kind="still" if re.search(f"(?i){IMAGE_SUFFIX_PATTERN}$", media.name) else "video",
            **columns,
        )
        self._used.add(media)

    def check_directory(self, media: Path, subject: str) -> None:
        """Raise `InputError` if P1's video, found by its name alone, lies in a directory P2."""
        pattern = re.compile(r"([^\W\d]+)[\s_-]?(\d+)")
        if media not in self._matched_by_name or not (
            stated := pattern.fullmatch(fold_name(subject))
        ):
            return
        names = Path(fold_name(self._builder.get_relative_name(media.parent))).parts
        numbers = {int(m[2]) for m in map(pattern.fullmatch, names) if m and m[1] == stated[1]}
        if numbers and int(stated[2]) not in numbers:
            raise InputError(
                f"the only video of that name is {media}, which seems not to be of {subject}. "
                "Restore the video, or give its path in the labels."
            )

    def report_remaining_videos(self) -> None:
        """Report the videos without labels, and missing or ambiguous subjects."""
        videos = {path for paths in self._videos.values() for path in paths}
        if not self._used:
            return
        self._builder.report_unlabelled_media(sorted(videos - self._used))
        for path in sorted(self._rendered):
            reason = "a program drew on this video, so it is not used."
            self._builder.add_notice(path, reason, merge_files=True)
        for path in sorted(self._listed_subjects.keys() - videos - self._used):
            reason = "is listed in subjects.csv, but has neither a video nor labels."
            self._builder.add_notice(path, reason)
        if message := describe_ambiguous_names(self._stated_subjects):
            self._builder.report_ambiguity(self._builder.root, f"the subjects {message}")
        if self._unnamed and self._builder.requires_subjects:
            self._builder.report_ambiguity(
                self._unnamed[0],
                f"nothing says who is in this video ({len(self._unnamed)} such), so one person "
                "could be both trained and tested on. List them in subjects.csv under the "
                "headings video and subject, or set corpus.subject_from to folder, prefix or name.",
            )

    @cached_property
    def _listed_subjects(self) -> dict[Path, str]:
        return self._read_subjects("subjects", self._builder.skip_on_error)

    @cached_property
    def _table_subjects(self) -> dict[Path, str]:
        """Those of a label table of another format, which need not name any."""
        return self._read_subjects("labels", lambda path: suppress(InputError))

    def _read_subjects(
        self, stem: str, handle_error: Callable[[Path], AbstractContextManager[None]]
    ) -> dict[Path, str]:
        subjects: dict[Path, str] = {}
        conflicts = {}
        for path in self._builder.find_paths(stem + TABLE_SUFFIX):
            with handle_error(path):
                table = read_table(path, _SUBJECT_LIST)
                columns = np.array(
                    [table.find_column(*VIDEO_HEADINGS), table.find_column(*SUBJECT_HEADINGS)]
                )
                for name, subject in dict.fromkeys(map(tuple, table.cells[:, columns])):
                    if subject := subject.strip():
                        video = self.locate_video(name.strip(), path.parent)
                        if fold_name(first := subjects.setdefault(video, subject)) != fold_name(
                            subject
                        ):
                            conflicts[video] = path, f"{name} has subject '{first}' and '{subject}'"
        for path, conflict in conflicts.values():
            self._builder.report_ambiguity(path, f"{conflict}. Keep one.")
        return subjects

    def _derive_subject(self, media: Path) -> str:
        """By `corpus.subject_from`; "" if the video's name is the subject."""
        source = self._builder.settings.subject_from
        if source == "folder":
            return media.parent.name
        if source == "prefix":
            return re.split(r"[-_ ]", media.stem)[0]
        if source is None:
            self._unnamed.append(media)
        return ""


def _select_nearest(name: str, videos: list[Path], directory: Path) -> Path:
    """Of `videos`, the one that shares the most directory names with `directory`."""
    counts = [len(set(path.parent.parts) & set(directory.parts)) for path in videos]
    nearest = [path for path, count in zip(videos, counts, strict=True) if count == max(counts)]
    if len(nearest) > 1:
        raise InputError(f"'{name}' may mean {nearest[0]} or {nearest[1]}. Rename one of them.")
    return nearest[0]


def check_unique_videos(videos: Iterable[Path]) -> None:
    """Raise if two label files describe one video, since either may be the wrong one."""
    for video, file_count in Counter(videos).most_common(1):
        if file_count > 1:
            raise InputError(f"{video}: {file_count} label files describe this video. Keep one.")
