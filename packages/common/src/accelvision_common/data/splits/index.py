"""What the split policy knows about the samples of a split, as columns with a row for each sample."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.storage.provenance import DIGEST_BYTES, Digests

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]
Names = Sequence[str] | NDArray[Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class SampleIndex:
    ids: Names
    """Short names, for tables of scores."""
    names: Names
    """Names for split.json, which do not depend on the other samples."""
    locations: Names
    """The file or row of each sample, for messages."""
    paths: Names
    """Each sample's image or file, relative to its source. --group-by and Roboflow's versions are read from it."""
    digests: Sequence[str]
    """Hexadecimal hashes of the content, which are equal for copies and the same on every machine."""
    strata: Rows
    """The same fraction of each stratum, such as a domain, is held out. A stratum below 0 is never held out."""
    groups: Names = ()
    """The person or pair that a sample belongs to, or an empty string. A group is never divided."""
    videos: Names = ()
    """The video or take that a sample is a frame of, or an empty string. Its last path component is its name."""
    frames: NDArray[np.int64] | None = None
    """The frame numbers that go with `videos`. Simultaneous samples share a number."""
    labels: Sequence[Collection[str]] = ()
    """The names of the classes in each sample."""

    def __len__(self) -> int:
        return len(self.digests)

    @cached_property
    def short_digests(self) -> Digests:
        return short_digests(self.digests)


def short_digests(digests: Collection[str]) -> Digests:
    return np.fromiter((int(digest[: 2 * DIGEST_BYTES], 16) for digest in digests), np.uint64, len(digests))


def scrambled(values: Digests, salt: Any) -> Digests:
    """A short digest of each value together with `salt`, by the SplitMix64 finaliser."""
    mixed = values + np.atleast_1d(salt).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(mixed >> np.uint64(64 - 8 * DIGEST_BYTES))


def numbered(keys: Collection[Hashable] | NDArray[Any]) -> Rows:
    """Equal keys get equal numbers, in the order in which they first occur."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.intp, len(keys))


def rows_by_group(groups: Rows) -> list[Rows]:
    """The rows of each group, for groups that are numbered from 0."""
    return np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def spread(count: int, most: int) -> list[int]:
    """Up to `most` indices, evenly spread over `count` samples."""
    chosen = min(count, most)
    return [position * count // chosen for position in range(chosen)]
