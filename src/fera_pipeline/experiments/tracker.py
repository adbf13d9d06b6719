"""The callbacks through which an experiment reports, so that it does not depend on MLflow."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any


def _ignore_call(*arguments: Any, **keywords: Any) -> nullcontext[None]:
    return nullcontext()


@dataclass(frozen=True)
class Tracker:
    """Each callback has the signature of its namesake in `pipelines.tracking`, and may be unset."""

    log_metrics: Callable[..., Any] = _ignore_call
    log_tags: Callable[..., Any] = _ignore_call
    log_text: Callable[..., Any] = _ignore_call
    log_epoch: Callable[..., Any] = _ignore_call
    log_cache_hit: Callable[..., Any] = _ignore_call
    log_provenance: Callable[..., Any] = _ignore_call
    log_evaluation: Callable[..., Any] = _ignore_call
    log_test_scores: Callable[..., Any] = _ignore_call
    log_comparison: Callable[..., Any] = _ignore_call
    start_nested_run: Callable[..., AbstractContextManager[Any]] = _ignore_call
    resume_run: Callable[..., AbstractContextManager[Any]] = _ignore_call
