"""Worker threads, each of which takes a batch all the way: reading, the network, writing.

While one has the network, the others read and write. Pillow, NumPy and torch all release the GIL.
"""

import copy
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

import torch
from torch import nn

from accelvision_common.devices.capabilities import capabilities
from accelvision_common.inference.batching import Job

Result = TypeVar("Result")
AnyJob = TypeVar("AnyJob", bound=Job)

_MAX_PIXELS = 40_000_000  # of all the images that are being worked on; a larger one is taken alone
_MAX_WORKERS = 8
_MAX_REPLICAS = 4  # more would queue for the GIL
_MIN_INPUTS_PER_REPLICA = 4  # since the last input runs alone, on a part of the cores


def worker_count(device: torch.device) -> int:
    """For workers that share one network. On a CPU, that leaves few cores for a second, and none for a third."""
    return 2 if capabilities(device).is_host else min(max(torch.get_num_threads(), 2), _MAX_WORKERS)


def replica_count(inputs: int) -> int:
    """For workers with a network each: the most that divide torch's threads evenly."""
    most = min(_MAX_REPLICAS, inputs // _MIN_INPUTS_PER_REPLICA)
    return next((count for count in range(most, 1, -1) if torch.get_num_threads() % count == 0), 1)


def replicate(network: nn.Module) -> nn.Module:
    """A copy with the same weights in memory. Threads cannot share a network: some of timm's keep maps in hooks."""
    return copy.deepcopy(network, {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())})


def map_in_threads(
    workers: Sequence[Callable[[AnyJob], Result]],
    jobs: Iterable[AnyJob],
    device: torch.device,
    split_threads: bool = False,
) -> Generator[Result, None, None]:
    """The results in order. Each worker has one job at a time and, with `split_threads`, its part of torch's threads.

    A job of unknown size, or too large to share the memory with another, runs alone in the calling thread.
    """
    if len(workers) == 1:
        yield from map(workers[0], jobs)
        return
    idle: SimpleQueue[Callable[[AnyJob], Result]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(job: AnyJob) -> Result:
        worker = idle.get()
        try:
            return worker(job)
        finally:
            idle.put(worker)

    threads = torch.get_num_threads()
    setup = (device, threads // len(workers) if split_threads else None)
    pool = ThreadPoolExecutor(len(workers), initializer=_start_thread, initargs=setup)
    pending: deque[tuple[Future[Result], int]] = deque()
    try:
        for job in jobs:
            pixels = job.pixels or _MAX_PIXELS
            while pending and (len(pending) > 2 * len(workers) or pixels + sum(n for _, n in pending) > _MAX_PIXELS):
                yield pending.popleft()[0].result()
            if pixels >= _MAX_PIXELS:
                yield run(job)
            else:
                pending.append((pool.submit(run, job), pixels))
        yield from (future.result() for future, _ in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        if split_threads:
            torch.set_num_threads(threads)


def _start_thread(device: torch.device, threads: int | None) -> None:
    """The current device and the number of torch's threads are both kept for each thread."""
    if device.index is not None:
        torch.get_device_module(device).set_device(device)
    if threads is not None:
        torch.set_num_threads(threads)
