"""Choosing validation samples from the training data, so that nothing like them stays in training."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]

MIN_GROUPS = 4


@dataclass(frozen=True)
class SampleIndex:
    """What the split policy knows of the samples of a split, as columns."""

    ids: Sequence[str] | NDArray[Any]
    """Short names, for tables of scores."""
    locations: Sequence[str] | NDArray[Any]
    """Where a user finds each one, for messages."""
    digests: Sequence[Hashable]
    """Equal for copies."""
    groups: Rows
    """Numbered from 0. Samples of one clip or person share a number, and are held out together."""
    strata: Rows
    """Each stratum, such as a domain, gives its own share to validation. One below 0 gives none."""


def numbered(keys: Sequence[Hashable]) -> Rows:
    """Equal keys get equal numbers, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp, len(keys))


def held_out_count(count: int, fraction: float, most: int, least: int = 1) -> int:
    """Nothing is held out of fewer than `4 * least` samples."""
    return min(max(round(count * fraction), least), most, count - 1) if fraction and count >= 4 * least else 0


def hold_out(index: SampleIndex, fraction: float, seed: int, most: int, least: int = 1) -> NDArray[np.bool_]:
    """Which samples validate: whole groups, in a seeded order, while each brings its strata nearer to their share."""
    copies = numbered(index.digests)
    first = np.unique(copies, return_index=True)[1]
    groups = np.unique(index.groups[first][copies], return_inverse=True)[1]  # a copy joins its original's group
    eligible = index.strata >= 0
    strata, left = index.strata[eligible], np.bincount(index.strata[eligible])
    missing = np.array([held_out_count(int(count), fraction, most, least) for count in left])
    strata_of = _by_group(strata, groups[eligible], groups.max() + 1)

    def leaves_some(taken: Rows) -> bool:
        return bool(((taken < left) | (taken == 0)).all())

    chosen = []
    for group in np.random.default_rng([seed, len(groups)]).permutation(len(strata_of)):
        if (missing <= 0).all():
            break
        taken = np.bincount(strata_of[group], minlength=len(left))
        if np.abs(missing - taken).sum() < np.abs(missing).sum() and leaves_some(taken):
            chosen.append(group)
            left, missing = left - taken, missing - taken
    # Where every group is too large, the smallest is still better than no validation.
    for stratum in np.flatnonzero((missing > 0) & (left == np.bincount(strata))):
        candidates = np.unique(groups[index.strata == stratum])
        smallest = min(candidates, key=lambda group: len(strata_of[group]))
        taken = np.bincount(strata_of[smallest], minlength=len(left))
        if len(candidates) >= MIN_GROUPS and smallest not in chosen and leaves_some(taken):
            chosen.append(smallest)
            left = left - taken
    return np.isin(groups, chosen)


def _by_group(values: Rows, groups: Rows, count: int) -> list[Rows]:
    return np.split(values[np.argsort(groups, kind="stable")], np.bincount(groups, minlength=count).cumsum()[:-1])


def hold_out_singly(count: int, fraction: float, seed: int, most: int, least: int = 1) -> NDArray[np.bool_]:
    """The choice of data version 1, which knows no groups. Stored runs depend on it."""
    order = np.random.default_rng([seed, count]).permutation(count)
    return np.isin(np.arange(count), order[: held_out_count(count, fraction, most, least)])
