"""The main-face rule on summaries, then on real faces in training and analysis alike."""

import cv2
import numpy as np
import pytest

from fera_pipeline.core.errors import InputError, MediaError
from fera_pipeline.inference.clip_analysis import analyze_file
from fera_pipeline.inference.estimator_set import EstimatorSet
from fera_pipeline.store.frames import store_crops
from fera_pipeline.store.track import Track
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.main_face import FaceSummary, parse_main_face, select_main_face
from fera_pipeline.vision.settings import FaceSettings
from tests.inference.support import compose_frame, read_speaker_frames
from tests.support import make_corpus, write_video


def summarise_faces(*faces):
    """Each face is (box_size, frame_count, start_time, motion), from left to right."""
    return [
        FaceSummary(index, count, count / 250, count * size**2, 100 * index, start_time, motion)
        for index, (size, count, start_time, motion) in enumerate(faces)
    ]


@pytest.mark.parametrize(
    ("faces", "expected_id", "is_doubtful"),
    [
        pytest.param([(150, 250, 0, 0.02), (100, 250, 0, 0.2)], 1, False, id="poster"),
        pytest.param([(150, 250, 0, 0.02), (100, 190, 2.4, 0.2)], 1, False, id="poster-first"),
        pytest.param([(150, 200, 0, 0.02), (100, 190, 2.4, 0.2)], 1, True, id="static-but-hidden"),
        pytest.param([(100, 250, 0, 0.02)], 0, False, id="static-and-alone"),
        pytest.param([(300, 250, 0, 0.12), (100, 250, 0, 0.3)], 0, True, id="noisy-poster"),
        pytest.param([(150, 250, 0, 0.05), (100, 30, 4, 0.3)], 1, True, id="static-and-passer-by"),
        pytest.param([(100, 250, 0, 0.2), (40, 250, 0, 0.2)], 0, False, id="small-bystander"),
        pytest.param([(100, 250, 0, 0.2), (70, 250, 0, 0.2)], 0, True, id="two-people"),
        pytest.param([(100, 225, 0, 0.2), (115, 190, 2.4, 0.2)], 0, False, id="visitor"),
        pytest.param([(100, 200, 0, 0.1), (75, 190, 2.4, 0.2)], 0, False, id="quiet-and-hidden"),
        pytest.param([(100, 225, 0, 0.2), (150, 190, 2.4, 0.2)], 1, True, id="larger-visitor"),
        pytest.param([(50, 250, 0, 0.2), (250, 60, 4, 0.2)], 1, True, id="close-passer-by"),
        pytest.param([(101 - i, 50, 2 * i, 0.2) for i in range(5)], 0, True, id="five-in-turn"),
    ],
)
def test_the_automatic_selection(faces, expected_id, is_doubtful):
    main = select_main_face(summarise_faces(*faces), duration=10)
    assert (main.face_id, "corpus.main_face" in main.doubt) == (expected_id, is_doubtful)


def test_a_named_face_is_never_in_doubt():
    faces = summarise_faces(*[(size, 250, 0, 0.2) for size in (90, 100, 80)], (80, 9, 3, 0.2))
    for selection, expected_id in {" Left": 0, "largest": 1, "right": 2, 3: 3}.items():
        assert select_main_face(faces, 10, parse_main_face(selection))[:2] == (expected_id, "")
    with pytest.raises(MediaError, match="face_id 4"):
        select_main_face(faces, 10, "4")
    with pytest.raises(ValueError, match="names no face"):
        parse_main_face("-1")


@pytest.fixture(scope="module")
def people(real_data):
    return [read_speaker_frames(real_data, name, 60)[10:] for name in ("bbaf2n", "lbbc2a")]


def shrink_image(image):
    return cv2.resize(image, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)


def read_crop_centres(crops):
    """(frames,) the x of each stored crop's centre in the frame; NaN without a face."""
    track = Track.read_entry(crops.entries["a"])
    return np.where(track.has_face, track.to_frame[:, 0] @ (56, 56, 1), np.nan)


def test_training_and_analysis_ignore_a_larger_poster(people, tmp_path, store):
    frames = [
        compose_frame((people[1][0], 20), (shrink_image(image), 400)) for image in people[0][:30]
    ]
    video = write_video(tmp_path / "a.mp4", frames)
    crops = store_crops(make_corpus([video], 30, "yunet"), FaceSettings(), store)
    analysis = analyze_file(video, EstimatorSet("expression", measures=False))
    assert analysis.faces.select_main_face()[:2] == (1, "")
    rows = analysis.read_table().query("face_id == 1")
    assert (rows["x"] > 400).all()
    np.testing.assert_allclose(read_crop_centres(crops), rows["x"] + rows["width"] / 2, atol=1)
    assert "the main face is face_id 1" in crops.exclusions[0].reason


def test_a_poster_is_static_under_a_moving_noisy_camera(people):
    faces, random = FaceCropper("yunet"), np.random.default_rng(0)
    for index, image in enumerate(people[0][:30]):
        frame = compose_frame((people[1][0], 20), (shrink_image(image), 260), width=420)
        motion = cv2.getRotationMatrix2D((210, 120), 3 * np.sin(index / 7), 1 + index / 600)
        frame = cv2.warpAffine(frame, motion, (420, 240)) * (1 - index / 300)
        frame += random.normal(0, 3, (240, 420, 1))
        faces.track_faces(frame.clip(0, 255).astype(np.uint8), index / 25)
    assert faces.select_main_face()[:2] == (1, "")


def test_labels_do_not_transfer_to_a_person_who_appears_during_an_absence(people, tmp_path, store):
    frames = [
        compose_frame(*[(first, 0)] * (not 15 <= index < 28), *[(second, 400)] * (index >= 20))
        for index, (first, second) in enumerate(zip(*people, strict=True))
    ]
    video = write_video(tmp_path / "a.mp4", frames)
    centres = read_crop_centres(
        store_crops(make_corpus([video], 50, "yunet"), FaceSettings(), store)
    )
    assert np.flatnonzero(np.isnan(centres)).tolist() == list(range(15, 28))
    assert np.nanmax(centres) < 200


def test_two_people_are_excluded_until_one_is_named(people, tmp_path, store):
    frames = [
        compose_frame((first, 0), (second, 400)) for first, second in zip(*people, strict=True)
    ]
    video = write_video(tmp_path / "a.mp4", frames[:15])
    for _ in ("computed", "cached"):
        with pytest.raises(InputError, match=r"in doubt.*corpus\.main_face"):
            store_crops(make_corpus([video], 15, "yunet"), FaceSettings(), store)
    for selection, expected_x in {"left": 100, "right": 500}.items():
        corpus = make_corpus([video], 15, "yunet", main_face=selection)
        centres = read_crop_centres(store_crops(corpus, FaceSettings(), store))
        np.testing.assert_allclose(centres, expected_x, atol=40)
