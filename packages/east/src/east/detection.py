"""The network's output for one picture, and the quads that are read from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from east.config import DecodeConfig
from east.decoding.quads import decode_each
from east.geometry import Floats, is_convex, reading_order, signed_area


@dataclass(frozen=True)
class Detections:
    """The text in one picture, the most confident first."""

    quads: Floats
    """(n, 4, 2): (x, y) in the picture's pixels, clockwise from the top left of the text."""
    confidences: Floats
    """(n,), from 0 to 1."""

    def __len__(self) -> int:
        return len(self.quads)


@dataclass(frozen=True)
class Maps:
    """The network's raw output for one picture."""

    output: NDArray[np.float32]
    """(7, h, w)."""
    size: tuple[int, int]
    """The picture's width and height."""
    seen: tuple[int, int]
    """The same once resized."""
    shrink: float

    def detections(self, config: DecodeConfig) -> Detections:
        return self.detections_under([config])[0]

    def detections_under(self, configs: Sequence[DecodeConfig]) -> list[Detections]:
        """The detections under each of several decodings, at a fraction of the cost of taking them one by one."""
        quads, confidences, decoding = decode_each(self.output, configs, self.shrink)
        quads = reading_order((quads * np.divide(self.size, self.seen)).clip(0, self.size))
        # The ICDAR server refuses a whole submission over one quad whose integer corners are not clockwise.
        sound = np.flatnonzero(is_convex(quads) & is_convex(np.rint(quads)) & (signed_area(np.rint(quads)) > 0))
        order = sound[np.argsort(-confidences[sound], kind="stable")]
        groups = (order[decoding[order] == index] for index in range(len(configs)))
        return [Detections(quads[group], confidences[group]) for group in groups]
