"""The result of one experiment of `compare_temporal`."""

from dataclasses import dataclass

import pandas as pd

from fera_pipeline.evaluation.provenance import Provenance


@dataclass(frozen=True)
class ExperimentRuns:
    """All trainings of the experiment `code`, which is one of E1 to E6.

    Attributes:
        history: a row for each epoch of each run, with `fold`, `setting` (an index into the grid),
            `replica`, whether the setting was `chosen` and whether the epoch was the run's `best`.
        predictions: the test rows of the chosen settings' runs, with their `replica`.
    """

    code: str
    title: str
    history: pd.DataFrame
    predictions: pd.DataFrame
    provenance: Provenance

    @property
    def table(self) -> pd.DataFrame:
        return self.history.round(4)
