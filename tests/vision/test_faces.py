from functools import partial
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from fera_pipeline.core.errors import InputError
from fera_pipeline.core.pretrained import YUNET_FILE, fetch_yunet_weights
from fera_pipeline.vision import yunet
from fera_pipeline.vision.cropping import FaceCropper, crop_faces, crop_still
from fera_pipeline.vision.detectors import Detector, Foreground, YuNet
from fera_pipeline.vision.geometry import FaceBox, crop_box, warp_image
from fera_pipeline.vision.media import Video
from fera_pipeline.vision.settings import FaceSettings
from fera_pipeline.vision.tracking import Tracker
from tests.inference.support import compose_frame, read_speaker_frames
from tests.support import make_texture, write_video

ANY_IMAGE = np.zeros((1, 1, 3), np.uint8)


class StubDetector(Detector):
    faces = ()

    def detect_faces(self, image):
        return list(self.faces)


def track_first_person(detections):
    """The first person's box and track in each frame."""
    detector = StubDetector()
    tracker, results = Tracker(detector), []
    for index, detector.faces in enumerate(detections):
        first = [face for face in tracker.track_faces(ANY_IMAGE, index / 25) if face.person == 0]
        results.append((first[0].face, first[0].track) if first else (None, None))
    return results


@pytest.mark.parametrize("size", [(96, 96), (333, 125), (640, 240), (20, 9)])
def test_yunet_matches_opencv(real_data, size):
    people = [read_speaker_frames(real_data, name, 1)[0] for name in ("brbk7n", "lbax4n")]
    image = cv2.resize(
        people[0] if size == (96, 96) else compose_frame((people[0], 9), (people[1], 300)), size
    )
    reference = cv2.FaceDetectorYN.create(
        fetch_yunet_weights(), "", size, yunet.MIN_CONFIDENCE
    ).detect(image)[1]
    detections = yunet.detect_faces(yunet.load_session(fetch_yunet_weights()), image)
    assert len(detections) == {96: 1, 20: 0}.get(size[0], 2)
    expected = np.empty((0, 15)) if reference is None else reference
    np.testing.assert_allclose(detections, expected, atol=0.002)


@pytest.mark.parametrize(
    "face", [FaceBox(500.3, 420.6, 790, 0.4), FaceBox(90, 950.5, 330), FaceBox(-900, 0, 500)]
)
def test_a_large_face_is_cropped_as_if_every_pixel_were_averaged(face):
    noise = np.random.default_rng(0).integers(-30, 30, (1001, 1001, 3))
    image = (cv2.resize(make_texture(), (1001, 1001)) * 0.8 + noise).astype(np.uint8)
    whole = warp_image(image, face.compute_transform(56 * 16), 56 * 16, cv2.BORDER_CONSTANT)
    expected = whole.reshape(56, 16, 56, 16, 3).mean((1, 3))
    assert np.abs(crop_box(image, face, 56) - expected).mean() < 1.5


def test_a_bystander_never_gets_the_id_of_an_occluded_face():
    main, other = FaceBox(100, 100, 80), FaceBox(300, 100, 60)
    results = track_first_person([[other, main], [other], [other], [other, main]])
    assert results == [(main, 0), (None, None), (None, None), (main, 2)]


def test_a_cut_to_another_position_starts_a_new_track():
    assert [
        track for _, track in track_first_person([[FaceBox(100, 100, 80)], [FaceBox(400, 100, 80)]])
    ] == [0, 1]


def test_jitter_is_smoothed_but_motion_is_followed():
    jitter = np.random.default_rng(0).normal(0, 1, 200)
    boxes = np.array(
        [
            face[:5]
            for face, _ in track_first_person([[FaceBox(100 + e, 100, 100 + e)] for e in jitter])
        ]
    )
    steps = np.diff(boxes[15:], axis=0).std(axis=0) / np.diff(jitter).std()
    assert steps[0] < 0.45
    assert steps[2] < 0.12
    moving = track_first_person([[FaceBox(100 + 2 * index, 100, 100)] for index in range(30)])
    assert moving[-1][0].x == pytest.approx(158, abs=3)


def test_a_mouth_that_opens_in_speech_hardly_changes_the_box():
    sizes = 100 + 6 * (np.arange(60) % 6 < 3)  # about four syllables a second
    boxes = np.array(
        [face[:5] for face, _ in track_first_person([[FaceBox(100, 100, size)] for size in sizes])]
    )
    assert np.ptp(boxes[15:, 2]) < 1.5


def test_boxes_do_not_depend_on_where_the_clip_starts(real_data):
    images = read_speaker_frames(real_data, "lbax4n", 50)

    def track_boxes(start):
        faces = FaceCropper("yunet")
        return np.array(
            [faces.track_faces(im, i / 25)[0].face[:5] for i, im in enumerate(images[start:])]
        )

    whole, trimmed = track_boxes(0)[10:], track_boxes(10)
    np.testing.assert_allclose(trimmed[20:], whole[20:], atol=1e-6)
    assert np.abs(trimmed - whole)[:, :3].max() < 0.05 * whole[0, 2]


