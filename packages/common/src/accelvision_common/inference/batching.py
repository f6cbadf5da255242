"""Batches of one shape: which inputs are read together, and what goes through the network at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

import torch
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.devices.capabilities import capabilities

Size = tuple[int, int]
"""Width and height."""

_WINDOW = 256  # inputs that are sorted by size at a time, so that results begin to appear at once


@dataclass(frozen=True)
class Job:
    """Inputs that are read, predicted and written together."""

    indices: Sequence[int]
    pixels: int | None = None
    """Of all of them, if that is known."""


def max_batch_size(pixels: int, device: torch.device) -> int:
    """For images of this many pixels. All but the smallest keep a CPU busy alone, and a batch only costs memory."""
    most_pixels, most = (2**16, 8) if capabilities(device).is_host else (2**22, 32)
    return min(max(most_pixels // max(pixels, 1), 1), most)


def plan_jobs(sizes: Iterable[Size | None], batch_size: Callable[[int], int]) -> Iterator[Job]:
    """Images of one size go together, since they will also reach the network in one shape.

    `batch_size` says how many, from the pixels of one. Inputs of unknown size, such as videos, may be long, and so
    come after the images around them.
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
    forward: Callable[[Batch], Tensor], inputs: Sequence[Batch], batch_size: Callable[[Batch], int]
) -> list[Tensor]:
    """What `forward` gives for each of `inputs`, which are joined where their shapes agree and cut to `batch_size`."""
    buckets: dict[object, list[int]] = defaultdict(list)
    for index, tensors in enumerate(inputs):
        buckets[tuple((name, one.shape[1:], one.dtype) for name, one in tensors.items())].append(index)
    outputs: dict[int, Tensor] = {}
    for indices in buckets.values():
        first, lengths = inputs[indices[0]], [len(next(iter(inputs[index].values()))) for index in indices]
        size = batch_size(first)
        columns = [_joined([inputs[index][name] for index in indices]).split(size) for name in first]
        results = [forward(dict(zip(first, tensors, strict=True))) for tensors in zip(*columns, strict=True)]
        outputs.update(zip(indices, _joined(results).split(lengths), strict=True))
    return [outputs[index] for index in range(len(inputs))]


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors))  # which would copy even one huge image
