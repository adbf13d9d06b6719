"""Values that pass between nodes in memory. Each writes a summary for users and kedro-viz.

The store caches whatever is costly, under keys that cannot go stale. Nodes never read a summary or
a snapshot, since it may be from other settings, or from another run that shares `data_dir`.
"""

import base64
import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
from kedro.io import AbstractDataset, DatasetError
from pydantic_core import to_json

from fera_pipeline.core.atomic import write_file
from fera_pipeline.core.cache import StoredClips, read_rows
from fera_pipeline.core.kinds import UNKNOWN
from fera_pipeline.corpora.corpus import Corpus
from fera_pipeline.datasets.previews import ImagePreview, JSONPreview, TablePreview, preview_json
from fera_pipeline.datasets.snapshots import read_snapshot, write_snapshot
from fera_pipeline.evaluation.evaluator import Evaluation
from fera_pipeline.experiments.base import BaseExperiment
from fera_pipeline.experiments.experiment import TrainingData
from fera_pipeline.experiments.fer_studies.scores import Study
from fera_pipeline.labels.splits import Splits
from fera_pipeline.models.inputs import FrozenFeatures
from fera_pipeline.reporting.report import write_csv
from fera_pipeline.store.timeline import NO_TIMESTEP
from fera_pipeline.store.volumes import Volumes
from fera_pipeline.training.results import TrainingResult

PREVIEW_ROW_COUNT = 40


class SummaryDataset(AbstractDataset):
    """`run` names the corpus and the run in the summary, which the next run overwrites."""

    def __init__(
        self, filepath: str, run: str = "", metadata: dict[str, Any] | None = None
    ) -> None:
        self.path, self.run, self.metadata = Path(filepath), run, metadata
        self._snapshot_path = self.path.with_suffix(".npz")
        self._value: Any = None

    def write_summary(self, value: Any, path: Path) -> None:
        raise NotImplementedError

    def read_summary(self) -> Any:
        raise DatasetError(f"{self.path} is from an earlier release. Run its pipeline again.")

    def save(self, data: Any) -> None:
        self._value = data
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with write_file(self.path) as partial_path:
            self.write_summary(data, partial_path)
        write_snapshot(data, self._snapshot_path)

    def load(self) -> Any:
        """Return this run's value, or else the last run's, as its snapshot or its summary."""
        if self._value is not None:
            return self._value
        if self._snapshot_path.exists():
            return read_snapshot(self._snapshot_path)
        if not self.path.exists():
            raise DatasetError(f"{self.path} does not exist. Run its pipeline, with this data_dir.")
        return self.read_summary()

    def _release(self) -> None:
        self._value = None

    def _exists(self) -> bool:
        return self._value is not None

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.path}


class JSONSummary(SummaryDataset):
    def write_summary(self, value: Any, path: Path) -> None:
        match value:
            case Evaluation() | Study():
                value = value.build_metrics()
            case BaseExperiment():
                value = value.list_parameters()
            case TrainingData():
                value = value.provenance.to_dict()
        path.write_bytes(to_json({"run": self.run} | value, indent=2, inf_nan_mode="null"))

    def read_summary(self) -> dict[str, Any]:
        return json.loads(self.path.read_bytes())

    def preview(self) -> JSONPreview:
        return preview_json(self.path)


class TableSummary(SummaryDataset):
    def write_summary(self, value: Any, path: Path) -> None:
        write_csv(_build_table(value).assign(run=self.run), path)

    def read_summary(self) -> pd.DataFrame:
        return pd.read_csv(self.path, dtype={"clip": str, "subject": str})

    def preview(self) -> TablePreview:
        head = pd.read_csv(self.path, nrows=PREVIEW_ROW_COUNT, dtype=str, keep_default_na=False)
        return TablePreview(json.loads(head.to_json(orient="split")))


class ImageSummary(SummaryDataset):
    """A contact sheet of stored crops or flow: eight frames each of up to six clips."""

    def write_summary(self, value: StoredClips, path: Path) -> None:
        entries = list(dict.fromkeys(value.entries.values()))
        clips = map(read_rows, entries[:: max(len(entries) // 6, 1)][:6])
        strips = [np.hstack([*clip[np.linspace(0, len(clip) - 1, 8, dtype=int)]]) for clip in clips]
        caption = np.full((24, strips[0].shape[1] if strips else 384, 3), 255, np.uint8)
        cv2.putText(caption, self.run, (4, 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0))
        path.write_bytes(
            cv2.imencode(".png", np.vstack([caption, *strips])[..., ::-1])[1].tobytes()
        )

    def preview(self) -> ImagePreview:
        return ImagePreview(base64.b64encode(self.path.read_bytes()).decode())


def _build_table(value: Any) -> pd.DataFrame:
    match value:
        case pd.DataFrame():
            return value
        case Corpus(clips=clips, labels=labels):
            positives = (labels[value.label_names] == 1).groupby(labels["performance"]).sum()
            table = clips[["clip", "subject", "partition", "performance"]].assign(
                labels=value.label_source,
                frames=clips["performance"].map(labels["performance"].value_counts()),
            )
            return table.join(positives, on="performance").drop(columns="performance")
        case Splits():
            return value.to_table()
        case Volumes(clips=clips, frames=frames, segments=segments):
            labelled = np.flatnonzero((value.targets != UNKNOWN).any(axis=1))
            clip_indices = {
                "labelled_frames": frames[:, 0],
                "without_face": frames[frames[:, 2] == NO_TIMESTEP, 0],
                "segments": segments[:, 0],
                "windows": segments[np.searchsorted(segments[:, 2], labelled, "right"), 0],
            }
            counts = {
                column: np.bincount(indices, minlength=len(clips))
                for column, indices in clip_indices.items()
            }
            return clips.assign(**counts, frame_rate=value.frame_rate)
        case FrozenFeatures(streams=streams, precision=precision):
            rows = [
                (clip, *read_rows(entry).shape, precision)
                for stream in streams
                for clip, entry in stream.entries.items()
            ]
            return pd.DataFrame(rows, columns=["clip", "frames", "features", "precision"])
        case [TrainingResult(), *_]:
            histories = {result.fold.number: pd.DataFrame(result.history) for result in value}
            return pd.concat(histories, names=["fold"]).reset_index("fold").round(4)
        case dict():
            tables = {name: _build_table(results) for name, results in value.items()}
            return pd.concat(tables, names=["model"]).reset_index("model")
    return value.table  # an experiment's own type of result
