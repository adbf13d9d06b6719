import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fera_pipeline.core.cache import StoredClips
from fera_pipeline.store.timeline import NO_TIMESTEP, Timeline
from fera_pipeline.store.track import Track
from fera_pipeline.store.volumes import BLACK_ROW, build_volumes
from tests.support import make_corpus


def make_track(tracks, rate=25):
    count = len(tracks)
    return Track(np.arange(count) / rate, np.array(tracks), np.tile(np.eye(2, 3), (count, 1, 1)))


def make_volumes(clips, rate=25, every=1):
    """`clips` holds a track number for each frame of each clip."""
    with tempfile.TemporaryDirectory() as directory:
        entries = {f"c{index}": Path(directory) / f"c{index}" for index in range(len(clips))}
        for entry, tracks in zip(entries.values(), clips, strict=True):
            entry.mkdir()
            np.savez(entry / "track.npz", **vars(make_track(tracks, rate)))
        corpus = make_corpus(entries.values(), len(clips[0]))
        corpus = replace(corpus, labels=corpus.labels[corpus.labels["frame"] % every == every - 1])
        return build_volumes(corpus, StoredClips(entries), 25)


def compute_reference_window(tracks, frame, before, after, black):
    def walk_frames(direction, steps):
        frames, index = [], frame
        for _ in range(steps):
            is_same_track = (
                0 <= index + direction < len(tracks) and tracks[index + direction] == tracks[frame]
            )
            index += direction * is_same_track
            frames.append(BLACK_ROW if black and not is_same_track else index)
        return frames

    return [*walk_frames(-1, before)[::-1], frame, *walk_frames(1, after)]


@given(
    clips=st.lists(st.lists(st.integers(-1, 1), min_size=24, max_size=24), min_size=1, max_size=3),
    length=st.integers(1, 9),
    before=st.integers(0, 7),
    after=st.integers(0, 7),
    black=st.booleans(),
)
@settings(max_examples=15)
def test_each_frame_with_a_face_has_one_window_that_crosses_no_gap(
    clips, length, before, after, black
):
    clips = [sorted(clip[:12]) + clip[12:] for clip in clips]  # long segments, then short ones
    volumes = make_volumes(clips)
    chunks = volumes.build_chunks(set(volumes.clips["subject"]), length)
    rows, targets, actual = (
        volumes.get_rows(chunks, before, after, black),
        volumes.get_chunk_targets(chunks),
        [],
    )
    for chunk, offset in zip(
        *np.nonzero(volumes.get_timesteps(chunks) != NO_TIMESTEP), strict=True
    ):
        clip, window = (
            volumes.segments[chunks.segment[chunk], 0],
            rows[chunk, offset:][: before + after + 1],
        )
        frame = window[before]
        assert window.tolist() == compute_reference_window(clips[clip], frame, before, after, black)
        assert targets[chunk, offset, 0] == frame % 2
        actual.append((clip, frame))
    assert actual == list(zip(*np.nonzero(np.array(clips) >= 0), strict=True))
    assert (targets >= 0).sum() == len(actual)


def test_chunks_hold_only_the_selected_subjects():
    volumes = make_volumes([[0] * 20] * 3)
    assert set(volumes.segments[volumes.build_chunks({"c1"}, 8).segment, 0]) == {1}


@given(rate=st.sampled_from([10, 15, 29.97, 50, 120]), frames=st.integers(10, 200))
def test_other_rates_are_sampled_by_timestamp(rate, frames):
    track = make_track([0] * frames, rate)
    timeline = Timeline.from_track(track, 25)
    times = np.arange(len(timeline.source)) / 25
    assert np.abs(track.time[timeline.source] - times)[:-1].max() <= 0.5 / rate + 1e-9
    assert np.abs(times[timeline.frame_timesteps] - track.time).max() <= 0.5 / 25 + 1e-9


def test_a_rate_within_one_percent_keeps_every_frame():
    timeline = Timeline.from_track(make_track([0] * 5000, 29.97), 30)
    assert np.array_equal(timeline.source, np.arange(5000))


def test_sparse_labels_survive_resampling():
    volumes = make_volumes([[0] * 100], rate=50, every=10)
    assert (volumes.targets == 1).sum() == len(volumes.frames) == 10
