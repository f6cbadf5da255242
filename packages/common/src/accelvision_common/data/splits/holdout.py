"""Chooses validation samples from the training data, so that no related sample stays in training."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from accelvision_common.data.splits.groups import Groups, trained_on
from accelvision_common.data.splits.index import Mask, Rows, numbered, rows_by_group, scrambled
from accelvision_common.storage.provenance import Provenance

_MAX_STRETCHES_TRIED = 20


@dataclass(frozen=True, kw_only=True)
class HoldOutSize:
    fraction: float
    most: int
    least: int = 1
    """The most and the fewest samples to hold out of each stratum."""
    min_videos: int = 2
    """With fewer videos than this, a stretch of each is held out in place of a whole one."""


def held_out_count(count: int, fraction: float, most: int, least: int = 1) -> int:
    """Nothing is held out of fewer than `4 * least` samples."""
    return min(max(round(count * fraction), least), most, count - 1) if fraction and count >= 4 * least else 0


def hold_out(groups: Groups, size: HoldOutSize, seed: int, parent: Provenance | None = None) -> Mask:
    """A mask of the validation samples. `parent` records what the --init model was trained on.

    Groups are taken in an order that follows from the seed and their own content, so adding data changes few of
    them. Classes that validation lacks come first, and no class loses more than half of its samples.
    """
    selection = _Selection(groups, size, parent)
    order = selection.candidates(seed)
    selection.cover_classes(order)
    selection.fill(order)
    for stratum in range(len(selection.wanted)):
        selection.complete(stratum, order)
    labels, digests = groups.index.labels, groups.index.short_digests
    # Without any foreground, validation would give a perfect score to a model that finds nothing.
    if len(set(chain(*compress(labels, selection.held)))) < min(len(set(chain(*labels))), 2):
        return np.zeros_like(selection.held)
    return selection.held & ~np.isin(digests, digests[~selection.held])


class _Selection:
    def __init__(self, groups: Groups, size: HoldOutSize, parent: Provenance | None) -> None:
        index, parent = groups.index, parent or Provenance()
        self._groups, self._index, self._size = groups, index, size
        self.held = np.zeros(len(index), bool)
        self._trained = trained_on(index, parent)
        self._validated = np.isin(index.short_digests, parent.validation) & ~self._trained
        self._sizes = np.bincount(index.strata[index.strata >= 0])
        self._taken = np.zeros_like(self._sizes)
        self._classes = Counter(chain(*index.labels))
        self._held_classes: Counter[str] = Counter()

        def share(counts: Rows) -> Rows:
            return np.array([held_out_count(int(count), size.fraction, size.most, size.least) for count in counts])

        # Only the usual fraction of the new data is held out, or fine-tuning would have none of it left.
        new = self._count(~self._trained & ~self._validated)
        self.wanted = np.minimum(share(self._sizes), self._count(self._validated) + share(new))

    def _count(self, rows: Rows | Mask) -> Rows:
        strata = self._index.strata[rows]
        return np.bincount(strata[strata >= 0], minlength=len(self._sizes))

    def _classes_in(self, rows: Rows) -> Counter[str]:
        return Counter(chain(*(self._index.labels[row] for row in rows))) if self._classes else Counter()

    def _allows(self, rows: Rows) -> bool:
        """Whether training keeps some of every stratum, and half of every class unless more is to be held out."""
        taken, most = self._count(rows), 0.5 if self._size.fraction <= 0.5 else 1.0
        return (
            not self.held[rows].any()
            and bool(((self._taken + taken < self._sizes) | (taken == 0)).all())
            and all(
                n + self._held_classes[name] <= min(most * self._classes[name], self._classes[name] - 1)
                for name, n in self._classes_in(rows).items()
            )
        )

    def _take(self, rows: Rows) -> None:
        self.held[rows] = True
        self._taken += self._count(rows)
        self._held_classes += self._classes_in(rows)

    def candidates(self, seed: int) -> list[Rows]:
        """The groups that may be held out, in order. The parent's validation groups come first."""
        whole, members = self._groups.whole, rows_by_group(self._groups.whole)
        lowest = np.full(len(members), np.iinfo(np.uint64).max)
        np.minimum.at(lowest, whole, self._index.short_digests)
        order = np.lexsort([scrambled(lowest, seed % 2**63), np.bincount(whole, self._validated) == 0])
        is_free = (np.bincount(whole, self._trained) == 0) & (np.bincount(whole, self._index.strata >= 0) > 0)
        return [members[group] for group in order if is_free[group]]

    def cover_classes(self, order: list[Rows]) -> None:
        """Take a group for each class that has none, rarest first, while validation is under twice its size."""
        classes = [self._classes_in(rows) for rows in order] if self._classes else []
        for name in sorted(self._classes, key=lambda name: (self._classes[name], name)):
            for rows, present in zip(order, classes, strict=True):
                if self._held_classes[name]:
                    break
                if name not in present or (self._taken + self._count(rows) > 2 * self.wanted).any():
                    continue
                if self._allows(rows):
                    self._take(rows)

    def fill(self, order: list[Rows]) -> None:
        """Take each group that brings validation nearer to its size, or gives a stratum its minimum."""
        for rows in order:
            missing = self.wanted - self._taken
            if (missing <= 0).all():
                return
            count = self._count(rows)
            # A small stratum may occur only in groups that it shares with one that is already full.
            is_needed = (count[self._taken < np.minimum(self.wanted, self._size.least)] > 0).any()
            is_nearer = np.abs(missing - count).sum() < np.abs(missing).sum()
            if (is_nearer or (is_needed and count.max() == 1)) and self._allows(rows):
                self._take(rows)

    def complete(self, stratum: int, order: list[Rows]) -> None:
        """Where the groups are too large, take the smallest of them, or else a stretch of time from each video."""
        if 2 * self._taken[stratum] >= self.wanted[stratum]:
            return
        own = self._index.strata == stratum
        videos = len(np.unique(self._groups.videos[own & (self._groups.videos > 0)]))
        if not 0 < videos < self._size.min_videos:
            new = (own & ~self._trained & ~self._validated).sum()  # fine-tuning keeps at least half of its new data
            for rows in sorted(order, key=len):
                limit = self._sizes[stratum] if self._validated[rows].any() else new
                if 0 < 2 * own[rows].sum() <= limit and self._allows(rows):
                    self._take(rows)
                    return
        frames = np.flatnonzero(own & (self._groups.videos > 0) & ~self.held & ~self._trained)
        if len(frames):
            share = (self.wanted[stratum] - self._taken[stratum]) / len(frames)
            starts = np.arange(min(max(1 // share, 1), _MAX_STRETCHES_TRIED)) * share
            stretches = filter(self._allows, (self._stretch(frames, start, share) for start in starts))
            # The end of the videos is preferred, since only one of its sides touches the training frames.
            if (best := max(stretches, key=lambda rows: len(self._classes_in(rows)), default=None)) is not None:
                self._take(best)

    def _stretch(self, frames: Rows, start: float, share: float) -> Rows:
        """A share of each video's frames, from `start` before its end, with the samples inseparable from them."""
        assert self._index.frames is not None
        chosen = np.zeros(len(self._index), bool)
        for video in rows_by_group(numbered(self._groups.videos[frames])):
            times = self._index.frames[frames[video]]
            first, count = round(start * len(times)), max(round(share * len(times)), 1)
            chosen[frames[video]] = np.isin(times, np.sort(times)[::-1][first : first + count])
        inseparable = self._groups.inseparable
        usable = np.setdiff1d(inseparable[chosen], inseparable[self._trained | self.held])
        return np.flatnonzero(np.isin(inseparable, usable))
