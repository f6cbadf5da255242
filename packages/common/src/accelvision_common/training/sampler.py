"""An endless stream of shuffled epochs. An update's samples depend only on the seed, the stage and the step."""

import math

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.samples import Batch, SampleKey
from accelvision_common.training.plan import Phase

MicroBatches = list[tuple[int, Batch]]
"""One process's part of an update: each micro-batch with its number of samples."""


class Stream:
    """One process's micro-batches, indexed by the step within a phase."""

    def __init__(self, phase: Phase, seed: int, rank: int, world_size: int) -> None:
        self._samples, self._shuffle = phase.stage.samples, phase.stage.shuffle
        self._key = (seed, phase.index)
        self._batch_size = phase.batch_size
        self._order: tuple[int, NDArray[np.int64]] | None = None
        shares = np.array_split(np.arange(phase.batch_size), world_size)
        # Every process takes as many micro-batches as the one with the largest share, if it has the samples.
        count = min(math.ceil(len(shares[0]) / phase.micro_batch_size), len(shares[rank]))
        self._slots = np.array_split(shares[rank], count)

    def keys(self, step: int) -> list[SampleKey]:
        """The samples of a whole update, over all processes."""
        return self._keys(step, np.arange(self._batch_size))

    def __getitem__(self, step: int) -> MicroBatches:
        groups = [self._keys(step, slots) for slots in self._slots]
        return [(len(keys), self._samples.batch(keys)) for keys in groups]

    def _keys(self, step: int, slots: NDArray[np.int64]) -> list[SampleKey]:
        epochs, positions = np.divmod(step * self._batch_size + slots, len(self._samples))
        keys: list[SampleKey] = []
        for epoch in range(epochs[0], epochs[-1] + 1):
            indices, seed = positions[epochs == epoch], (*self._key, epoch)
            if self._shuffle:
                indices = self._order_of(epoch)[indices]
            keys += [SampleKey(index, seed) for index in indices.tolist()]
        return keys

    def _order_of(self, epoch: int) -> NDArray[np.int64]:
        if self._order is None or self._order[0] != epoch:
            seed = np.random.SeedSequence([*self._key, epoch], spawn_key=(1,))  # distinct from every sample's seed
            self._order = epoch, np.random.default_rng(seed).permutation(len(self._samples))
        return self._order[1]
