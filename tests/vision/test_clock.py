"""Frames keep a player's times and their numbers, and only damaged frames are lost."""

import av
import numpy as np
import pytest

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.media import DecodeReport, Video
from tests.support import make_numbered_frames, make_texture, read_frame_number
from tests.vision.encoding import (
    TS_PACKET_SIZE,
    add_track,
    encode_video,
    list_packet_ranges,
    mux_images,
    mux_silence,
    overwrite_bytes,
)

FRAME_COUNT = 40
TIMES = np.arange(FRAME_COUNT) / 25
SHORT_GOPS = {"g": "10", "bf": "2", "b_strategy": "0", "sc_threshold": "1000000000"}
X264_GOPS = {"g": "10", "bf": "2", "b_strategy": "0", "sc_threshold": "0", "crf": "10"}
X265_GOPS = {"x265-params": "log-level=0:pools=none:keyint=10:scenecut=0:qp=10:info=0"}


def make_images():
    """Numbered frames with a noisy border, so that each fills several transport packets."""
    images = make_numbered_frames(FRAME_COUNT)
    for index, image in enumerate(images):
        image[:16] = np.random.default_rng(index).integers(0, 256, image[:16].shape)
    return images


def decode_video(path, **options):
    """The times, the number that each image shows or None, and the report."""
    report = DecodeReport()
    frames = list(Video(path, reject_truncated=True, **options).read_frames(report=report))
    numbers = [None if image is None else read_frame_number(image) for _, image in frames]
    return [time for time, _ in frames], numbers, report


@pytest.mark.parametrize("name", ["libx264.avi", "mpeg4.avi", "libx264.asf", "mpeg2video.mpg"])
def test_b_frames_without_timestamps_are_evenly_timed(tmp_path, name):
    codec = name.partition(".")[0]
    options = X264_GOPS if codec == "libx264" else SHORT_GOPS | {"qmax": "2"}
    times, numbers, report = decode_video(
        encode_video(tmp_path / name, make_images(), codec, 25, options)
    )
    assert times == pytest.approx(TIMES)
    assert numbers == pytest.approx(range(FRAME_COUNT), abs=1)
    assert report == DecodeReport()


def test_a_picture_that_starts_after_the_sound_keeps_its_delay(tmp_path):
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        video = add_track(container, make_numbered_frames(1))
        mux_silence(container.add_stream("pcm_s16le", 8000, layout="mono"), 8000)
        mux_images(video, make_numbered_frames(FRAME_COUNT), start_index=25)
    assert Video(tmp_path / "a.mov").read_times() == pytest.approx(1 + TIMES)


@pytest.mark.parametrize("start_index", [15_000, 0], ids=["forward", "backward"])
def test_a_transport_stream_s_clock_jump_is_closed(tmp_path, start_index):
    images = make_numbered_frames(FRAME_COUNT)
    first = encode_video(tmp_path / "a.ts", images[:20], options=X264_GOPS, start_index=50)
    second = encode_video(
        tmp_path / "b.ts", images[20:], options=X264_GOPS, start_index=start_index
    )
    first.write_bytes(first.read_bytes() + second.read_bytes())
    times, numbers, report = decode_video(first)
    assert times == pytest.approx(TIMES)
    assert numbers == list(range(FRAME_COUNT))
    assert "clock" in report.notices[0]


def test_a_raw_stream_without_a_rate_needs_one(tmp_path):
    path = encode_video(tmp_path / "a.mjpeg", make_numbered_frames(6), "mjpeg", pix_fmt="yuvj420p")
    with pytest.raises(MediaError, match="--frame-rate"):
        decode_video(path)
    assert decode_video(path, assumed_frame_rate=30)[0] == pytest.approx(np.arange(6) / 30)


def test_a_raw_stream_s_stated_rate_is_used(tmp_path):
    path = encode_video(tmp_path / "a.h264", make_numbered_frames(6), rate=30)
    assert decode_video(path)[0] == pytest.approx(np.arange(6) / 30)


