"""Directories under `data_dir` that nodes write to directly."""

from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError

from fera_pipeline.core.cache import Store
from fera_pipeline.core.cluster import Cluster
from fera_pipeline.store.pruning import lock_store


class FolderDataset(AbstractDataset):
    """Loads as its path."""

    def __init__(self, path: str, metadata: dict[str, Any] | None = None) -> None:
        self.path, self.metadata = Path(path), metadata

    def load(self) -> Any:
        return self.path

    def save(self, data: Any) -> None:
        raise DatasetError(f"{self.path} is an input only: nodes write to it directly.")

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self.path}


class CorpusDataset(FolderDataset):
    """The corpus's files. Loads as the directory of the sample, which `corpus.root` overrides."""

    def _describe(self) -> dict[str, Any]:
        return {"filepath": f"corpus.root, or else {self.path}"}


class StoreDataset(FolderDataset):
    """Loads as the keyed store, and locks it against pruning for the lifetime of the catalog."""

    def __init__(self, path: str, cluster: dict[str, Any], **options: Any) -> None:
        super().__init__(path, **options)
        self._cluster = Cluster(**cluster)
        self._lock: object = None

    def load(self) -> Store:
        self._lock = self._lock or lock_store(self.path)
        return Store(self.path, self._cluster)
