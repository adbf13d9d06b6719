"""Atomic writes of files and directories. An error names the output, never its temporary path."""

import errno
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fera_pipeline.core.errors import InputError

PARTIAL_SUFFIX = ".partial"
# write() raises these without a file name, and no read raises them.
_WRITE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


def get_partial_path(path: Path) -> Path:
    """Return a unique hidden sibling of `path`."""
    return path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")


def check_writable(directory: Path) -> None:
    """Raise `InputError` unless files can be created in `directory`, which need not exist yet."""
    resolved = directory.resolve()
    try:
        existing = next(path for path in (resolved, *resolved.parents) if path.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise InputError(
            f"{directory} cannot be written: {error.strerror}. Choose another output path."
        ) from None


def check_new_directory(directory: Path) -> None:
    """Raise `InputError` unless `write_directory` can create or fill `directory`."""
    if directory.exists() and not _is_empty_directory(directory):
        raise InputError(
            f"{directory} is not an empty directory, and results are never overwritten."
        )
    check_writable(directory)


def check_new_file(path: Path) -> None:
    """Raise `InputError` unless `path` is unused and in a directory that can be written."""
    if path.exists(follow_symlinks=False):
        raise InputError(f"{path}: File exists. Name a new file.")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent}. Create it.")
    check_writable(path.parent)


@contextmanager
def name_write_errors(path: Path, partial_path: Path) -> Iterator[None]:
    """Raise an `OSError` from writing at or under `partial_path` again, with `path` as its file."""
    try:
        yield
    except OSError as error:
        if isinstance(error.filename, str) and Path(error.filename).is_relative_to(partial_path):
            path = path / Path(error.filename).relative_to(partial_path)
        elif error.errno not in _WRITE_ERRNOS:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def write_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, and is deleted on any error."""
    partial_path = get_partial_path(path)
    try:
        with name_write_errors(path, partial_path):
            yield partial_path
            partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


@contextmanager
def write_directory(directory: Path, exist_ok: bool = False) -> Iterator[Path]:
    """Yield a temporary directory whose content moves to `directory` on success.

    Args:
        directory: a new path, an empty directory, or a symbolic link to either.
        exist_ok: keep a concurrent writer's content, which must be equivalent, instead of raising
            `FileExistsError`.
    """
    target = directory.resolve()
    # An existing directory is filled, not replaced: it may be a mount point or a working directory.
    in_place = target.is_dir()
    partial_path = get_partial_path(target / "new" if in_place else target)
    try:
        with name_write_errors(directory, partial_path):
            partial_path.mkdir(parents=True)
            yield partial_path
        try:
            _move_children(partial_path, target) if in_place else partial_path.rename(target)
        except OSError as error:
            if not target.is_dir() or _is_empty_directory(target):
                raise OSError(error.errno, error.strerror, str(directory)) from None
            if not exist_ok:
                reason = "Another run has written here, and results are never overwritten"
                raise FileExistsError(errno.EEXIST, reason, str(directory)) from None
    finally:
        shutil.rmtree(partial_path, ignore_errors=True)


def _is_empty_directory(path: Path) -> bool:
    return path.is_dir() and all(child.suffix == PARTIAL_SUFFIX for child in path.iterdir())


def _move_children(source: Path, target: Path) -> None:
    if not _is_empty_directory(target):
        raise FileExistsError
    children = sorted(source.iterdir(), key=lambda child: (child.is_dir(), child.name))
    if children and children[0].is_file():
        (target / children[0].name).touch(exist_ok=False)  # only one concurrent writer succeeds
    for child in children:
        child.replace(target / child.name)
