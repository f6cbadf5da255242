"""The network's output for one image, and the quads that are read from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from east.config import DecodeConfig
from east.geometry.quads import Flags, Floats, Indices, is_convex, reading_order, signed_area, upright
from east.geometry.reading_order import lines_and_order
from east.methods.ends.decoding.quads import decode_each


@dataclass(frozen=True)
class Detections:
    """The text in one image, the most confident first."""

    quads: Floats
    """(n, 4, 2): (x, y) in the image's pixels, clockwise from the top left of the text."""
    confidences: Floats
    """(n,), from 0 to 1."""
    polygons: Sequence[Floats] = ()
    """Each (k, 2): k/2 points along the top of the text, and as many back along its bottom. Unless the text bends,
    that is its quad."""

    def __post_init__(self) -> None:
        if not len(self.polygons):
            object.__setattr__(self, "polygons", list(self.quads))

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


def is_sound(quads: Floats) -> Flags:
    """The ICDAR server refuses a whole submission over one quad whose integer corners are not clockwise."""
    return is_convex(quads) & is_convex(np.rint(quads)) & (signed_area(np.rint(quads)) > 0)


@dataclass(frozen=True)
class Maps:
    """The raw output of the AdvancedEAST head for one image."""

    output: NDArray[np.float32]
    """(7, h, w)."""
    size: tuple[int, int]
    """The image's width and height."""
    seen: tuple[int, int]
    """The same once resized."""
    shrink: float

    def detections(self, config: DecodeConfig) -> Detections:
        return self.detections_under([config])[0]

    def detections_under(self, configs: Sequence[DecodeConfig]) -> list[Detections]:
        """The detections under each of several decodings, at a fraction of the cost of taking them one by one."""
        quads, confidences, decoding = decode_each(self.output, configs, self.shrink)
        quads = reading_order((quads * np.divide(self.size, self.seen)).clip(0, self.size))
        levelled = np.array([config.shape == "upright" for config in configs])[decoding]
        quads[levelled] = upright(quads[levelled])
        sound = np.flatnonzero(is_sound(quads))
        order = sound[np.argsort(-confidences[sound], kind="stable")]
        groups = (order[decoding[order] == index] for index in range(len(configs)))
        return [Detections(quads[group], confidences[group]) for group in groups]
