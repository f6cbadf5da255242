"""Several inputs at once on a CPU, for a model so small that one input leaves cores idle."""

import copy
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import TypeVar

import torch
from torch import nn

from accelvision_common.fast.allocator import share_the_heap

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_LANES = 4  # more would queue for the interpreter
_LEAST_ITEMS = 4  # for each lane, since the last item runs alone on a part of the cores


def lane_count(items: int) -> int:
    """The most that divide torch's threads evenly."""
    most = min(_MOST_LANES, items // _LEAST_ITEMS)
    return next((count for count in range(most, 1, -1) if torch.get_num_threads() % count == 0), 1)


def in_lanes(workers: Sequence[Callable[[Item], Result]], items: Iterable[Item]) -> Generator[Result, None, None]:
    """The results in order. Each worker has one item at a time, and an equal part of torch's threads."""
    if len(workers) == 1:
        yield from map(workers[0], items)
        return
    idle: SimpleQueue[Callable[[Item], Result]] = SimpleQueue()
    for worker in workers:
        idle.put(worker)

    def run(item: Item) -> Result:
        worker = idle.get()
        try:
            return worker(item)
        finally:
            idle.put(worker)

    share_the_heap()
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(len(workers), initializer=torch.set_num_threads, initargs=(threads // len(workers),))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > 2 * len(workers):
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def twin(network: nn.Module) -> nn.Module:
    """A copy with the same weights in memory. Threads cannot share a network: some of timm's keep maps in hooks."""
    return copy.deepcopy(network, {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())})
