"""Converts triangles to fragments: the pixel centres that each covers, with its inverse depth there.

A triangle meets each row of pixel centres in one span. Two triangles compute the edge that they share from the same
ends in the same order, and spans are half-open: no pixel between them is missed or drawn twice. Both scans give the
same fragments, triangle by triangle, in chunks of bounded size.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor


class Fragments(NamedTuple):
    triangles: Tensor
    """The column of `corners` that each fragment comes from."""
    pixels: Tensor
    """Each fragment's index in the flattened image."""
    inverse_depths: Tensor
    """0 where the triangle misses the pixel."""


class Spans(NamedTuple):
    """The columns from `first` to below `stop`, over which the inverse depth is `value + slope * (column - x)`."""

    first: Tensor
    stop: Tensor
    x: Tensor
    value: Tensor
    slope: Tensor


class Scan(ABC):
    """Scan conversion of the triangles `corners` (3, T), which index `vertices` (3, N) of (x z, y z, z)."""

    chunk_size: ClassVar[int]
    """The most spans or fragments that are in memory at once."""

    def __init__(self, vertices: Tensor, corners: Tensor, height: int, width: int) -> None:
        self._width = width
        self._inverse_depths = 1 / vertices[2]  # unlike depth, it is linear across the image
        self._x, self._y = vertices[0] * self._inverse_depths, vertices[1] * self._inverse_depths
        self._corners = _sorted_by_y(corners, self._y)
        rows = _first_centre(self._y, height)
        self._first_rows = take(rows, self._corners[0])
        self._heights = (take(rows, self._corners[2]) - self._first_rows).clamp(min=0)

    @abstractmethod
    def size(self) -> Tensor:
        """The amount of work, which the caller reads from the device and hands to `fragments`."""

    @abstractmethod
    def fragments(self, size: int) -> Iterator[Fragments]: ...

    def _spans(self, triangles: Tensor, rows: Tensor) -> Spans:
        top, middle, bottom = (take(corner, triangles) for corner in self._corners)
        y = rows.float()
        above = y < take(self._y, middle)
        x0, value0 = self._on_edge(top, bottom, y)
        x1, value1 = self._on_edge(torch.where(above, top, middle), torch.where(above, middle, bottom), y)
        first, stop = _first_centre(x0.minimum(x1), self._width), _first_centre(x0.maximum(x1), self._width)
        return Spans(first, stop, x0, value0, (value1 - value0) / (x1 - x0))

    def _on_edge(self, upper: Tensor, lower: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """x and the inverse depth at height `y` on the edge between two vertices."""
        start = take(self._y, upper)
        along = (y - start) / (take(self._y, lower) - start)
        x = take(self._x, upper).lerp(take(self._x, lower), along)
        return x, take(self._inverse_depths, upper).lerp(take(self._inverse_depths, lower), along)


class SpanScan(Scan):
    """Cuts triangles into spans, and spans into fragments. The work follows the covered area, which suits a CPU."""

    chunk_size = 2**19

    def size(self) -> Tensor:
        return self._heights.sum()

    def fragments(self, size: int) -> Iterator[Fragments]:
        for triangles, rows in self._enumerate(self._first_rows, self._heights, size):
            spans = self._spans(triangles, rows)
            lengths = (spans.stop - spans.first).clamp(min=0)
            for span, columns in self._enumerate(spans.first, lengths, int(lengths.sum())):
                values = take(spans.value, span) + take(spans.slope, span) * (columns - take(spans.x, span))
                yield Fragments(take(triangles, span), take(rows, span) * self._width + columns, values)

    def _enumerate(self, starts: Tensor, lengths: Tensor, total: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yields chunks of two tensors: the index of a range, and each integer in that range."""
        ends = lengths.cumsum(0)
        shifts = starts + lengths - ends  # maps a position in the concatenated ranges to the integer there
        cuts = []  # each is a range's index, and the number of integers before it
        if total > self.chunk_size:
            firsts = torch.searchsorted(ends, torch.arange(self.chunk_size, total, self.chunk_size, device=ends.device))
            cuts = torch.stack([firsts, take(ends - lengths, firsts)], dim=1).tolist()
        for (first, begin), (last, end) in pairwise([(0, 0), *cuts, (len(ends), total)]):
            ranges = torch.repeat_interleave(lengths[first:last], output_size=end - begin) + first
            yield ranges, torch.arange(begin, end, device=ends.device) + take(shifts, ranges)


class BoxScan(Scan):
    """Tests every pixel of each triangle's bounding box.

    That is more arithmetic, but all shapes follow from `size`, so nothing else is read from an accelerator.
    """

    chunk_size = 2**21  # larger, since each chunk launches the same kernels again

    def __init__(self, vertices: Tensor, corners: Tensor, height: int, width: int) -> None:
        super().__init__(vertices, corners, height, width)
        a, b, c = (take(self._x, corner) for corner in corners)
        self._first_columns = _first_centre(a.minimum(b).minimum(c), width)
        self._widths = (_first_centre(a.maximum(b).maximum(c), width) - self._first_columns).clamp(min=0)
        self._areas = self._heights * self._widths

    def size(self) -> Tensor:
        return self._areas.sum()

    def fragments(self, size: int) -> Iterator[Fragments]:
        ends = self._areas.cumsum(0)
        starts = ends - self._areas
        for begin in range(0, size, self.chunk_size):
            positions = torch.arange(begin, min(begin + self.chunk_size, size), device=ends.device)
            triangles = torch.searchsorted(ends, positions, right=True)
            in_box, widths = positions - take(starts, triangles), take(self._widths, triangles)
            rows = take(self._first_rows, triangles) + in_box // widths
            columns = take(self._first_columns, triangles) + in_box % widths
            spans = self._spans(triangles, rows)
            inside = (columns >= spans.first) & (columns < spans.stop)
            values = spans.value + spans.slope * (columns - spans.x)
            yield Fragments(triangles, rows * self._width + columns, values.masked_fill(~inside, 0))


def _sorted_by_y(corners: Tensor, y: Tensor) -> list[Tensor]:
    """Each triangle's corners by increasing y. Three swaps are several times faster than a sort."""
    order = list(corners)
    for i, j in ((0, 1), (1, 2), (0, 1)):
        change = (order[j] - order[i]) * (take(y, order[i]) > take(y, order[j]))
        order[i], order[j] = order[i] + change, order[j] - change
    return order


def _first_centre(position: Tensor, length: int) -> Tensor:
    return position.nan_to_num().ceil().clamp(0, length).long()


def take(values: Tensor, indices: Tensor) -> Tensor:
    """`values[indices]`, by a kernel that is several times faster."""
    return values.index_select(0, indices)
