"""The overlay shows a player's picture and sound at a player's times."""

import av
import numpy as np
import pandas as pd
import pytest

from fera_pipeline.inference.encoding import write_playable_copy
from fera_pipeline.inference.overlay import write_overlay
from fera_pipeline.vision.media import Video
from tests.vision.encoding import (
    add_track,
    encode_video,
    list_packet_ranges,
    mux_images,
    mux_silence,
    overwrite_bytes,
)


def test_the_overlay_has_every_frame_and_boxes_only_where_there_is_a_face(tmp_path):
    images = [np.full((120, 240, 3), (40, 80, 200), np.uint8)] * 4
    video = encode_video(tmp_path / "a.avi", images, options={"g": "1"}, sample_aspect_ratio=2)
    start, stop = list_packet_ranges(video)[1]
    overwrite_bytes(video, start, bytes(stop - start))
    face = {"face_id": 0, "x": 10.0, "y": 30.0, "width": 60.0, "AU12": 0.9, "AU12_c": 1}
    rows = pd.DataFrame(face, [0, 3]).reindex(range(4)).astype({"face_id": "Int32"})
    rows = rows.assign(frame=range(4), success=[1, 0, 0, 1])
    write_overlay(Video(video), rows, ["AU12"], tmp_path / "overlay.mp4")
    frames = list(Video(tmp_path / "overlay.mp4").read_frames())
    assert [time for time, _ in frames] == pytest.approx(np.arange(4) / 25)
    assert {image.shape for _, image in frames} == {(120, 480, 3)}
    assert [image.std(axis=(0, 1)).max() > 5 for _, image in frames] == [True, False, False, True]
    assert frames[1].image.max() < 10
    assert frames[2].image[60, 400] == pytest.approx([40, 80, 200], abs=5)


def test_the_overlay_of_a_late_picture_keeps_the_delay(tmp_path):
    images = [np.zeros((64, 64, 3), np.uint8)] * 3
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = add_track(container, images)
        mux_silence(container.add_stream("pcm_s16le", 8000, layout="mono"), 8000)
        mux_images(stream, images, start_index=50)
    rows = pd.DataFrame({"frame": range(3), "success": 0, "face_id": np.nan})
    write_overlay(Video(tmp_path / "a.mov"), rows, [], tmp_path / "overlay.mp4")
    assert Video(tmp_path / "overlay.mp4", True).read_times() == pytest.approx([2, 2.04, 2.08])


def test_the_sound_keeps_its_time(tmp_path):
    images, samples = [np.zeros((64, 64, 3), np.uint8)] * 25, np.zeros((1, 8000), np.int16)
    samples[0, 4000:] = 9000 * np.sin(np.arange(4000))
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = add_track(container, images)
        audio = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples, "s16", "mono")
        frame.sample_rate, frame.pts = 8000, 0
        container.mux([*audio.encode(frame), *audio.encode()])
        mux_images(stream, images)
    write_playable_copy(tmp_path / "a.mov", tmp_path / "copy.mp4")
    with av.open(str(tmp_path / "copy.mp4")) as container:
        loud_times = [f.time for f in container.decode(audio=0) if f.to_ndarray().std() > 0.02]
    assert (loud_times[0], loud_times[-1]) == pytest.approx((0.5, 1), abs=0.03)