@pytest.mark.parametrize("index", [0, 17, FRAME_COUNT - 1])
@pytest.mark.parametrize("suffix", ["mp4", "avi", "flv"])
def test_an_undecodable_frame_keeps_its_number_and_time(tmp_path, suffix, index):
    settings = {"codec": "mjpeg", "pix_fmt": "yuvj420p"} if suffix == "avi" else {}
    options = {"g": "1", "qmax": "4"}
    path = encode_video(tmp_path / f"a.{suffix}", make_images(), options=options, **settings)
    start, stop = list_packet_ranges(path)[index]
    start += 16 * (suffix == "flv")  # the tag's header
    overwrite_bytes(path, start, bytes(stop - start))
    times, numbers, report = decode_video(path)
    assert times == pytest.approx(TIMES)
    assert numbers == [None if number == index else number for number in range(FRAME_COUNT)]
    assert report.damaged_frame_count == 1


def test_a_concealed_frame_has_no_image(tmp_path):
    path = encode_video(tmp_path / "a.mp4", make_images(), options={"g": "1", "coder": "0"})
    start, stop = list_packet_ranges(path)[17]
    overwrite_bytes(path, (start + stop) // 2, bytes(40))
    assert [index for index, number in enumerate(decode_video(path)[1]) if number is None] == [17]


@pytest.mark.parametrize(
    ("name", "options"),
    [("libx264.ts", X264_GOPS), ("libx265.ts", X265_GOPS), ("libx264.mkv", X264_GOPS)],
)
def test_frames_whose_packets_are_lost_are_counted(tmp_path, name, options):
    codec, _, suffix = name.partition(".")
    muxer = {"cluster_time_limit": "200"} if suffix == "mkv" else {}
    path = encode_video(tmp_path / name, make_images(), codec, options=options, muxer=muxer)
    ranges = list_packet_ranges(path)
    start, stop = ranges[13][0], ranges[16][0]
    if suffix == "ts":
        data = path.read_bytes()
        path.write_bytes(data[: start + TS_PACKET_SIZE] + data[stop:])
    else:
        overwrite_bytes(path, start - 3, bytes(stop - start))
    times, numbers, report = decode_video(path)
    assert times == pytest.approx(TIMES)
    assert 3 <= numbers.count(None) == report.damaged_frame_count <= 12
    assert numbers[:8] + numbers[20:] == [*range(8), *range(20, FRAME_COUNT)]


def test_both_parts_of_a_split_recording_are_read(tmp_path):
    path = encode_video(tmp_path / "a.ts", make_images(), options=X264_GOPS | {"bf": "0"})
    data, cut = path.read_bytes(), list_packet_ranges(path)[14][0] + TS_PACKET_SIZE
    path.write_bytes(data[:cut])
    assert decode_video(path)[1] == [*range(14), None]
    path.write_bytes(data[: 3 * TS_PACKET_SIZE] + data[cut:])  # each part has the stream's tables
    times, numbers, report = decode_video(path)
    assert numbers == [None] * 5 + list(range(20, FRAME_COUNT))
    assert times == pytest.approx(TIMES[:25])
    assert report.damaged_frame_count == 5


@pytest.mark.parametrize("suffix", ["mov", "avi", "mkv", "asf"])
def test_a_truncated_file_is_rejected_wherever_it_is_cut(tmp_path, suffix):
    path, images = tmp_path / f"a.{suffix}", make_images()
    muxer = {"movflags": "faststart"} if suffix == "mov" else {}
    with av.open(str(path), "w", container_options=muxer) as container:
        stream = add_track(container, images, options=X264_GOPS)
        stream.metadata["timecode"] = "01:00:00:00"
        mux_images(stream, images)
    assert decode_video(path)[1] == list(range(FRAME_COUNT))
    data = path.read_bytes()
    for start, stop in list_packet_ranges(path)[5:35:6]:
        for size in (stop, (start + stop) // 2):
            path.write_bytes(data[:size])
            with pytest.raises(MediaError, match="cut off"):
                decode_video(path)


def test_an_avi_that_ends_in_dropped_frames_is_read(tmp_path):
    with av.open(str(tmp_path / "a.avi"), "w") as container:
        stream = add_track(container, [make_texture(64)], "mjpeg", pix_fmt="yuvj420p")
        mux_images(stream, make_numbered_frames(10))
        for index in range(10, 15):
            packet = av.Packet(0)
            packet.stream, packet.time_base = stream, stream.time_base
            packet.pts = packet.dts = index
            container.mux(packet)
    _, numbers, report = decode_video(tmp_path / "a.avi")
    assert numbers == list(range(10))
    assert report.damaged_frame_count == 5
