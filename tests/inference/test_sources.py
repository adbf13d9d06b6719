"""Which files of a directory are analysed, and in which order."""

import os

import pytest

from fera_pipeline.inference.sources import is_image, scan_sources
from tests.corpora.writing import write_image
from tests.support import make_numbered_frames, write_video
from tests.vision.encoding import write_tiled_heic


def test_all_that_decodes_is_found_and_the_rest_is_named(tmp_path):
    for name in ("cam.MOD", "clip.dat"):
        write_video(tmp_path / "a.mp4", make_numbered_frames(2)).rename(tmp_path / name)
    for name in ("photo.jfif", "scan"):
        write_image(tmp_path / "a.jpg")
        (tmp_path / "a.jpg").rename(tmp_path / name)
    (tmp_path / "notes.nfo").write_text("FFmpeg can render a text file as video.\n" * 50)
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile cam.MOD\n")
    write_tiled_heic(tmp_path / "tiles", make_numbered_frames(1)[0].repeat(2, axis=0), 64)
    scan = scan_sources([tmp_path])
    kinds = {source.title: is_image(source.path) for source in scan.sources}
    images = dict.fromkeys(["photo.jfif", "scan", "tiles"], True)
    assert kinds == {"cam.MOD": False, "clip.dat": False} | images
    assert scan.notices == ["Not analysed (no video or image): list.ffconcat, notes.nfo."]


def test_an_unreadable_directory_is_named(tmp_path, monkeypatch):
    def scan_directory(path, scandir=os.scandir):
        if str(path).endswith("locked"):  # permissions would not stop root
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    (tmp_path / "locked").mkdir()
    (tmp_path / "a.mp4").touch()
    monkeypatch.setattr(os, "scandir", scan_directory)
    assert scan_sources([tmp_path]).unreadable == {"locked": "cannot be read: Permission denied"}


@pytest.mark.parametrize("pattern", ["frame{}.png", "take{}/a.png"])
def test_files_come_in_natural_order(tmp_path, pattern):
    titles = [pattern.format(number) for number in (1, 2, 10)]
    for title in titles:
        write_image(tmp_path / title)
    assert [source.title for source in scan_sources([tmp_path]).sources] == titles
