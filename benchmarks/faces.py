"""Pose, landmarks, gaze, unilateral smiles and the share of usable faces.

python -m benchmarks.faces FAIR_FACE_DIRECTORY [pose landmarks gaze smiles videos]
"""

import re
import sys
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.common import get_speakers_directory
from benchmarks.fairface import read_portrait
from fera_pipeline.vision.actions import score_unilateral_smiles
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.gaze import estimate_gaze
from fera_pipeline.vision.geometry import FaceBox
from fera_pipeline.vision.media import Video, read_image
from fera_pipeline.vision.mesh import LANDMARKS_68
from fera_pipeline.vision.pose import FaceGeometry
from fera_pipeline.vision.quality import assess_quality
from fera_pipeline.vision.settings import FaceSettings
from fera_pipeline.vision.tracking import TrackedFace

DATA = get_speakers_directory().parent
LONDON_POINTS = {36: 18, 39: 22, 42: 23, 45: 27, 48: 87, 54: 93, 51: 90, 57: 106}  # by iBUG index
NO_FACE = TrackedFace(FaceBox(0, 0, 1), 0, 0, FaceBox(0, 0, 1))


def measure_stills(images):
    """The geometry of each image's largest face; NaN without one."""
    faces = [
        next(iter(FaceCropper("yunet", True).track_faces(image, 0)), NO_FACE) for image in images
    ]
    return FaceGeometry.from_faces(faces)


def read_london(view):
    return [read_image(path) for path in sorted(DATA.glob(f"london/{view}/*.jpg"))]


def report_pose(_):
    """People 1 to 4 informed the choice of constants, and 5 to 8 did not."""
    paths = sorted(DATA.glob("pointing04/Person0[5-8]/*.jpg"))
    tilt, pan = np.array([re.findall(r"[+-]\d+", path.name) for path in paths], int).T
    angles = measure_stills(map(read_image, paths)).angles
    is_central = (abs(pan) <= 45) & (abs(tilt) <= 30)
    errors = abs(np.nan_to_num(angles[:, :2]) - np.column_stack([-pan, tilt]))[is_central]
    print(f"pointing04, {len(errors)} faces: yaw and pitch errors {errors.mean(axis=0).round(1)}")
    is_right = (angles[:, 0] * -pan > 0)[~is_central & (pan != 0)]
    print(f"  {len(is_right)} beyond that range: yaw's sign is right in {is_right.mean():.1%}")
    images = read_london("neutral_left_3quarter")[:20] + read_london("neutral_front")[:20]
    angles = measure_stills(images).angles
    mirrored = measure_stills(cv2.flip(image, 1) for image in images).angles * (-1, 1, -1)
    rotation = cv2.getRotationMatrix2D((225, 225), -20, 1)
    rotated = measure_stills(cv2.warpAffine(image, rotation, (450, 450)) for image in images).angles
    for name, actual in {"mirrored": mirrored, "rotated by 20": rotated - (0, 0, 20)}.items():
        print(f"london, {name}: yaw, pitch, roll errors {abs(actual - angles).mean(0).round(1)}")


def report_landmarks(_):
    images, random = read_london("neutral_front"), np.random.default_rng(0)
    table = pd.read_csv(DATA / "london/landmarks.csv").pivot(index="image", columns="point")
    expected = np.dstack([table[axis][list(LONDON_POINTS.values())] for axis in "xy"])
    actual = measure_stills(images).meshes[:, LANDMARKS_68[list(LONDON_POINTS)], :2]
    eye_distances = np.linalg.norm(expected[:, 0] - expected[:, 3], axis=1, keepdims=True)
    error = (np.linalg.norm(actual - expected, axis=2) / eye_distances).mean()
    print(f"london, {len(images)} faces: error {error:.2%} of the outer eye corners' distance")
    deviations = []
    for image in images[:10]:
        faces = FaceCropper("yunet", True)
        frames = ((image + random.normal(0, 3, image.shape)).clip(0, 255) for _ in range(25))
        tracked = [faces.track_faces(f.astype(np.uint8), i / 25)[0] for i, f in enumerate(frames)]
        deviations.append(FaceGeometry.from_faces(tracked).angles.std(axis=0))
    print(f"  a still head under sensor noise: deviations {np.mean(deviations, axis=0).round(2)}")


def report_gaze(directory):
    """A face without a mesh counts as looking into the camera."""
    labels = pd.read_csv(Path(__file__).with_name("gaze_labels.csv"))
    geometry = measure_stills(read_portrait(directory / file) for file in labels["file"])
    gaze, head = estimate_gaze(geometry)[:, 0], np.nan_to_num(geometry.angles[:, 0])
    is_right = (labels["model_labelled_direction"] == "right").to_numpy()
    measures = {"gaze_yaw": gaze, "gaze_yaw - yaw": gaze - head, "yaw": head}
    for sample, rows in labels.groupby("sample").indices.items():
        print(f"gaze, {sample}, {len(rows)} faces, {np.isnan(gaze[rows]).sum()} without a mesh")
        for name, values in measures.items():
            print(
                f"  AUC of {name}: {roc_auc_score(is_right[rows], np.nan_to_num(values[rows])):.3f}"
            )


def report_smiles(_):
    """A composite joins the left half of a smile to the right half of the neutral face."""
    neutral, smiling = read_london("neutral_front"), read_london("smiling_front")
    geometries = {"neutral": measure_stills(neutral), "smiling": measure_stills(smiling)}
    composites = []
    for index, (target, source) in enumerate(zip(neutral, smiling, strict=True)):
        points = [g.meshes[index, [33, 133, 263, 362, 2], :2] for g in geometries.values()]
        aligned = cv2.warpAffine(source, cv2.estimateAffinePartial2D(*points[::-1])[0], (450, 450))
        weights = ((np.arange(450) - points[0][-1, 0]) / 40 + 0.5).clip(0, 1)[:, None]
        composites.append((target * (1 - weights) + aligned * weights).astype(np.uint8))
    for name, geometry in (geometries | {"composite": measure_stills(composites)}).items():
        shares = (score_unilateral_smiles(geometry) >= 0.5).mean(axis=0)
        print(f"london, {name}: AU12L in {shares[0]:.0%}, AU12R in {shares[1]:.0%}")


def report_videos(_):
    """On every third frame."""
    for pattern in ("speakers/videos/*", "actors/*.mp4"):
        issues = Counter()
        for path in DATA.glob(pattern):
            faces, tracked, crops = FaceCropper("yunet", True), [], []
            for time, image in Video(path).read_frames(3):
                for face in faces.track_faces(image, time):
                    tracked.append(face)
                    crops.append(faces.crop_face(image, time, face, FaceSettings(size=96)).image)
            issues.update(assess_quality(FaceGeometry.from_faces(tracked), crops))
        print(f"{pattern}: {issues[''] / issues.total():.1%} have quality_ok; {dict(issues)}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for name in sys.argv[2:] or ("pose", "landmarks", "gaze", "smiles", "videos"):
        globals()[f"report_{name}"](Path(sys.argv[1]))
