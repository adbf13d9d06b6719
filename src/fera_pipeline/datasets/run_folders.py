"""Model directories and reports: a new directory for each run, never overwritten."""

import json
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd
from kedro.io import AbstractDataset, DatasetError

from fera_pipeline.core.atomic import write_directory
from fera_pipeline.datasets.previews import JSONPreview, preview_json
from fera_pipeline.models.directory import CARD, ModelDirectory
from fera_pipeline.reporting.report import Report


class RunDirectoryDataset(AbstractDataset):
    """Saves to `path/run`. Loads it, or else the latest run's."""

    KIND: ClassVar[str]
    ENTRY_FILE: ClassVar[str]
    SUMMARY_FILE: ClassVar[str]

    def __init__(self, path: str, run: str, metadata: dict[str, Any] | None = None) -> None:
        self.directory, self.metadata = Path(path) / run, metadata

    def _find_latest_run(self) -> Path:
        runs = sorted(
            path.parent for path in self.directory.parent.glob(f"[!.]*/{self.SUMMARY_FILE}")
        )
        if not runs:
            raise DatasetError(
                f"{self.directory.parent} holds no {self.KIND} yet. Run its pipeline."
            )
        return self.directory if self.directory in runs else runs[-1]

    def save(self, data: ModelDirectory | Report) -> None:
        if self.directory.exists():
            raise DatasetError(f"{self.directory} exists, and a {self.KIND} is never overwritten.")
        if isinstance(data, Report):
            data.run_name = f"{self.directory.parent.name}/{self.directory.name}"
        with write_directory(self.directory) as directory:
            data.write(directory)

    def preview(self) -> JSONPreview:
        return preview_json(self._find_latest_run() / self.SUMMARY_FILE)

    def _exists(self) -> bool:
        return self.directory.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.directory.parent}


class ModelFolderDataset(RunDirectoryDataset):
    KIND, ENTRY_FILE, SUMMARY_FILE = "model", "", CARD

    def load(self) -> ModelDirectory:
        return ModelDirectory.read(self._find_latest_run())


class ReportDataset(RunDirectoryDataset):
    KIND, ENTRY_FILE, SUMMARY_FILE = "report", "report.html", "metrics.json"

    def load(self) -> dict[str, Any]:
        """Return `directory`, `metrics`, and every Parquet and CSV table under its file's stem."""
        directory = self._find_latest_run()
        return {
            "folder": directory,
            "metrics": json.loads((directory / self.SUMMARY_FILE).read_bytes()),
            **{file.stem: pd.read_csv(file) for file in directory.glob("tables/*.csv")},
            **{file.stem: pd.read_parquet(file) for file in directory.glob("*.parquet")},
        }
