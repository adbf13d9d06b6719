"""The decoded picture is the one that a player or an image viewer shows."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image, ImageOps

from fera_pipeline.core.errors import MediaError
from fera_pipeline.vision.media import DecodeReport, Video, read_image
from tests.support import make_texture
from tests.vision.encoding import add_track, encode_video, mux_images, pack_box, write_tiled_heic

PICTURE = cv2.GaussianBlur(make_texture(96), (0, 0), 2)[:64]
LOSSLESS = {"qp": "0"}


def read_images(path, report=None):
    return [frame.image for frame in Video(path).read_frames(report=report)]


def assert_same_picture(actual, expected, tolerance=4):
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(float) - expected).mean() < tolerance


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_all_eight_display_matrices_are_applied(tmp_path, degrees, is_mirrored):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = add_track(container, [PICTURE], options=LOSSLESS)
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        mux_images(stream, [PICTURE] * 2)
    rotated = np.rot90(PICTURE, degrees // 90)
    for image in read_images(tmp_path / "a.mp4"):
        assert_same_picture(image, rotated[:, ::-1] if is_mirrored else rotated)


@pytest.mark.parametrize(("suffix", "coded_width"), [("mp4", 72), ("ts", 72), ("mkv", 108)])
def test_pixels_become_square(tmp_path, suffix, coded_width):
    images = [cv2.resize(PICTURE, (coded_width, 64))] * 3
    aspect = Fraction(96, coded_width)
    path = encode_video(
        tmp_path / f"a.{suffix}", images, options=LOSSLESS, sample_aspect_ratio=aspect
    )
    assert_same_picture(read_images(path)[0], PICTURE)


def test_pixels_become_square_before_the_rotation(tmp_path):
    images = [cv2.resize(PICTURE, (48, 64))] * 2
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = add_track(container, images, options=LOSSLESS, sample_aspect_ratio=2)
        stream.set_display_rotation(90)
        mux_images(stream, images)
    assert_same_picture(read_images(tmp_path / "a.mp4")[0], np.rot90(PICTURE))


def encode_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def encode_hlg(nits):
    light = (nits / 1000) ** (1 / 1.2)
    upper = 0.17883277 * np.log(np.maximum(12 * light - 0.28466892, 1e-9)) + 0.55991073
    return np.where(light <= 1 / 12, np.sqrt(3 * light), upper)


@pytest.mark.parametrize(("transfer", "encode_nits"), [(16, encode_pq), (18, encode_hlg)])
def test_hdr_is_converted_to_sdr(tmp_path, transfer, encode_nits):
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    colours = np.array([[[200, 150, 120], [60, 140, 200], [30, 30, 30], [128, 128, 128]]], np.uint8)
    expected = colours.repeat(32, 0).repeat(32, 1)
    signal = encode_nits(203 * (expected / 255) ** 2.4 @ np.transpose(to_bt2020))
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "pix_fmt": "yuv444p10le"}
    images = [(signal * 65535).astype(np.uint16)] * 2
    path = encode_video(tmp_path / "a.mkv", images, "ffv1", pixel_format="rgb48le", **tags)
    assert_same_picture(read_images(path)[1], expected[..., ::-1], tolerance=2)


def test_an_unsupported_colour_matrix_names_the_conversion(tmp_path):
    path = encode_video(
        tmp_path / "a.mp4", [PICTURE] * 2, options={"x264opts": "colormatrix=YCgCo"}
    )
    with pytest.raises(MediaError, match=r"a\.mp4.*YCgCo.*ffmpeg -i INPUT -vf colorspace"):
        read_images(path)


def test_a_change_of_size_keeps_the_first_size_and_the_shape(tmp_path):
    parts = [PICTURE, cv2.resize(PICTURE, (48, 32), interpolation=cv2.INTER_AREA), PICTURE[:, :48]]
    with (tmp_path / "a.h264").open("wb") as file:
        for part in parts:
            file.write(encode_video(tmp_path / "b.h264", [part] * 2, options=LOSSLESS).read_bytes())
    images = read_images(tmp_path / "a.h264")
    assert_same_picture(images[3], PICTURE, tolerance=6)
    assert_same_picture(images[5], np.pad(PICTURE[:, :48], [(0, 0), (24, 24), (0, 0)]))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
@pytest.mark.parametrize("other_count", [25, 1], ids=["second camera", "default thumbnail"])
def test_the_player_s_track_is_read_and_the_other_is_named(tmp_path, suffix, other_count):
    tracks = [[make_texture(128, seed=1)] * other_count, [PICTURE] * 25]
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        streams = [add_track(container, images, options=LOSSLESS) for images in tracks]
        streams[other_count > 1].disposition = Disposition.default
        for stream, images in zip(streams, tracks, strict=True):
            mux_images(stream, images)
    report = DecodeReport()
    assert_same_picture(read_images(tmp_path / f"a.{suffix}", report)[24], PICTURE)
    (notice,) = report.notices
    assert "not stream 0 (128 x 128)" in notice


CROP = pack_box(b"clap", struct.pack(">4IiIiI", 60, 1, 40, 1, -10, 1, 0, 1))


@pytest.mark.parametrize(
    ("transforms", "transform_image"),
    [
        ([], lambda image: image),
        ([pack_box(b"irot", b"\3")], lambda image: np.rot90(image, -1)),
        ([CROP, pack_box(b"imir", b"\1")], lambda image: image[30:70, 25:85][:, ::-1]),
    ],
)
def test_a_tiled_heic_is_read_whole(tmp_path, transforms, transform_image):
    image = cv2.GaussianBlur(make_texture(130), (0, 0), 2)[:100]
    path = write_tiled_heic(tmp_path / "a.heic", image, 64, transforms)
    assert_same_picture(read_image(path), transform_image(image))


@pytest.mark.parametrize("orientation", [2, 4, 5, 6])
@pytest.mark.parametrize("suffix", ["avif", "jpg", "png", "webp", "tif"])
def test_stills_are_oriented_as_pillow_does(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if suffix == "tif" else {"quality": 95, "speed": 10, "max_threads": 1}
    Image.fromarray(PICTURE).save(tmp_path / f"a.{suffix}", exif=exif, **quality)
    with (tmp_path / f"a.{suffix}").open("rb") as file:
        expected = np.array(ImageOps.exif_transpose(Image.open(file)))
    assert_same_picture(read_image(tmp_path / f"a.{suffix}")[..., ::-1], expected)


@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
def test_16_bit_samples_are_scaled_by_their_used_range(tmp_path, bit_count):
    samples = (PICTURE[..., 0] * ((2**bit_count - 1) / 255)).round().astype(np.uint16)
    cv2.imwrite(tmp_path / "a.png", samples)
    frames = [samples, samples // 8]
    encode_video(tmp_path / "a.mkv", frames, "ffv1", pixel_format="gray16le", pix_fmt="gray16le")
    bright, dark = read_images(tmp_path / "a.mkv")
    expected = PICTURE[..., [0, 0, 0]]
    assert_same_picture(read_image(tmp_path / "a.png"), expected, tolerance=0.1)
    assert_same_picture(bright, expected, tolerance=1)
    assert_same_picture(dark, expected / 8, tolerance=1)


@pytest.mark.parametrize("suffix", ["tif", "webp", "png", "avif"])
def test_an_image_of_several_pages_is_rejected(tmp_path, suffix):
    first, second = Image.fromarray(PICTURE), Image.fromarray(~PICTURE)
    first.save(tmp_path / f"a.{suffix}", save_all=True, append_images=[second], speed=10)
    with pytest.raises(MediaError, match="several pages"):
        read_image(tmp_path / f"a.{suffix}")
