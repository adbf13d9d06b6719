"""Dense optical flow between two crops, and its colour image."""

import cv2
import numpy as np

from fera_pipeline.vision.cropping import Crop
from fera_pipeline.vision.geometry import warp_image
from fera_pipeline.vision.settings import FlowSettings

# The thesis's code also passes flags=10, which enables neither of Farneback's options.
THESIS_FARNEBACK = {
    "pyr_scale": 0.8,
    "levels": 15,
    "winsize": 5,
    "iterations": 10,
    "poly_n": 5,
    "poly_sigma": 0,
    "flags": 0,
}


class OpticalFlow:
    """Computes flow with one preset. It keeps buffers, so it is not thread-safe."""

    def __init__(self, settings: FlowSettings) -> None:
        self._settings = settings
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        # The preset works at a quarter of the size, where a lip is thinner than a pixel.
        self._dis.setFinestScale(1)

    def compute_vectors(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """(size, size, 2) float32 motion in pixels, x then y, between two uint8 RGB crops."""
        first, second = (cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY) for crop in (earlier, later))
        if self._settings.preset == "faithful":
            return cv2.calcOpticalFlowFarneback(first, second, None, **THESIS_FARNEBACK)
        return self._dis.calc(first, second, None)

    def render_image(self, earlier: np.ndarray, later: np.ndarray, seconds: float) -> np.ndarray:
        """(size, size, 3) uint8 RGB: hue is direction and brightness is speed."""
        vectors = self.compute_vectors(earlier, later)
        if self._settings.remove_head_motion:
            # Most of a face is rigid, so the median is the head's motion.
            samples = np.sort(vectors[::4, ::4].reshape(-1, 2), axis=0)
            vectors = cv2.subtract(vectors, (*samples[len(samples) // 2].tolist(), 0, 0))
        length, angle = cv2.cartToPolar(*cv2.split(vectors))
        if self._settings.scale == "per_frame":
            value = cv2.normalize(length, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)
        else:
            full_length = self._settings.full_speed * len(later) * seconds
            value = cv2.convertScaleAbs(length, alpha=255 / full_length)
        hue = (angle * 180 / np.pi / 2).astype(np.uint8)
        return cv2.cvtColor(cv2.merge([hue, np.full_like(hue, 255), value]), cv2.COLOR_HSV2RGB)

    def render_crop_flow(self, earlier: Crop, later: Crop) -> np.ndarray:
        """The flow image of the face's motion, compensated for the motion of its box."""
        assert earlier.image is not None
        assert later.image is not None
        aligned = align_crop(earlier.image, earlier.to_frame, later.to_frame)
        return self.render_image(aligned, later.image, later.time - earlier.time)


def align_crop(crop: np.ndarray, to_frame: np.ndarray, other_to_frame: np.ndarray) -> np.ndarray:
    """Resample `crop` from its transform `to_frame` to the transform `other_to_frame`."""
    if np.array_equal(to_frame, other_to_frame):
        return crop
    to_crop = cv2.invertAffineTransform(to_frame) @ np.vstack([other_to_frame, (0, 0, 1)])
    return warp_image(crop, to_crop, len(crop), cv2.BORDER_REPLICATE)
