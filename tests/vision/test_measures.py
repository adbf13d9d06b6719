"""The mesh, head pose, gaze, blinks, unilateral smiles and quality."""

import cv2
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from fera_pipeline.vision.actions import score_blinks, score_latest_blink, score_unilateral_smiles
from fera_pipeline.vision.cropping import FaceCropper, crop_still
from fera_pipeline.vision.detectors import YuNet
from fera_pipeline.vision.gaze import IRIS_CENTRES, compute_gaze_vectors, estimate_gaze
from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.landmarks import find_landmarks
from fera_pipeline.vision.media import read_image
from fera_pipeline.vision.mesh import LANDMARKS_68, load_mesh_model, measure_lip_gap
from fera_pipeline.vision.pose import (
    PITCH_GAIN,
    FaceGeometry,
    compute_openface_pose,
    compute_rotations,
)
from fera_pipeline.vision.quality import assess_quality
from fera_pipeline.vision.settings import FaceSettings
from fera_pipeline.vision.tracking import TrackedFace, Tracker
from tests.inference.support import read_speaker_frames

TIMES = np.arange(60) / 30


def read_london(real_data, view="neutral_front"):
    return read_image(min(real_data.glob(f"london/{view}/*.jpg")))


def measure_stills(*images, use_mesh=True):
    return FaceGeometry.from_faces(
        [FaceCropper("yunet", use_mesh).track_faces(i, 0)[0] for i in images]
    )


@pytest.fixture
def canonical_mesh(real_data):
    points = load_mesh_model().canonical_points
    eyes = [
        np.add(points[corners].mean(axis=0), (0, -2, -4)) for corners in ([33, 133], [263, 362])
    ]
    return np.vstack([points, np.repeat(eyes, 5, axis=0)])


def fit_meshes(*meshes):
    box = FaceBox(0, 0, 1)
    return FaceGeometry.from_faces([TrackedFace(box, 0, 0, box, mesh=mesh) for mesh in meshes])


def test_landmarks_match_the_london_set(real_data):
    table = pd.read_csv(real_data / "london/landmarks.csv", index_col=["image", "point"])
    expected = table.loc["002_03.jpg"].loc[[18, 22, 23, 27, 87, 93, 90, 106]].to_numpy()
    (mesh,) = measure_stills(read_london(real_data)).meshes
    errors = mesh[LANDMARKS_68[[36, 39, 42, 45, 48, 54, 51, 57]], :2] - expected
    assert np.linalg.norm(errors, axis=1).mean() < 0.025 * np.ptp(expected[:, 0])


def test_a_crop_s_landmarks_are_the_frame_s(real_data):
    image = read_london(real_data)
    crop = crop_still(image, FaceSettings(size=48), "yunet")
    actual = cv2.transform(find_landmarks(crop.image)[None], crop.to_frame)[0]
    assert np.abs(actual - measure_stills(image).meshes[0, LANDMARKS_68, :2]).mean() < 3
    assert find_landmarks(np.zeros((48, 48, 3), np.uint8)) is None


def test_the_lip_gap_tells_parted_from_closed_lips(real_data):
    images = [read_london(real_data, view) for view in ("neutral_front", "smiling_front")]
    closed, parted = measure_lip_gap(measure_stills(*images).meshes)
    assert closed < 0.015 < 0.04 < parted


def test_a_known_pose_is_recovered(canonical_mesh):
    rotation = Rotation.from_euler("ZYX", [25, -30, -12], degrees=True)  # right, up, clockwise
    geometry = fit_meshes(0.5 * rotation.apply(canonical_mesh) + (420, 240, 0))
    assert geometry.angles[0] == pytest.approx((30, 12 * PITCH_GAIN, 25), abs=0.01)
    (pose,) = compute_openface_pose(geometry, (640, 480))
    assert pose[2] == pytest.approx(1000, abs=1)
    assert pose[0] == pytest.approx(200, abs=40)
    expected = Rotation.from_euler("ZYX", [25, -30, -12 * PITCH_GAIN], degrees=True)
    assert pose[3:] == pytest.approx(expected.as_euler("XYZ"), abs=1e-3)
    assert compute_rotations(geometry.angles)[0] == pytest.approx(expected.as_matrix(), abs=1e-3)


def test_mirroring_and_rotation_change_the_angles(real_data):
    image = read_london(real_data, "neutral_left_3quarter")
    rotated = cv2.warpAffine(image, cv2.getRotationMatrix2D((225, 225), -15, 1), (450, 450))
    original, mirrored, clockwise = measure_stills(image, cv2.flip(image, 1), rotated).angles
    assert original[0] < -25
    assert mirrored == pytest.approx(original * (-1, 1, -1), abs=4)
    assert clockwise == pytest.approx(np.add(original, (0, 0, 15)), abs=3)


def test_a_profile_has_a_pose_without_a_mesh(real_data):
    images = [read_london(real_data, f"neutral_{side}_profile") for side in ("left", "right")]
    geometry = measure_stills(*images)
    assert np.isnan(estimate_gaze(geometry)).all()
    assert geometry.angles[:, 0] == pytest.approx((-75, 75), abs=16)
    assert np.isfinite(compute_openface_pose(geometry, (450, 450))).all()


