"""From a network's raw outputs to probabilities, decisions and intensities."""

from collections.abc import Mapping, Sequence

import numpy as np
from pydantic import BaseModel, Field

MAX_INTENSITY = 5


class Outputs(BaseModel):
    """What a model's outputs mean; part of its card."""

    exclusive: bool = False
    intensities: list[str] = Field(default_factory=list)
    per_person_baseline: bool = False
    calibration: list[tuple[float, float]] = Field(default_factory=list)

    def postprocess_outputs(self, raw: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
        """Return (frames, outputs) log-odds of each label, then the `intensities` from 0 to 5.

        A `per_person_baseline` subtracts the `mean` raw output of the face in its recording, by
        default that of `raw`. Without one, rows are independent.
        """
        logits, intensities = np.split(raw, [raw.shape[1] - len(self.intensities)], axis=1)
        if self.per_person_baseline and len(raw):
            logits = (
                logits - (raw.mean(0, np.float64) if mean is None else mean)[..., : logits.shape[1]]
            )
        if self.calibration:
            slope, offset = np.array(self.calibration).T
            logits = logits * slope + offset
        if self.exclusive:
            others = np.where(np.eye(logits.shape[1], dtype=bool), -np.inf, logits[:, None])
            logits = logits - np.logaddexp.reduce(others, axis=2)
        return np.hstack([logits, intensities.clip(0, MAX_INTENSITY)], dtype=np.float32)

    def decide_labels(
        self, scores: np.ndarray, labels: Sequence[str], thresholds: Mapping[str, float]
    ) -> np.ndarray:
        """Return (frames, labels) whether each is present, from probabilities."""
        if self.exclusive:
            return np.eye(len(labels), dtype=bool)[scores.argmax(axis=1)]
        return scores >= [thresholds[label] for label in labels]


def compute_probabilities(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds.astype(np.float64)))
