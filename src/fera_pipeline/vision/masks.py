"""The guide image, from which a guided transformer takes its masks."""

import cv2
import numpy as np

JAW, FEATURES = 127, 255
_BROWS = (slice(17, 22), slice(22, 27))
_FILLED = (slice(27, 36), slice(36, 42), slice(42, 48), slice(48, 60))  # nose, eyes, mouth
_FRACTION_BITS = 4


def draw_regions(points: np.ndarray | None, size: int) -> np.ndarray:
    """(size, size) uint8 `FEATURES` and the line of the `JAW`, from (68, 2) landmarks; else 0."""
    mask = np.zeros((size, size), np.uint8)
    if points is None or not np.isfinite(points).all():
        return mask
    fixed_points = np.rint(points.clip(-size, 2 * size) * 2**_FRACTION_BITS).astype(np.int32)
    cv2.polylines(mask, [fixed_points[:17]], False, JAW, shift=_FRACTION_BITS)
    for indices in (*_BROWS, *_FILLED):
        cv2.fillConvexPoly(
            mask, cv2.convexHull(fixed_points[indices]), FEATURES, shift=_FRACTION_BITS
        )
    return mask


def build_guide_image(crop: np.ndarray, points: np.ndarray | None) -> np.ndarray:
    """(size, size, 3) uint8 from an RGB crop: its grey, its region mask, and its saliency."""
    grey = cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY)
    _, saliency = cv2.saliency.StaticSaliencyFineGrained.create().computeSaliency(grey)
    saliency_map = cv2.convertScaleAbs(saliency, alpha=255)
    return cv2.merge([grey, draw_regions(points, len(grey)), saliency_map])
