"""Groups inputs of equal shape into jobs and batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np

from accelvision_common.inference.backends.base import Array, Arrays

Size = tuple[int, int]
"""Width and height."""

_WINDOW = 256  # inputs that are sorted by size at a time, so that results begin to appear at once


@dataclass(frozen=True)
class Job:
    """Inputs that are read, predicted and written together."""

    indices: Sequence[int]
    pixels: int | None = None
    """Their total number of pixels, if that is known."""


def max_batch_size(pixels: int, on_cpu: bool) -> int:
    """The batch size for images of this size. On a CPU, batches speed up only very small images."""
    most_pixels, most = (2**16, 8) if on_cpu else (2**22, 32)
    return min(max(most_pixels // max(pixels, 1), 1), most)


def plan_jobs(sizes: Iterable[Size | None], batch_size: Callable[[int], int]) -> Iterator[Job]:
    """Groups images of equal size, since they will also have equal shapes at the network.

    `batch_size` gives the size of a group from the pixels of one image. Inputs of unknown size, such as videos, may
    take long, so they come after the images around them.
    """
    numbered = enumerate(size or (0, 0) for size in sizes)
    while window := sorted(islice(numbered, _WINDOW), key=lambda entry: (entry[1] == (0, 0), entry[1])):
        for (width, height), entries in groupby(window, key=lambda entry: entry[1]):
            indices, pixels = [index for index, _ in entries], width * height
            count = batch_size(pixels) if pixels else 1
            for start in range(0, len(indices), count):
                chosen = indices[start : start + count]
                yield Job(chosen, len(chosen) * pixels or None)


def run_batched(
    forward: Callable[[Arrays], Array], inputs: Sequence[Arrays], batch_size: Callable[[Arrays], int]
) -> list[Array]:
    """The output of `forward` for each of `inputs`. Those of equal shape are joined and split by `batch_size`."""
    buckets: dict[object, list[int]] = defaultdict(list)
    for index, arrays in enumerate(inputs):
        buckets[tuple((name, one.shape[1:], one.dtype) for name, one in arrays.items())].append(index)
    outputs: dict[int, Array] = {}
    for indices in buckets.values():
        first, ends = inputs[indices[0]], np.cumsum([len(next(iter(inputs[index].values()))) for index in indices])
        joined, size = {name: _joined([inputs[index][name] for index in indices]) for name in first}, batch_size(first)
        batches = (
            {name: one[start : start + size] for name, one in joined.items()} for start in range(0, ends[-1], size)
        )
        outputs.update(zip(indices, np.split(_joined(list(map(forward, batches))), ends[:-1]), strict=True))
    return [outputs[index] for index in range(len(inputs))]


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)  # concatenate would copy a single array
