"""Facial actions that are measured on the mesh: blinks (AU45) and unilateral smiles (AU12L, R)."""

import numpy as np

from fera_pipeline.core.intervals import Intervals
from fera_pipeline.vision.pose import FaceGeometry

UPPER_LIDS = [160, 159, 158, 385, 386, 387]
LOWER_LIDS = [144, 145, 153, 380, 374, 373]
BLINK_CONTEXT_SECONDS = 0.45
BLINK_CLOSURE = 0.37
"""The share of the open aperture that a blink must close."""
MIN_OPEN_MILLIMETRES = 4.0
# The person's left and right mouth corners, and the centres of the inner lips.
SMILE_POINTS = [291, 61, 13, 14]
UNILATERAL_MILLIMETRES = 3.0
LIFT_PER_YAW_DEGREE = 0.042


def measure_eye_aperture(geometry: FaceGeometry) -> np.ndarray:
    """(n,) the distance between the eyelids in millimetres, of the eye that is more open."""
    gaps = geometry.frontalise_points(LOWER_LIDS) - geometry.frontalise_points(UPPER_LIDS)
    return gaps[..., 1].reshape(-1, 2, 3).mean(axis=2).max(axis=1).clip(0)


def score_blinks(times: np.ndarray, apertures: np.ndarray) -> np.ndarray:
    """(n,) AU45 from 0 to 1, with a threshold of 0.5, for one person's frames in time order.

    The score is the depth of a dip that a morphological closing of `BLINK_CONTEXT_SECONDS` fills.
    A downward look or closed eyes last longer, and are no blink.

    Args:
        apertures: from `measure_eye_aperture`. No dip spans a NaN or a gap in `times`.
    """
    if not len(times):
        return np.empty(0)
    frames = Intervals.from_timestamps(times).restrict_validity(np.isfinite(apertures))
    segment_ids = frames.compute_segment_ids()

    def filter_values(values: np.ndarray, operation: np.ufunc, direction: int) -> np.ndarray:
        """Reduce each frame's window of later (1) or earlier (-1) frames."""
        result = values.copy()
        for lag in range(1, len(times)):
            is_near = times[lag:] - times[:-lag] <= BLINK_CONTEXT_SECONDS
            if not (is_near := is_near & (segment_ids[lag:] == segment_ids[:-lag])).any():
                break
            target, source = (slice(-lag), slice(lag, None))[::direction]
            operation(result[target], values[source], out=result[target], where=is_near)
        return result

    closing = filter_values(filter_values(apertures, np.maximum, 1), np.minimum, -1)
    # At a segment's start, the closing also fills a dip whose beginning was not recorded.
    reference = np.minimum(closing, filter_values(apertures, np.maximum, -1))
    closure = (reference - apertures) / np.maximum(reference, MIN_OPEN_MILLIMETRES)
    return (closure / (2 * BLINK_CLOSURE)).clip(0, 1)


def score_latest_blink(times: np.ndarray, apertures: np.ndarray) -> float:
    """For a stream's trailing frames: the score of a blink that has just ended."""
    scores = score_blinks(times, apertures)[times >= times[-1] - BLINK_CONTEXT_SECONDS]
    return float(np.fmax.reduce(scores) if np.isfinite(apertures[-1]) else np.nan)


def score_unilateral_smiles(geometry: FaceGeometry) -> np.ndarray:
    """(n, 2) AU12L and AU12R from 0 to 1, with a threshold of 0.5.

    One mouth corner must be higher than the other, and higher than the centre of the lips.
    """
    left, right, upper_lip, lower_lip = geometry.frontalise_points(SMILE_POINTS)[..., 1].T
    yaw = geometry.angles[:, 0]
    # On a turned head, the mesh's asymmetry is both biased and noisier.
    lift = (right - left - LIFT_PER_YAW_DEGREE * yaw) / (1 + (yaw / 40) ** 2)
    asymmetry = np.column_stack([lift, -lift]) / (2 * UNILATERAL_MILLIMETRES)
    elevation = ((upper_lip + lower_lip) / 2 - [left, right]).T / (2 * UNILATERAL_MILLIMETRES)
    return np.minimum(asymmetry, 0.5 + elevation).clip(0, 1)
