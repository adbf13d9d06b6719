import shutil

import numpy as np
import pytest

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.core.cache import read_rows
from fera_pipeline.core.errors import InputError
from fera_pipeline.store.frames import store_crops
from fera_pipeline.vision.media import Video
from fera_pipeline.vision.settings import FaceSettings
from tests.support import (
    make_corpus,
    make_numbered_frames,
    make_texture,
    read_frame_number,
    write_video,
)


def test_an_interrupted_write_leaves_nothing(store):
    entry = store.get_entry_path("frames", "key")

    def write_and_interrupt():
        with write_directory(entry) as directory:
            (directory / "half").touch()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_and_interrupt()
    assert list(entry.parent.iterdir()) == []


def test_a_clip_is_decoded_once_even_under_another_name(tmp_path, store, monkeypatch):
    video = write_video(tmp_path / "a.mp4", make_numbered_frames(10))
    first = store_crops(make_corpus([video], 10), FaceSettings(), store)
    monkeypatch.delattr(Video, "read_frames")
    copy = shutil.copy(video, tmp_path / "b.mp4")
    assert store_crops(make_corpus([copy], 10), FaceSettings(), store).entries == {
        "b": first.entries["a"]
    }


def test_one_file_under_two_subjects_stays_in_the_test_split_only(tmp_path, store):
    video = write_video(tmp_path / "a.mp4", make_numbered_frames(10))
    corpus = make_corpus(
        [video, shutil.copy(video, tmp_path / "b.mp4")], 10, partition=["", "test"]
    )
    crops = store_crops(corpus, FaceSettings(), store)
    assert list(crops.entries) == ["b"]
    assert "exact copy of b" in crops.exclusions[0].reason


def test_a_changed_file_or_setting_is_never_read_from_a_stale_entry(tmp_path, store):
    def read_stored_crops(images, **settings):
        corpus = make_corpus([write_video(tmp_path / "a.mp4", images)], 10)
        return read_rows(store_crops(corpus, FaceSettings(**settings), store).entries["a"])

    assert read_frame_number(read_stored_crops(make_numbered_frames(10))[0]) == 0
    assert read_frame_number(read_stored_crops(make_numbered_frames(10)[::-1])[0]) == 9
    assert read_stored_crops(make_numbered_frames(10), size=64).shape == (10, 64, 64, 3)


def test_bad_clips_are_excluded_and_the_others_are_stored(tmp_path, store):
    noise = [make_texture(64, seed) for seed in range(30)]
    good, cut = (
        write_video(tmp_path / name, noise, movflags="faststart")
        for name in ("good.mp4", "cut.mp4")
    )
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    short = write_video(tmp_path / "short.mp4", noise[:29])
    crops = store_crops(make_corpus([good, cut, short], 30), FaceSettings(), store)
    assert list(crops.entries) == ["good"]
    reasons = {exclusion.where: exclusion.reason for exclusion in crops.exclusions}
    assert str(cut) in reasons["cut"]
    assert "labels run to frame 29, but the last is 28" in reasons["short"]


def test_labels_paired_by_order_must_match_the_frame_count(tmp_path, store):
    corpus = make_corpus(
        [write_video(tmp_path / "a.mp4", make_numbered_frames(10))], 9, frame_count=9
    )
    with pytest.raises(InputError, match="10 frames were decoded but the labels are for 9"):
        store_crops(corpus, FaceSettings(), store)


def test_stored_rows_are_the_frames_in_order(tmp_path, store):
    corpus = make_corpus([write_video(tmp_path / "a.mp4", make_numbered_frames(40))], 40)
    rows = read_rows(store_crops(corpus, FaceSettings(), store).entries["a"])
    assert np.array_equal(list(map(read_frame_number, rows)), np.arange(40))
