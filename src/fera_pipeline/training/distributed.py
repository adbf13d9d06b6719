"""Data-parallel training of one network by several processes, each on its own GPU.

Each batch is sharded, and one loss is taken over all of it, so that a step equals that of a single
process. The calling process only receives events, and so survives the failure of any worker.
"""

import multiprocessing
import os
import pickle
import signal
import socket
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from fera_pipeline.core.devices import choose_device
from fera_pipeline.core.errors import InputError
from fera_pipeline.core.workers import get_core_count


@dataclass(frozen=True)
class ProcessGroup:
    """One process's `rank` among `size`. For a `size` of 1, every method is the identity."""

    rank: int = 0
    size: int = 1

    def get_shard(self, indices: np.ndarray) -> np.ndarray:
        """Return this process's shard. Shards have equal lengths, so the last may wrap around."""
        return np.resize(indices, (self.size, -(-len(indices) // self.size)))[self.rank]

    def gather_rows(self, shard: Tensor, row_count: int) -> Tensor:
        """Return the `row_count` rows of all shards. Gradients flow to this process's `shard`."""
        if self.size == 1:
            return shard
        shard = shard.float().contiguous()
        shards = [torch.empty_like(shard) for _ in range(self.size)]
        distributed.all_gather(shards, shard.detach())
        if shard.requires_grad:  # the processes' gradients are averaged, and should add up
            shard.register_hook(lambda gradient: gradient * self.size)
        shards[self.rank] = shard
        return torch.cat(shards)[:row_count]

    def wrap_network(self, network: nn.Module) -> nn.Module:
        if self.size == 1:
            return network
        return nn.parallel.DistributedDataParallel(network, static_graph=True)

    def broadcast_buffers(self, network: nn.Module) -> None:
        """Copy rank 0's batch normalisation statistics to the other processes."""
        for buffer in network.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)


def run_in_processes[Event](
    work: Callable[[ProcessGroup], Iterator[Event]], size: int, device_type: str
) -> Generator[Event]:
    """Run `work` in `size` processes on `device_type`, and yield rank 0's events."""
    if size == 1:
        yield from work(ProcessGroup())
        return
    device_count = {"cuda": torch.cuda.device_count(), "mps": 1}.get(device_type, size)
    if device_count < size:
        raise InputError(
            f"training.processes is {size}, but the GPU count is {device_count}. Lower it."
        )
    # Plain pickling copies tensors; that of multiprocessing would share them among the processes.
    task, context = pickle.dumps(work), multiprocessing.get_context("spawn")
    thread_count, workers = max(get_core_count() // size, 1), {}
    with tempfile.TemporaryDirectory() as directory:
        try:
            for rank in range(size):
                parent_pipe, worker_pipe = context.Pipe()
                arguments = (
                    worker_pipe,
                    ProcessGroup(rank, size),
                    device_type,
                    thread_count,
                    Path(directory, "rendezvous"),
                )
                workers[parent_pipe] = context.Process(target=_run_worker, args=arguments)
                workers[parent_pipe].start()
                worker_pipe.close()
            for pipe in workers:
                pipe.send_bytes(task)
            while True:
                # All that are ready are read first, since one worker's exit makes the others fail.
                ready: list[Any] = wait(list(workers))
                for event in [pickle.loads(pipe.recv_bytes()) for pipe in ready]:
                    if event is None:
                        return
                    if isinstance(event, Exception):
                        raise event
                    yield event
        except EOFError, ConnectionError:
            raise InputError(
                "One of the training processes was killed, perhaps for lack of memory. Run again "
                "to resume from the last epoch, or lower training.processes."
            ) from None
        finally:
            for process in workers.values():
                process.kill()
                process.join()


def _run_worker(
    pipe: Any, group: ProcessGroup, device_type: str, thread_count: int, rendezvous_path: Path
) -> None:
    """Never returns, so that a worker's exit always means a failure."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Waiting for a dead process could hold a GPU for many minutes.
    threading.Thread(target=_exit_with_parent).start()
    warnings.filterwarnings("ignore", "Grad strides")  # of axes of length 1, as with a single AU
    interfaces = (name for _, name in socket.if_nameindex())
    loopback = next(name for name in interfaces if name in ("lo", "lo0") or "loopback" in name)
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    try:
        choose_device(device_type)
        torch.set_num_threads(thread_count)
        if device_type == "cuda":
            torch.cuda.set_device(group.rank)
        work = pickle.loads(pipe.recv_bytes())
        backend = "nccl" if device_type == "cuda" else "gloo"
        store = distributed.FileStore(str(rendezvous_path), group.size)
        distributed.init_process_group(backend, store=store, world_size=group.size, rank=group.rank)
        for event in work(group):
            if not group.rank:
                pipe.send_bytes(pickle.dumps(event))
        if not group.rank:
            pipe.send_bytes(pickle.dumps(None))
    except Exception as error:
        error.add_note(traceback.format_exc())
        pipe.send_bytes(pickle.dumps(error))
    threading.Event().wait()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
