"""Damaged entries, and `fera cache`."""

import os
import shutil

import numpy as np
import pytest

from fera_pipeline.core.cache import Store, read_rows
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.pruning import SECONDS_PER_DAY, lock_store
from fera_pipeline.vision.settings import FaceSettings
from tests.inference.support import run_fera
from tests.support import make_corpus, make_numbered_frames, write_video


@pytest.fixture
def store_clip(tmp_path):
    corpus = make_corpus([write_video(tmp_path / "a.mp4", make_numbered_frames(6))], 6)
    return lambda store, size=48: store_crops(corpus, FaceSettings(size=size), store).entries["a"]


@pytest.mark.parametrize("name", ["rows.bin", "rows.json", "track.npz", "seal.json"])
@pytest.mark.parametrize("damage", ["deleted", "truncated", "zeroed"])
def test_a_damaged_entry_is_recomputed(store, store_clip, name, damage):
    entry = store_clip(store)
    rows, original = read_rows(entry).copy(), (entry / name).read_bytes()
    (entry / name).unlink()
    if damage != "deleted":
        (entry / name).write_bytes(original[:-9] if damage == "truncated" else bytes(len(original)))
    np.testing.assert_array_equal(read_rows(store_clip(store)), rows)
    assert (entry / name).stat().st_size == len(original)
    assert (entry / name).read_bytes() != bytes(len(original))


def test_a_copied_store_is_reused(store, store_clip, tmp_path, monkeypatch):
    name = store_clip(store).name
    shutil.copytree(store.root, tmp_path / "copy", copy_function=shutil.copyfile)
    monkeypatch.delattr("fera_pipeline.vision.media.Video.read_frames")
    assert store_clip(Store(tmp_path / "copy")).name == name


def test_pruning_deletes_unused_entries_and_no_user_file(store, store_clip, tmp_path):
    unused, used = store_clip(store), store_clip(store, size=64)
    partial_entry = store.root / "frames/.abc.123.partial"
    kept = [store.root / "frames/notes.txt", tmp_path / "06_models/run/model.json"]
    for path in (partial_entry / "rows.bin", *kept):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")
    for path in (unused, used, *kept):
        os.utime(path, (0, path.stat().st_mtime - 9 * SECONDS_PER_DAY))
    store_clip(store, size=64)
    assert "face crops (3)" in run_fera("cache", tmp_path)

    lock = lock_store(store.root)
    assert "A run is using" in run_fera("cache", tmp_path, "--prune", 0, fails=True)
    assert unused.exists()
    lock.release()
    assert "face crops (1)" in run_fera("cache", tmp_path, "--prune", 7)
    assert [path.exists() for path in (unused, partial_entry, used)] == [False, False, True]
    run_fera("cache", tmp_path, "--prune", 0)
    assert [path.exists() for path in (used, *kept)] == [False, True, True]
