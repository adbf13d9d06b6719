import av
import numpy as np
import pytest

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.media import Images, Video
from tests.corpora.writing import write_image
from tests.support import make_numbered_frames, make_texture, read_frame_number, write_video


def test_b_frames_are_in_presentation_order(tmp_path):
    frames = list(Video(write_video(tmp_path / "a.mp4", make_numbered_frames(40))).read_frames())
    assert [read_frame_number(frame.image) for frame in frames] == list(range(40))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 25)


def test_times_follow_a_variable_frame_rate(tmp_path):
    milliseconds = [*range(0, 1000, 40), *range(1000, 2000, 100)]
    video = Video(
        write_video(tmp_path / "a.mkv", make_numbered_frames(len(milliseconds)), milliseconds)
    )
    assert video.read_times() == pytest.approx(np.array(milliseconds) / 1000)


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_phone_video_is_turned_upright(tmp_path, quarter_turns):
    upright = make_texture(96)[:, :64]
    path = write_video(
        tmp_path / "a.mp4", [np.rot90(upright, -quarter_turns)] * 2, rotation=90 * quarter_turns
    )
    assert np.abs(next(Video(path).read_frames()).image.astype(int) - upright).mean() < 8


@pytest.mark.parametrize("content", [None, b"", b"version https://git-lfs"])
def test_a_missing_or_broken_file_is_named(tmp_path, content):
    path = tmp_path / "bad.mp4"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(MediaError, match=r"bad\.mp4.*Replace"):
        Video(path).get_frame_rate()


def test_an_audio_only_file_is_rejected(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame))
    with pytest.raises(MediaError, match="holds no video"):
        Video(tmp_path / "a.mkv").get_frame_rate()


def test_a_missing_or_unreadable_image_keeps_its_index(tmp_path):
    files = {number: tmp_path / f"{number}.png" for number in (0, 2, 3)}
    for file in files.values():
        write_image(file)
    files[2].write_bytes(b"not an image")
    actual = [frame.image is not None for frame in Images(tmp_path, files, 25).read_frames()]
    assert actual == [True, False, False, True]
