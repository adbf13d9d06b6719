"""The table of predictions: a row for each scored frame and label."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.evaluation.held_out import HeldOutScores
from fera_pipeline.evaluation.thresholds import choose_threshold
from fera_pipeline.models.outputs import compute_probabilities
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes

COLUMNS = ["clip", "subject", "frame", "fold", "split", "label", "truth", "score", "predicted"]


def build_score_rows(
    volumes: Volumes, logits: np.ndarray, subjects: Collection[str]
) -> pd.DataFrame:
    """Return a row for each known label of `subjects`. A frame without a face has no score."""
    rows = _select_known_rows(volumes, volumes.truth, volumes.label_names, logits, subjects)
    with np.errstate(invalid="ignore"):
        return rows.assign(score=compute_probabilities(rows.pop("output").to_numpy()))


def build_intensity_rows(
    volumes: Volumes,
    outputs: np.ndarray,
    intensity_labels: Sequence[str],
    subjects: Collection[str],
    fold: int,
) -> pd.DataFrame:
    """Return the rows of `intensity_labels`, which are the last columns of `outputs`."""
    names = [name for name in intensity_labels if name in volumes.intensity_labels]
    truth = volumes.intensity_truth[:, [volumes.intensity_labels.index(name) for name in names]]
    levels = outputs[:, [intensity_labels.index(name) - len(intensity_labels) for name in names]]
    rows = _select_known_rows(volumes, truth, names, levels, subjects)
    return rows.rename(columns={"output": "estimate"}).assign(fold=fold)


def _select_known_rows(
    volumes: Volumes,
    truth: np.ndarray,
    names: Sequence[str],
    outputs: np.ndarray,
    subjects: Collection[str],
) -> pd.DataFrame:
    is_selected = volumes.select_clips(subjects)[volumes.frames[:, 0]]
    label, row = np.nonzero(((truth != UNKNOWN) & is_selected[:, None]).T)
    clip, frame, timestep = volumes.frames[row].T
    values = np.full(len(row), np.nan)
    has_face = timestep != NO_TIMESTEP
    values[has_face] = outputs[timestep[has_face], label[has_face]]
    return pd.DataFrame(
        {
            "clip": pd.Categorical(volumes.clips["clip"])[clip],
            "subject": pd.Categorical(volumes.clips["subject"])[clip],
            "frame": frame,
            "label": pd.Categorical.from_codes(label, list(names)),
            "truth": truth[row, label],
            "output": values,
        }
    )


def apply_thresholds(
    scores: pd.DataFrame, thresholds: Mapping[str, float], fold: int, split: str, exclusive: bool
) -> pd.DataFrame:
    """Add `fold`, `split` and `predicted`, which is 0 for a frame without a face."""
    if exclusive:
        argmax_rows = scores.dropna(subset="score").groupby(["clip", "frame"])["score"].idxmax()
        predicted = scores.index.isin(argmax_rows)
    else:
        predicted = scores["score"] >= scores["label"].map(thresholds).astype(float)
    return scores.assign(fold=fold, split=split, predicted=predicted.astype(np.int8))[COLUMNS]


def build_fold_predictions(
    volumes: Volumes, held_out: HeldOutScores, fixed_threshold: float | None
) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return a fold's validation and test rows, and the thresholds selected on the former.

    A fold that trained on all subjects uses the other folds' test logits for validation.
    """
    logits, fold, exclusive = held_out.load_logits(), held_out.fold, held_out.outputs.exclusive
    validation = fold.validation if fold.test else fold.validation or fold.train
    by_split = {
        split: build_score_rows(volumes.select_split(fold, split), logits, subjects)
        for split, subjects in (("validation", validation), ("test", fold.test))
    }
    thresholds = {
        str(label): fixed_threshold or choose_threshold(rows)
        for label, rows in by_split["validation"].dropna().groupby("label", observed=False)
        if not exclusive
    }
    tables = [
        apply_thresholds(rows, thresholds, fold.number, split, exclusive)
        for split, rows in by_split.items()
    ]
    return pd.concat(tables, ignore_index=True), thresholds
