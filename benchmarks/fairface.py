"""FairFace's coded faces, for the benchmarks that take the path of its `fair_face` directory."""

import zlib

import cv2
import pandas as pd

from benchmarks.common import get_speakers_directory
from fera_pipeline.vision.cropping import crop_still
from fera_pipeline.vision.media import read_image
from fera_pipeline.vision.settings import FaceSettings

MARGIN = 48


def read_portrait(path):
    """The pictures are cropped tightly, and the detector needs a margin."""
    return cv2.copyMakeBorder(read_image(path), *[MARGIN] * 4, cv2.BORDER_CONSTANT)


def crop_thumbnail(image):
    return crop_still(image, FaceSettings(size=96), "yunet").image


def read_codes():
    """The model-labelled AU codes. The bundled models were not trained on `is_held_out` rows."""
    codes = pd.read_csv(
        get_speakers_directory().parent / "au-codes/codes.csv", dtype=str, keep_default_na=False
    )
    codes = codes[codes["source"] == "fairface"]
    return codes.assign(
        is_held_out=[zlib.crc32(item.encode()) % 10 < 2 for item in codes["item"]],
        is_occluded=codes["unknown"].str.contains(r"\b(?:12|43)\b"),
    )
