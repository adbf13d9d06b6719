"""Atomic writes, and the versions in store keys."""

import errno
from pathlib import Path

import pytest

from fera_pipeline.core.atomic import check_new_directory, write_directory, write_file
from fera_pipeline.core.cache import compute_fingerprint, write_entry
from fera_pipeline.core.entry_kinds import ENTRY_KINDS
from fera_pipeline.core.errors import InputError


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_a_key_holds_only_the_version_of_its_kind(store, monkeypatch):
    frames, flow = store.get_entry_path("frames", "key"), store.get_entry_path("flow", "key")
    assert frames.name == compute_fingerprint(ENTRY_KINDS["frames"].version, "key")
    monkeypatch.setitem(ENTRY_KINDS, "flow", ENTRY_KINDS["flow"]._replace(version=1000))
    assert store.get_entry_path("frames", "key") == frames
    assert store.get_entry_path("flow", "key") != flow


@pytest.mark.parametrize("output", ["real", "link", "."])
def test_an_empty_directory_is_filled_not_replaced(tmp_path, monkeypatch, output):
    (real := tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to(real)
    monkeypatch.chdir(real if output == "." else tmp_path)
    inode = real.stat().st_ino
    check_new_directory(Path(output))
    with write_directory(Path(output)) as partial:
        (partial / "tables").mkdir()
        (partial / "report.html").touch()
    assert (list_names(real), real.stat().st_ino) == (["report.html", "tables"], inode)
    assert list_names(tmp_path) == ["link", "real"]


@pytest.mark.parametrize("exists", [False, True])
def test_the_slower_of_two_writers_fails(tmp_path, exists):
    output = tmp_path / "output"
    if exists:
        output.mkdir()

    def write_twice():
        with write_directory(output) as slower, write_directory(output) as faster:
            (slower / "report.html").write_text("slower")
            (faster / "report.html").write_text("faster")

    with pytest.raises(FileExistsError, match="output"):
        write_twice()
    assert [path.read_text() for path in output.iterdir()] == ["faster"]
    assert list_names(tmp_path) == ["output"]


def test_two_writers_of_a_store_entry_both_succeed(store):
    entry = store.get_entry_path("frames", "key")
    with write_entry(entry) as slower, write_entry(entry) as faster:
        (slower / "rows.bin").touch()
        (faster / "rows.bin").touch()
    assert list_names(entry.parent) == [entry.name]


@pytest.mark.parametrize("write", [write_file, write_directory])
def test_a_failed_write_names_the_output_and_leaves_nothing(tmp_path, write):
    def fill_disk():
        with write(tmp_path / "output") as partial:
            partial.touch()
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space") as caught:
        fill_disk()
    assert caught.value.filename == str(tmp_path / "output")
    assert list_names(tmp_path) == []


def test_a_directory_under_a_file_is_rejected(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="output cannot be written: Not a directory"):
        check_new_directory(tmp_path / "file/new/output")
