"""The text found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from east.geometry.quads import Bools, Floats, Indices, is_convex, signed_area
from east.geometry.reading_order import lines_and_order


@dataclass(frozen=True)
class Detections:
    """The text in one image, the most confident first."""

    quads: Floats
    """(n, 4, 2): (x, y) in the image's pixels, clockwise from the top left of the text."""
    confidences: Floats
    """(n,), from 0 to 1."""
    polygons: Sequence[Floats]
    """Each (k, 2): k/2 points along the top of the text, and as many back along its bottom. For straight text,
    this is its quad."""

    @property
    def lines(self) -> Indices:
        """(n,): the line that each is part of, from 0 in reading order."""
        return self._reading[0]

    @property
    def order(self) -> Indices:
        """(n,): each one's place in reading order, from 0. `order.argsort()` lists them as they are read."""
        return self._reading[1]

    @cached_property
    def _reading(self) -> tuple[Indices, Indices]:
        return lines_and_order(self.polygons)

    def __len__(self) -> int:
        return len(self.quads)


def is_valid_quad(quads: Floats) -> Bools:
    """Whether each quad is convex and clockwise, also after rounding. The ICDAR server refuses any other."""
    return is_convex(quads) & is_convex(np.rint(quads)) & (signed_area(np.rint(quads)) > 0)
