"""Whether a face's scores can be trusted. docs/faces.md justifies the limits."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fera_pipeline.core.onnx_sessions import create_session
from fera_pipeline.vision.pose import FaceGeometry

QUALITY_ISSUES = ("low_light", "low_resolution", "extreme_pose", "blur", "occlusion")
"""In order of precedence: each one also distorts the measures of those after it."""
MIN_BRIGHTNESS = 35
MIN_BOX_SIDE = 32
MAX_YAW = 45
MAX_PITCH = 40
MIN_SHARPNESS = 0.25
MAX_OCCLUSION = 0.8
OCCLUSION_PATH = Path(__file__).with_name("weights") / "occlusion.onnx"
_FACE_AREA = np.s_[24:80, 24:72]  # of a 96 px crop: from the brows to below the mouth


def measure_image_quality(crop: np.ndarray) -> tuple[float, float]:
    """The brightness, of 255, and the sharpness of a (96, 96, 3) uint8 RGB face crop.

    Brightness is that of the highlights, which depend on skin tone less than the mean does.
    Sharpness is the deviation of fine detail over that of coarse detail.
    """
    brightness = float(cv2.blur(crop[_FACE_AREA], (3, 3)).max())
    grey = cv2.cvtColor(crop[_FACE_AREA], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, medium, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.4, 4))
    return brightness, cv2.norm(fine, medium) / (cv2.norm(medium, coarse) + 1e-6)


def prepare_occlusion_inputs(crops: Sequence[np.ndarray]) -> np.ndarray:
    """(n, 3, 36, 36) float32 from 96 px RGB crops: the inner face, at a standard contrast."""
    patches = [
        cv2.resize(crop[16:88, 12:84], (36, 36), interpolation=cv2.INTER_AREA) for crop in crops
    ]
    inputs = np.array(patches, np.float32).reshape(-1, 36, 36, 3).transpose(0, 3, 1, 2)
    inputs -= inputs.mean(axis=(1, 2, 3), keepdims=True)
    return inputs / (inputs.std(axis=(1, 2, 3), keepdims=True) + 1)


@cache
def _load_occlusion_network() -> Any:
    return create_session(OCCLUSION_PATH)


def estimate_occlusion(crops: Sequence[np.ndarray]) -> np.ndarray:
    """(n,) the probability that the eyes or the mouth are covered, from 96 px RGB crops."""
    return _load_occlusion_network().run(None, {"faces": prepare_occlusion_inputs(crops)})[0][:, 0]


def assess_quality(geometry: FaceGeometry, crops: Sequence[np.ndarray]) -> list[str]:
    """For each face, the first of `QUALITY_ISSUES` that it has, or an empty string."""
    brightness, sharpness = np.reshape([*map(measure_image_quality, crops)], (-1, 2)).T
    conditions = [
        brightness < MIN_BRIGHTNESS,
        geometry.boxes[:, 2] < MIN_BOX_SIDE,
        (np.abs(geometry.angles[:, :2]) > (MAX_YAW, MAX_PITCH)).any(axis=1),
        sharpness < MIN_SHARPNESS,
        estimate_occlusion(crops) > MAX_OCCLUSION,
    ]
    return np.select(conditions, QUALITY_ISSUES, "").tolist()
