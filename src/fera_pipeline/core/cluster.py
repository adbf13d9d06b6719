"""Sharing work among machines, on Ray. Without an address, the same calls run here.

Workers write into the shared store or results directory, atomically. So a task may be killed or
repeated. Only the driver logs to MLflow.
"""

import logging
import os
import pickle
import socket
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from pydantic import Field

from fera_pipeline.core import workers
from fera_pipeline.core.errors import InputError, format_install_hint
from fera_pipeline.core.settings import BaseConfig

TASKS_PER_SLOT = 4  # balances the load, while each task amortises its start-up
FORWARDED_VARIABLES = ("FERA_MODELS", "HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")


class Cluster(BaseConfig):
    address: str | None = Field(None, pattern=r"^(auto|[\w.-]+:\d{1,5})$")
    cores: int = Field(4, ge=1, le=1024)

    def map_chunks[Item, Result](
        self,
        title: str,
        function: Callable[[Sequence[Item]], Sequence[Result]],
        items: Sequence[Item],
        gpus: int = 0,
    ) -> Sequence[Result]:
        """Return `function(items)`, a result for each item or empty. A cluster maps chunks."""
        if not self.address or not items:
            return function(items)
        cores = _connect_to_ray(self.address).cluster_resources().get("CPU", 1)
        task_count = min(len(items), TASKS_PER_SLOT * max(int(cores // self.cores), 1))
        boundaries = [len(items) * index // task_count for index in range(task_count + 1)]
        tasks = [partial(function, items[start:stop]) for start, stop in pairwise(boundaries)]
        return list(chain.from_iterable(self.run_tasks(title, tasks, gpus)))

    def run_tasks[Result](
        self, title: str, tasks: Sequence[Callable[[], Result]], gpus: int
    ) -> list[Result]:
        """Return each task's result. Ray retries a task whose worker exits."""
        assert self.address
        ray = _connect_to_ray(self.address)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        cores = [int(node.get("CPU", 0)) for node in nodes if node.get("GPU", 0) >= gpus]
        if not any(cores):
            required = f"{gpus} GPU{'s' * (gpus > 1)}" if gpus else "cores"
            remedy = ", or change training.device or training.processes" * bool(gpus)
            raise InputError(
                f"The cluster at {self.address} has no node with {required}. Add one{remedy}."
            )
        resources = {"num_cpus": min(self.cores, max(cores)), "num_gpus": gpus}
        environment = {name: os.environ.get(name) for name in FORWARDED_VARIABLES}
        context = Path.cwd(), environment, resources["num_cpus"]
        remote = ray.remote(**resources)(run_task)
        # Ray would unpickle a task, which may load models, before `run_task` sets the context.
        pending = futures = [remote.remote(ray.cloudpickle.dumps(task), *context) for task in tasks]
        try:
            with workers.show_progress(f"{title}, on Ray", len(tasks), "tasks") as advance:
                while pending:
                    done, pending = ray.wait(pending)
                    ray.get(done)
                    advance(1)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
        except ray.exceptions.RayError as error:
            raise InputError(
                f"A Ray task failed on every retry ({type(error).__name__}). Check the nodes and "
                "their memory, and run again: what is finished is kept."
            ) from None
        finally:
            for future in pending:
                ray.cancel(future, force=True)
        return ray.get(futures)


@cache
def _connect_to_ray(address: str) -> Any:
    try:
        import ray
    except ImportError:
        raise InputError(f"A cluster needs Ray. {format_install_hint('ray')}") from None
    try:
        if address != "auto":  # Ray would retry for many minutes
            host, port = address.split(":")
            socket.create_connection((host, int(port)), timeout=10).close()
        ray.init(
            address, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True
        )
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"The Ray cluster at {address} rejects this machine's token. Copy ~/.ray/auth_token "
            "from its first node, or set RAY_AUTH_TOKEN."
        ) from None
    except OSError, OverflowError:
        raise InputError(
            f"No Ray cluster answers at {address}. Start one with `ray start --head`, or leave the "
            "address out to run on this machine."
        ) from None
    return ray


def run_task(
    pickled_task: bytes, directory: Path, environment: dict[str, str | None], max_cores: int
) -> Any:
    """Run on a worker, in the driver's `directory` and `environment`, where None is unset."""
    if not directory.is_dir():
        raise InputError(
            f"{socket.gethostname()} has no {directory}. The project, the corpus and data_dir must "
            "be at the same paths on every node."
        )
    os.chdir(directory)
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    workers.max_core_count, workers.console.quiet = max_cores, True
    return pickle.loads(pickled_task)()
