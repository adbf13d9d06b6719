"""Writes to an MLflow run that never raise: one that fails is queued, and retried in order."""

import re
import secrets
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlflow
from mlflow.entities import Run

from fera_pipeline.core.workers import print_warning

RETRY_INTERVAL_SECONDS = 300  # a failing write blocks for 20 s to 2 minutes
FLUSH_TIMEOUT_SECONDS = 60
RESERVED_BYTES = 2**19
INCOMPLETE_TAG = "incomplete_record"


@dataclass
class RunState:
    """`run_id` is None until the queued write that creates the run has succeeded."""

    run_id: str | None = None
    cached_trainings: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)


class Recorder:
    """The write queue of `run` and of the runs nested in it.

    Args:
        database_directory: where to reserve the disk space that the run's final status needs;
            None for a tracking server.
        owns_run: False if the caller of Kedro started `run`, and will end it.
        allows_face_images: whether the run's artifacts may hold images of faces.

    Attributes:
        run_stack: `run` first, and last the nested run that receives writes.
    """

    def __init__(
        self, run: Run, database_directory: Path | None, owns_run: bool, allows_face_images: bool
    ) -> None:
        self.client, self.run = mlflow.MlflowClient(), run
        self.allows_face_images = allows_face_images
        self.run_stack = [RunState(run.info.run_id)]
        self._owns_run = owns_run
        self._pending: deque[Callable[[], object]] = deque()
        self._retry_time: float | None = None
        self._lock = threading.Lock()  # with --async, datasets are saved by other threads
        self._reserve = tempfile.TemporaryFile(buffering=0, dir=database_directory)  # noqa: SIM115
        if database_directory:
            # Random, since some file systems store no zeros.
            self._reserve.write(secrets.token_bytes(RESERVED_BYTES))

    def submit(self, write: Callable[[str | None], object], run: RunState | None = None) -> None:
        """Call `write(run_id)` for `run` or the current one, now or when MLflow is available."""
        state = run or self.run_stack[-1]
        with self._lock:
            self._pending.append(lambda: write(state.run_id))
            if self._retry_time and time.monotonic() < self._retry_time:
                return
            try:
                while self._pending:
                    self._pending[0]()
                    self._pending.popleft()
            except Exception as error:
                if not self._retry_time:
                    print_warning(
                        f"MLflow cannot record this run: {summarize_error(error)}. The run "
                        "continues and saves its model and report; logging will be retried."
                    )
                self._retry_time = time.monotonic() + RETRY_INTERVAL_SECONDS

    def close(self, status: str) -> None:
        """Set the run's final `status`, then retry the queued writes."""
        self._reserve.close()
        run_id = self.run.info.run_id
        try:
            if self._owns_run:
                mlflow.end_run(status)
            if self._pending:
                self.client.set_tag(run_id, INCOMPLETE_TAG, "true")
                self._flush()
                self.client.delete_tag(run_id, INCOMPLETE_TAG)
        except Exception as error:
            if status == "FINISHED":  # otherwise the run's error is the only message
                print_warning(
                    f"MLflow's record of run {run_id} is incomplete: {summarize_error(error)}."
                )

    def _flush(self) -> None:
        """Try each queued write once, so that a rejected one loses no other; raise any error."""
        errors, deadline = [], time.monotonic() + FLUSH_TIMEOUT_SECONDS
        for write in self._pending:
            try:
                write()
            except Exception as error:
                errors.append(error)
                if time.monotonic() > deadline:
                    break
        if errors:
            raise errors[0]


def summarize_error(error: Exception) -> str:
    """Return one line for `error`: SQLAlchemy adds the statement, and a proxy a whole page."""
    text = str(getattr(error.__cause__, "orig", error)).strip() or type(error).__name__
    if os_error := re.search(r"\[(?:Errno|WinError) -?\d+\] ([^'\"\n]+)", text):
        return os_error[1].rstrip(":. ")  # urllib3 nests it within three other messages
    return remove_credentials(text.splitlines()[0])[:300].rstrip(". ")


def remove_credentials(text: str) -> str:
    """Return `text` without the `user:password@` of any URL in it."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
