"""Looking up the video that a cell of a study's table names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from fera_pipeline.core.errors import InputError
from fera_pipeline.corpora.codings.recordings import normalize_path
from fera_pipeline.corpora.subjects import fold_name
from fera_pipeline.results.record import Source


def _list_suffixes(path: PurePosixPath) -> Iterator[str]:
    """Yield each trailing part of `path`, the longest first."""
    for index in range(len(path.parts)):
        yield fold_name(str(PurePosixPath(*path.parts[index:])))


class VideoIndex:
    """Looks up videos by any trailing part of their paths, with or without the extension."""

    def __init__(self, videos: Sequence[Source], table_path: Path) -> None:
        self._table_path = table_path
        self._by_suffix: dict[str, set[Source]] = defaultdict(set)
        # Results whose video is unknown or has moved, such as OpenFace's, have only their stem.
        self._by_stem = {
            fold_name(video.stem): video for video in videos if not video.path.is_file()
        }
        for video in videos:
            for path in (video.path, video.path.with_suffix("")):
                for suffix in _list_suffixes(PurePosixPath(path.as_posix())):
                    self._by_suffix[suffix].add(video)

    def resolve_path(self, name: str) -> Path:
        """Return `name` as a path from the table's directory."""
        return Path(
            normalize_path((self._table_path.absolute().parent / normalize_path(name)).as_posix())
        )

    def find_videos(self, name: str) -> set[Source]:
        name = name[1:] if name.startswith(("'=", "'+", "'-", "'@")) else name
        for key in (self.resolve_path(name).as_posix(), normalize_path(name)):
            if videos := self._by_suffix.get(fold_name(key)):
                return {video for video in videos if video.title == name} or videos
        keys = _list_suffixes(PurePosixPath(normalize_path(name)))
        stems = [stem for key in keys for stem in (key, key.rpartition(".")[0])]
        return set([self._by_stem[stem] for stem in stems if stem in self._by_stem][:1])

    def find_video(self, name: str, line: int) -> Source | None:
        if len(videos := self.find_videos(name)) > 1:
            raise InputError(
                f"{self._table_path}, line {line}: {name} may mean several videos. Give its "
                "directory and suffix."
            )
        return next(iter(videos), None)