@pytest.mark.parametrize("use_mesh", [False, True])
@pytest.mark.parametrize(("name", "turns"), [("bbaf2n", 1), ("bbaf2n", 2), ("lbbc2a", -1)])
def test_a_sideways_face_is_cropped_upright(real_data, name, turns, use_mesh):
    faces = FaceCropper("yunet", use_mesh)
    for index, image in enumerate(read_speaker_frames(real_data, name, 4)):
        (face,) = faces.track_faces(np.rot90(image, turns).copy(), index / 25)
        for roll in (face.face.roll, np.radians(FaceGeometry.from_faces([face]).angles[0, 2])):
            assert np.cos(roll + turns * np.pi / 2) > np.cos(np.radians(15))


def test_gaze_follows_the_irises_and_the_head(canonical_mesh):
    right, up = canonical_mesh.copy(), canonical_mesh.copy()
    right[IRIS_CENTRES, 0] += 2
    up[IRIS_CENTRES, 1] -= 2
    turned = Rotation.from_euler("y", -20, degrees=True).apply(canonical_mesh)
    gaze = estimate_gaze(fit_meshes(canonical_mesh, right, up, turned))
    assert gaze == pytest.approx(np.array([(0, 0), (17, 0), (0, 17), (20, 0)]), abs=4)
    assert np.sign(compute_gaze_vectors(gaze[1:3]).round(2)).tolist() == [[1, 0, -1], [0, -1, -1]]


def test_a_unilateral_smile_is_on_the_person_s_own_side(canonical_mesh):
    left, right, both, frown = (canonical_mesh.copy() for _ in range(4))
    left[291, 1] -= 6  # the person's left is the image's right
    right[61, 1] -= 6
    both[[61, 291], 1] -= 6
    frown[[61, 291], 1] += (8, 2)
    is_present = score_unilateral_smiles(fit_meshes(left, right, both, frown)) > 0.5
    assert is_present.tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("start", "stop", "aperture", "is_blink"),
    [
        (20, 24, 2, True),
        (20, 21, 2, True),
        (20, 24, 7, False),
        (20, 38, 3, False),
        (0, 4, 2, False),
    ],
    ids=["blink", "one frame", "squint", "downward look", "closed at the start"],
)
def test_only_a_short_deep_closure_is_a_blink(start, stop, aperture, is_blink):
    apertures = np.full(len(TIMES), 9.0)
    apertures[start:stop] = aperture
    assert np.array_equal(score_blinks(TIMES, apertures) > 0.5, (apertures < 9) & is_blink)
    live = [score_latest_blink(TIMES[:end], apertures[:end]) > 0.5 for end in range(1, 61)]
    assert live[stop] == any(live) == is_blink


def test_no_blink_spans_a_gap():
    apertures = np.where(np.arange(len(TIMES)) == 20, 2.0, 9.0)
    assert score_blinks(TIMES + (np.arange(len(TIMES)) > 20), apertures).max() == 0
    apertures[21] = np.nan
    assert np.array_equal(score_blinks(TIMES, apertures), 0 * apertures, equal_nan=True)


@pytest.mark.parametrize("use_mesh", [False, True])
def test_each_quality_issue_is_named(real_data, use_mesh):
    image = read_london(real_data)
    images = {
        "": image,
        "low_light": image // 12,
        "low_resolution": cv2.resize(image, (50, 50), interpolation=cv2.INTER_AREA),
        "extreme_pose": read_london(real_data, "neutral_right_profile"),
        "blur": cv2.GaussianBlur(image, (0, 0), 9),
        "occlusion": cv2.rectangle(image.copy(), (170, 260), (290, 330), (90, 60, 40), -1),
    }
    crops = [crop_still(i, FaceSettings(size=96), "yunet").image for i in images.values()]
    assert assess_quality(measure_stills(*images.values(), use_mesh=use_mesh), crops) == [*images]
    assert assess_quality(FaceGeometry.from_faces([]), []) == []


@pytest.mark.parametrize(("alignment", "tolerance"), [(1, 0), (2, 0), (3, 0.03)])
def test_the_mesh_keeps_a_model_s_crops(real_data, alignment, tolerance):
    frames = [
        (i / 25, image) for i, image in enumerate(read_speaker_frames(real_data, "lbax4n", 24))
    ]
    settings = FaceSettings(alignment=alignment)
    without_mesh, with_mesh = (
        np.array([c.to_frame for c in FaceCropper("yunet", use).crop_person(frames, 0, settings)])
        for use in (False, True)
    )
    mouth_shifts = np.abs((with_mesh - without_mesh) @ (56, 76, 1))
    assert mouth_shifts.max() <= tolerance * 112 * without_mesh[0, 0, 0]


def test_the_mesh_replaces_most_detections(real_data):
    class CountingDetector(YuNet):
        call_count = 0

        def detect_near(self, image, region):
            self.call_count += 1
            return super().detect_near(image, region)

    tracker = Tracker(detector := CountingDetector(), use_mesh=True)
    for index, image in enumerate(read_speaker_frames(real_data, "bbaf2n", 55)):
        detector.call_count *= index != 15  # a new person is detected in every frame at first
        assert tracker.track_faces(image, index / 25)[0].mesh is not None
    assert detector.call_count <= 12
