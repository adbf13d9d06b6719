"""The input of evaluation: one model's logits for the subjects that its fold held out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from fera_pipeline.labels.splits import Fold
from fera_pipeline.models.outputs import Outputs

EpochScores = dict[str, float]


@dataclass(frozen=True)
class HeldOutScores:
    """The held-out logits of one fold, and the validation scores by epoch that led to them.

    Attributes:
        directory: the directory that holds `logits.npy`.
        history: empty for a classifier that has no epochs.
        best_epoch: the epoch whose weights were kept, from 1.
        is_cached: whether an earlier run computed the logits.
    """

    fold: Fold
    directory: Path
    history: list[EpochScores]
    best_epoch: int
    device: str
    is_cached: bool
    outputs: Outputs = field(default_factory=Outputs)

    @property
    def best_scores(self) -> EpochScores:
        return self.history[self.best_epoch - 1]

    def load_logits(self) -> np.ndarray:
        """Return the (timesteps, outputs) postprocessed logits; NaN for subjects not scored."""
        return np.load(self.directory / "logits.npy")


def concat_histories(folds: Iterable[HeldOutScores]) -> pd.DataFrame:
    """Return a row for each epoch of each fold, with its `fold` number."""
    return pd.DataFrame(
        scores | {"fold": held_out.fold.number} for held_out in folds for scores in held_out.history
    )


def pad_histories(history: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Repeat the last row of each training that stopped early, up to the longest one's last epoch.

    Otherwise a mean by epoch would move whenever a training drops out of it.

    Args:
        keys: the columns that identify a training.
    """
    last_rows = history.sort_values("epoch").groupby(list(keys)).tail(1).reset_index(drop=True)
    missing_counts = (history["epoch"].max() - last_rows["epoch"]).astype(int)
    padding = last_rows.loc[last_rows.index.repeat(missing_counts)]
    offsets = 1 + padding.groupby(level=0).cumcount().to_numpy()
    padding = padding.assign(epoch=padding["epoch"] + offsets)
    return pd.concat([history, padding], ignore_index=True)
