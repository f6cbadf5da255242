"""Worker threads, each of which reads a batch, runs the network on it, and writes its results.

While one runs the network, the others read and write. Pillow, NumPy and both backends release the GIL.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

from accelvision_common.inference.backends.base import Backend
from accelvision_common.inference.batching import Job

Result = TypeVar("Result")
AnyJob = TypeVar("AnyJob", bound=Job)

_MAX_PIXELS = 40_000_000  # in all the images in progress; a larger image is processed alone
_MAX_WORKERS = 8
_MAX_REPLICAS = 4  # more would queue for the GIL
_MIN_INPUTS_PER_REPLICA = 4  # since the last input runs alone, on a part of the cores


def worker_count(backend: Backend) -> int:
    """The number of workers that share one network. On a CPU, the network leaves too few cores for more than two."""
    return 2 if backend.on_cpu else min(max(backend.threads, 2), _MAX_WORKERS)


def replica_count(backend: Backend, inputs: int) -> int:
    """The largest number of workers, with a network each, that divides the backend's threads evenly."""
    most = min(_MAX_REPLICAS, inputs // _MIN_INPUTS_PER_REPLICA)
    return next((count for count in range(most, 1, -1) if backend.threads % count == 0), 1)


def map_in_threads(
    workers: Sequence[Callable[[AnyJob], Result]],
    jobs: Iterable[AnyJob],
    backend: Backend,
    split_threads: bool = False,
) -> Generator[Result, None, None]:
    """The results in order. Each worker has one job at a time. With `split_threads`, they divide the CPU threads.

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

    threads = backend.threads
    share = threads // len(workers) if split_threads else None
    pool = ThreadPoolExecutor(len(workers), initializer=backend.start_thread, initargs=(share,))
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
            backend.start_thread(threads)
