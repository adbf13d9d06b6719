"""The bundled AU model's accuracy on degraded faces, from which the quality limits are set.

python -m benchmarks.quality FAIR_FACE_DIRECTORY
"""

import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.fairface import read_codes, read_portrait
from fera_pipeline import analyze
from fera_pipeline.vision.cropping import FaceCropper
from fera_pipeline.vision.pose import FaceGeometry
from fera_pipeline.vision.quality import assess_quality, measure_image_quality
from fera_pipeline.vision.settings import FaceSettings

AUS = (1, 2, 4, 6, 7, 12, 25, 26)
DEGRADED_COUNT = 200
RANDOM = np.random.default_rng(0)


def darken_image(image, gain):
    return (image * gain + RANDOM.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)


def shrink_image(image, factor):
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)


def blur_image(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


def cover_rows(image, top):
    return cv2.rectangle(image.copy(), (90, top), (230, top + 60), (120, 120, 120), -1)


DEGRADATIONS = {
    darken_image: (0.3, 0.2, 0.12, 0.07),
    shrink_image: (0.2, 0.15, 0.12, 0.09),
    blur_image: (3, 5, 7, 10),
    cover_rows: (95, 185),
}


def measure_images(images):
    """By the index of each image with a face: the AUs' scores and the measures of quality."""
    tracked, crops = {}, []
    with tempfile.TemporaryDirectory() as directory:
        for index, image in enumerate(images):
            faces = FaceCropper("yunet", True)
            for tracked[index] in faces.track_faces(image, 0)[:1]:
                crops.append(faces.crop_face(image, 0, tracked[index], FaceSettings(size=96)).image)
                cv2.imwrite(f"{directory}/{index}.bmp", image)
        rows = analyze(directory, "action_units").sort_values("width").groupby("file").last()
    rows = rows.rename(lambda file: int(Path(file).stem)).loc[list(tracked)]
    geometry = FaceGeometry.from_faces(list(tracked.values()))
    rows[["brightness", "sharpness"]] = [*map(measure_image_quality, crops)]
    rows[["yaw", "pitch"]] = abs(geometry.angles[:, :2])
    return rows.assign(is_ok=np.equal(assess_quality(geometry, crops), ""))


def print_accuracy(title, rows, codes):
    """The mean AUC on clear cases, and the median measures."""
    aucs, codes = [], codes.iloc[rows.index]
    for au in AUS:
        is_present = codes["present"].str.contains(rf"\b{au}\b").to_numpy()
        is_unclear = codes["present"].str.contains(rf"\b{au}\?")
        is_clear = ~(is_unclear | codes["unknown"].str.contains(rf"\b{au}\b")).to_numpy()
        if len(set(is_present[is_clear])) == 2:
            aucs.append(roc_auc_score(is_present[is_clear], rows[f"AU{au:02}"][is_clear]))
    medians = rows[["width", "brightness", "sharpness"]].median().round(2).to_dict()
    print(
        f"{title}, {len(rows)} faces: AUC {np.mean(aucs):.3f}, "
        f"{rows['is_ok'].mean():.0%} ok, {medians}"
    )


def main(directory):
    codes = read_codes().query("is_held_out")
    images = [read_portrait(directory / item) for item in codes["item"]]
    rows = measure_images(images)
    is_occluded = codes["is_occluded"].to_numpy()[rows.index]
    print_accuracy("eyes or mouth coded as hidden", rows[is_occluded], codes)
    rows = rows[~is_occluded]
    for angle, edges in {"yaw": (0, 20, 35, 45, 55, 65, 90), "pitch": (0, 15, 25, 35, 90)}.items():
        for interval, group in rows.groupby(pd.cut(rows[angle], edges)):
            print_accuracy(f"{angle} {interval}", group, codes)
    rows = rows[rows["yaw"] < 30][:DEGRADED_COUNT]
    print_accuracy("original", rows, codes)
    for degrade, levels in DEGRADATIONS.items():
        for level in levels:
            degraded = measure_images(degrade(images[index], level) for index in rows.index)
            print_accuracy(f"{degrade.__name__} {level}", degraded, codes.iloc[rows.index])


if __name__ == "__main__":
    cv2.setNumThreads(1)
    main(Path(sys.argv[1]))
