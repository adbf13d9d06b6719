import os
import pickle
from pathlib import Path

from fera_pipeline.core import workers
from fera_pipeline.core.cluster import run_task


class ContextProbe:
    """Like `Models`, it reads the directory and environment while it is being unpickled."""

    def __reduce__(self):
        return capture_context, ()


def capture_context():
    context = Path.cwd(), os.environ.get("FERA_MODELS"), os.environ.get("HF_HUB_CACHE")
    return lambda: context


def test_a_task_is_unpickled_in_the_driver_s_context(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    monkeypatch.setenv("FERA_MODELS", "worker")
    monkeypatch.setenv("HF_HUB_CACHE", "worker")
    monkeypatch.setattr(workers, "max_core_count", None)
    monkeypatch.setattr(workers.console, "quiet", False)
    environment = {"FERA_MODELS": "driver", "HF_HUB_CACHE": None}
    context = run_task(pickle.dumps(ContextProbe()), tmp_path, environment, 1)
    assert context == (tmp_path, "driver", None)
