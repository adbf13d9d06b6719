"""Threads and progress bars for long steps. OpenCV, PyAV and ONNX Runtime release the GIL."""

import ctypes
import os
import platform
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache
from itertools import repeat, takewhile
from typing import Any

from rich import progress
from rich.console import Console
from rich.text import Text

from fera_pipeline.core.errors import replace_control_characters

LOG_INTERVAL_SECONDS = 30
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

console = Console(stderr=True, highlight=False, markup=False)
max_core_count: int | None = None  # set in a cluster task, which has part of its node


def get_core_count() -> int:
    """Cores that this process may use."""
    if max_core_count:
        return max_core_count
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def disable_heap_trimming() -> None:
    """Raise glibc's thresholds: by default each frame or tensor is unmapped, then page-faults."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_TRIM_THRESHOLD, 2**29)


def print_warning(message: str) -> None:
    console.print(
        replace_control_characters(f"Warning: {message}"),
        style="yellow",
        soft_wrap=True,
        emoji=False,
    )


def map_in_threads[Job, Result](
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    threads: int | None = None,
    on_exit: Callable[[], None] = lambda: None,
) -> Iterator[Result]:
    """Yield results in the order of `jobs`, with only a few of them in memory at a time.

    `on_exit` is called before running jobs are waited for, so that it can cancel them.
    """
    threads = threads or get_core_count()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        on_exit()
        pool.shutdown(cancel_futures=True)


@contextmanager
def prefetch_items[Result](items: Iterator[Result]) -> Iterator[Iterator[Result]]:
    """Yield an iterator over `items`, which another thread prefetches. No item may be None."""
    prefetched: Any = map_in_threads(lambda _: next(items, None), repeat(None), threads=1)
    with closing(prefetched):
        yield takewhile(lambda item: item is not None, prefetched)


class _RateColumn(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        return Text(f"{task.speed or 0:,.0f} {task.fields['unit']}/s")


class ProgressCallback:
    """Advances a progress bar by the number of completed units."""

    def __init__(self, bar: progress.Progress) -> None:
        self._bar, self._task = bar, bar.task_ids[0]
        self._last_log_time = time.monotonic()

    def __call__(self, count: int) -> None:
        self._bar.advance(self._task, count)

    def set_title(self, title: str) -> None:
        """Without a terminal, also print `title`, at most once in `LOG_INTERVAL_SECONDS`."""
        self._bar.update(self._task, description=title)
        if self._bar.disable and time.monotonic() - self._last_log_time > LOG_INTERVAL_SECONDS:
            self._last_log_time = time.monotonic()
            console.print(title)


@contextmanager
def show_progress(title: str, total: int | None, unit: str) -> Iterator[ProgressCallback]:
    """Show a bar on a terminal, and leave one line with the rate."""
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        _RateColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )
    start_time = time.perf_counter()
    with bar:
        bar.add_task(title, total=total, unit=unit)
        yield ProgressCallback(bar)
    completed, seconds = int(bar.tasks[0].completed), time.perf_counter() - start_time
    if completed:
        rate = f"{completed:,} {unit} in {seconds:.1f} s ({completed / seconds:,.0f}/s)"
        console.print(f"{title}: {rate}", soft_wrap=True)
