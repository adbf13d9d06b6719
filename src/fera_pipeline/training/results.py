"""The results of training. This module does not import PyTorch, so it loads quickly."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fera_pipeline.core.cache import Store, compute_fingerprint, write_entry
from fera_pipeline.core.errors import InputError
from fera_pipeline.evaluation.held_out import EpochScores as EpochScores
from fera_pipeline.evaluation.held_out import HeldOutScores
from fera_pipeline.labels.splits import Fold
from fera_pipeline.models.config import Precision
from fera_pipeline.models.inputs import FrozenFeatures
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.signature import Signature


def get_monitored_metric(scores: EpochScores, monitor: str) -> float:
    """Return the monitored validation score, or minus the loss where that is undefined."""
    if monitor == "last":
        return scores["epoch"]
    if f"validation_{monitor}" not in scores:
        raise InputError(
            f"Only classes that exclude each other have an {monitor}. Change training.monitor."
        )
    value = scores[f"validation_{monitor}"]
    return -scores["validation_loss"] if monitor == "loss" or np.isnan(value) else value


@dataclass(frozen=True)
class TrainingResult(HeldOutScores):
    """One finished training, as the store holds it.

    Attributes:
        design: the model's configuration, in which a search may have changed some settings.
        inherited_people: the `seen_people` of the model that it started from.
        search: a row for each setting that a grid search tried.
        precision: of the graphs; float32 where int8 failed its check.
        settings: the training settings as used, which a search or a small corpus may change.
        features: those of the frozen stages, whose files belong to the model.
    """

    design: dict[str, Any] = field(default_factory=dict)
    inherited_people: list[str] = field(default_factory=list)
    search: list[dict[str, Any]] = field(default_factory=list)
    precision: Precision = "float32"
    settings: dict[str, Any] = field(default_factory=dict)
    signature: Signature | None = None
    features: FrozenFeatures | None = None

    @classmethod
    def read_entry(cls, fold: Fold, entry: Path, reused: bool) -> TrainingResult:
        record = json.loads((entry / "fit.json").read_text())
        outputs = Outputs(**record.pop("outputs", {}))
        return cls(fold, entry, is_cached=reused, outputs=outputs, **record)

    @classmethod
    def store_logits(cls, fold: Fold, logits: np.ndarray, store: Store) -> TrainingResult:
        """Store a classifier that has no epochs and no files, by its postprocessed `logits`."""
        record = {"history": [], "best_epoch": 0, "device": "cpu", "outputs": {"exclusive": True}}
        entry = store.get_entry_path("fits", compute_fingerprint(logits))
        if not entry.exists():
            with write_entry(entry) as directory:
                np.save(directory / "logits.npy", logits)
                (directory / "fit.json").write_text(json.dumps(record))
        return cls.read_entry(fold, entry, reused=False)

    def load_raw_outputs(self) -> np.ndarray:
        """Return the (timesteps, outputs) held-out outputs before calibration."""
        return np.load(self.directory / "raw.npy")


@dataclass(frozen=True)
class SvmSweep:
    """The results of a sweep of SVMs.

    Attributes:
        table: a row for each setting, with its `validation` and `test` scores, and by how many
            folds it was `chosen`.
        logits: by fold, the chosen cropping, and for each held-out split its timesteps and logits.
    """

    table: pd.DataFrame
    logits: dict[int, tuple[str, dict[str, tuple[np.ndarray, np.ndarray]]]]
    final: TrainingResult

    @property
    def cropping(self) -> str:
        return self.final.design["cropping"]