def test_alignment_1_holds_its_box_within_the_dead_band():
    images = np.zeros((12, 300, 300, 3), np.uint8)
    for index, image in enumerate(images):
        image[50:250, 50 + (index > 3) : 250 + (index > 3)] = 200  # moves by 0.5% of its side
    frames = [(index / 25, image) for index, image in enumerate(images)]
    for alignment, expected_shift in {1: 0, 2: 1}.items():
        crops = list(
            FaceCropper("foreground").crop_person(frames, 0, FaceSettings(alignment=alignment))
        )
        assert crops[-1].to_frame[0, 2] - crops[0].to_frame[0, 2] == pytest.approx(expected_shift)


def test_a_fast_head_keeps_its_id_at_10_frames_a_second(real_data):
    faces = FaceCropper("yunet")
    for time, image in Video(real_data / "actors/05-01-03_01.mp4").read_frames(3):
        faces.track_faces(image, time)
    assert set(faces.map_face_ids().values()) == {0}


@pytest.mark.parametrize(("first_frame", "deadline"), [(0, 0), (5, 25)])
def test_a_small_face_beside_a_large_one_is_found(real_data, first_frame, deadline):
    large, small = (read_speaker_frames(real_data, name, 1)[0] for name in ("bbaf2n", "lbbc2a"))
    alone = np.full((720, 1280, 3), 90, np.uint8)
    alone[300:520, 900:1100] = large
    both = alone.copy()
    both[166:194, 307:333] = cv2.resize(small, (26, 28), interpolation=cv2.INTER_AREA)
    assert len(YuNet().detect_faces(both)) == 1
    faces = FaceCropper("yunet")
    for index in range(deadline + 3):
        tracked = faces.track_faces(both if index >= first_frame else alone, index / 25)
    assert [face.person for face in tracked] == [0, 1]
    assert tracked[1].face[:2] == pytest.approx((320, 181), abs=4)


@pytest.mark.parametrize("method", ["yunet", "none"])
def test_a_still_is_cropped_as_a_video_s_first_frame(real_data, method):
    video = Video(real_data / "speakers/videos/bbaf2n.mpg")
    first = next(FaceCropper(method).crop_person(video.read_frames(), 0, FaceSettings()))
    still = crop_still(next(video.read_frames()).image, FaceSettings(), method)
    np.testing.assert_array_equal(still.image, first.image)


def test_a_detector_s_error_is_not_reported_as_no_face():
    class FailingDetector(Detector):
        def detect_faces(self, image):
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        Tracker(FailingDetector()).track_faces(ANY_IMAGE, 0)


def test_foreground_finds_the_largest_region():
    image = np.zeros((600, 800, 3), np.uint8)
    image[100:400, 200:400] = image[500:560, 20:80] = 150
    (face,) = Foreground().detect_faces(image)
    assert face[:3] == pytest.approx((300, 250, 315), abs=5)
    assert Foreground().detect_faces(np.zeros_like(image)) == []


def test_crops_are_rgb_and_frames_without_a_face_keep_their_index(tmp_path):
    red = np.zeros((64, 64, 3), np.uint8)
    red[12:52, 12:52, 2] = 220
    video = write_video(tmp_path / "a.mp4", [red] * 3 + [0 * red] * 4 + [red] * 3)
    crops = list(crop_faces(Video(video), FaceSettings(), "foreground"))
    assert [crop.track for crop in crops] == [0] * 3 + [-1] * 4 + [1] * 3
    assert crops[0].image[56, 56] == pytest.approx((220, 0, 0), abs=6)


def test_yunet_undoes_a_known_roll_and_shift(real_data):
    image = next(Video(real_data / "speakers/videos/bbaf2n.mpg").read_frames()).image
    (face,) = YuNet().detect_faces(image)
    motion = cv2.getRotationMatrix2D((face.x, face.y), -20, 1) + np.array([[0, 0, 25], [0, 0, 0]])
    moved = cv2.warpAffine(image, motion, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    tracker = Tracker(YuNet())
    *_, actual = (tracker.track_faces(moved, index / 25)[0].face for index in range(25))
    assert np.degrees(actual.roll - face.roll) == pytest.approx(20, abs=7)
    assert (actual.x, actual.y) == pytest.approx((face.x + 25, face.y), abs=6)
    difference = crop_box(image, face, 112).astype(int) - crop_box(moved, actual, 112)
    assert np.abs(difference).mean() < 15


@pytest.mark.parametrize(
    ("clip", "method"),
    [("small-faces/walk.mkv", "yunet"), ("speakers/videos/lbax4n.mpg", "viola_jones")],
)
def test_real_faces_are_found(real_data, clip, method):
    media = SimpleNamespace(read_frames=partial(Video(real_data / clip).read_frames, 4))
    crops = list(crop_faces(media, FaceSettings(), method))
    assert np.mean([crop.image is not None for crop in crops]) > 0.9


def test_truncated_weights_are_rejected(tmp_path, monkeypatch):
    (tmp_path / YUNET_FILE).write_bytes(b"half")
    monkeypatch.setenv("FERA_MODELS", str(tmp_path))
    with pytest.raises(InputError, match="damaged"):
        fetch_yunet_weights()
