"""Soft targets: for each face, a probability and an intensity an AU, and a share an expression."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.special import expit, softmax
from torch import Tensor
from torch.nn import functional

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.core.label_names import EXPRESSIONS
from fera_pipeline.evaluation.metrics import compute_epoch_scores
from fera_pipeline.training.losses import Objective

AU_NUMBERS = (1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 18, 20, 23, 24, 25, 26, 28, 43)
AU_NAMES = tuple(f"AU{number:02d}" for number in AU_NUMBERS)
ABSENT, TRACE, PRESENT, STRONG = range(4)
GRADE_BY_SUFFIX = {"?": TRACE, "": PRESENT, "+": STRONG}
PROBABILITY_BY_GRADE = np.array([0, 0.5, 1, 1])
INTENSITY_BY_GRADE = np.array([0, 1, 2.5, 4])  # FACS's A, between B and C, and D
SPEECH_AND_BLINK_AUS = (25, 26, 43)

# The columns of the targets, and of a network's outputs.
PRESENCE = slice(0, len(AU_NAMES))
INTENSITY = slice(len(AU_NAMES), 2 * len(AU_NAMES))
EXPRESSION = slice(2 * len(AU_NAMES), 2 * len(AU_NAMES) + len(EXPRESSIONS))
INTENSITY_WEIGHT, EXPRESSION_WEIGHT = 0.3, 0.3


def parse_grades(table: pd.DataFrame) -> np.ndarray:
    """(faces, AUs) from `ABSENT` to `STRONG`; `UNKNOWN` where hidden, or if the face is uncoded."""
    grades = np.full((len(table), len(AU_NUMBERS)), UNKNOWN)
    for row in np.flatnonzero(table["is_coded"]):
        grades[row] = ABSENT
        for code in table["present"].iat[row].split():
            number = code.rstrip("?+")
            grades[row, AU_NUMBERS.index(int(number))] = GRADE_BY_SUFFIX[code.removeprefix(number)]
        for number in table["unknown"].iat[row].split():
            grades[row, AU_NUMBERS.index(int(number))] = UNKNOWN
    return grades


def build_targets(table: pd.DataFrame) -> np.ndarray:
    """(faces, outputs) float32 from the codes and the votes; `UNKNOWN` where they say nothing."""
    grades = parse_grades(table)
    # A lone vote is an outlier by FER+'s own rule.
    votes = table[[f"votes_{name}" for name in EXPRESSIONS]].fillna(0).to_numpy()
    votes = np.where(votes > 1, votes, 0)
    # FER+ has few everyday faces and no speech, so those with no expressive AU count as neutral.
    expressive_grades = grades[:, ~np.isin(AU_NUMBERS, SPEECH_AND_BLINK_AUS)]
    is_at_rest = (expressive_grades == ABSENT).all(axis=1) & (table["source"] != "fer2013")
    votes[is_at_rest | find_neutral_speech(table), EXPRESSIONS.index("neutral")] = 1
    totals = votes.sum(axis=1, keepdims=True)
    by_grade = [PROBABILITY_BY_GRADE, INTENSITY_BY_GRADE]
    parts = [np.where(grades == UNKNOWN, UNKNOWN, values[grades]) for values in by_grade]
    parts.append(np.where(totals > 0, votes / totals.clip(min=1), UNKNOWN))
    return np.hstack(parts, dtype=np.float32)


def find_neutral_speech(table: pd.DataFrame) -> pd.Series:
    """Whether each face is from a video named `actor-sentence-01_take`, which is acted neutral."""
    return (table["source"] == "actors") & table["item"].str.contains("-01_")


def convert_outputs(outputs: np.ndarray) -> np.ndarray:
    """From (faces, outputs) raw outputs to the targets' units."""
    presence, intensity = expit(outputs[:, PRESENCE]), outputs[:, INTENSITY].clip(0, 5)
    return np.hstack([presence, intensity, softmax(outputs[:, EXPRESSION], axis=1)])


def blend_targets(targets: np.ndarray, teacher_targets: np.ndarray) -> np.ndarray:
    """The mean of label and teachers where there is a label, and else the teachers alone."""
    return np.where(targets == UNKNOWN, teacher_targets, (targets + teacher_targets) / 2)


@dataclass
class SoftTargets(Objective):
    """Cross-entropies for the AUs and the expression, and a Huber loss for the intensities."""

    def compute_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        outputs, is_known = outputs.float(), targets != UNKNOWN

        def compute_mean(losses: Tensor, columns: slice) -> Tensor:
            mask = is_known[..., columns]
            return (losses * mask).sum() / mask.sum().clamp(min=1)

        presence = functional.binary_cross_entropy_with_logits(
            outputs[..., PRESENCE], targets[..., PRESENCE], reduction="none"
        )
        # Intensities are clipped at 0 later, so any negative output for an absent AU is right.
        levels, expected_levels = outputs[..., INTENSITY], targets[..., INTENSITY]
        levels = torch.where(expected_levels == 0, levels.relu(), levels)
        intensity = functional.smooth_l1_loss(levels, expected_levels, reduction="none")
        expression = -targets[..., EXPRESSION] * outputs[..., EXPRESSION].log_softmax(dim=-1)
        return (
            compute_mean(presence, PRESENCE)
            + INTENSITY_WEIGHT * compute_mean(intensity, INTENSITY)
            + EXPRESSION_WEIGHT * len(EXPRESSIONS) * compute_mean(expression, EXPRESSION)
        )

    def compute_scores(self, outputs: Tensor, targets: np.ndarray) -> dict[str, float]:
        """On the clear cases among at most 8,192 faces."""
        logits, targets = outputs[:8192].numpy(), targets[:8192]
        presence, shares = targets[:, PRESENCE], targets[:, EXPRESSION]
        is_clear = (presence != UNKNOWN) & (np.abs(presence - 0.5) > 0.25)
        is_right = logits[:, EXPRESSION].argmax(axis=1) == shares.argmax(axis=1)
        has_majority = shares.max(axis=1) > 0.5
        scores = compute_epoch_scores(
            np.where(is_clear, presence.round(), UNKNOWN), logits[:, PRESENCE]
        )
        accuracy = (is_right & has_majority).sum() / max(has_majority.sum(), 1)
        return scores | {"accuracy": float(accuracy)}
