"""From an image's map of kernels to its detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from scipy import ndimage

from accelvision_common.data.annotations.parsing import corners
from east.config import DecodeConfig, TextShape
from east.geometry.detections import Detections, is_sound
from east.geometry.quads import Floats, reading_order
from east.methods.kernel.ribbons import fit_ribbon
from east.methods.kernel.targets import CELL, margin

_MIN_CELLS = 2
_MIN_FILL = 0.3  # of the kernel of a square as high as the text. Less is a crumb of some other kernel


@dataclass(frozen=True)
class KernelMaps:
    scores: NDArray[np.float32]
    """(h, w), from 0 to 1."""
    heights: NDArray[np.float32]
    """(h, w): of the text in each cell, in pixels of the resized image."""
    size: tuple[int, int]
    """The image's width and height."""
    seen: tuple[int, int]
    """The same once resized."""
    shrink: float

    def detections(self, config: DecodeConfig) -> Detections:
        labels, _ = ndimage.label(self.scores >= config.pixel_threshold)
        found = []
        for label, window in enumerate(ndimage.find_objects(labels), 1):
            rows, columns = np.nonzero(labels[window] == label)
            rows, columns = rows + window[0].start, columns + window[1].start
            # The upper quartile: a mean would favour large kernels, of which less is soft edge.
            confidence = float(np.sort(self.scores[rows, columns])[3 * len(rows) // 4])
            if confidence >= config.min_confidence and (outline := self._outline(rows, columns, config.shape)):
                found.append((*outline, confidence))
        return _as_detections(sorted(found, key=lambda one: -one[2]))

    def detections_under(self, configs: Sequence[DecodeConfig]) -> list[Detections]:
        return [self.detections(config) for config in configs]

    def _outline(
        self, rows: NDArray[np.intp], columns: NDArray[np.intp], shape: TextShape
    ) -> tuple[Floats, Floats | None] | None:
        """A kernel's quad and, if it is curved, its ribbon, in the image's pixels."""
        height = float(self.heights[rows, columns].mean())
        growth = float(margin(height, self.shrink))
        if len(rows) < max(_MIN_CELLS, _MIN_FILL * ((height - 2 * growth) / CELL) ** 2):
            return None
        cells = (np.column_stack([columns, rows]) + 0.5) * CELL
        ribbon = self._on_image(fit_ribbon(cells, growth, shape))
        if len(ribbon) == 4:
            return ribbon, None
        polygon = shapely.Polygon(ribbon)
        if not polygon.is_valid:  # a bend tighter than the text is high
            return self._on_image(fit_ribbon(cells, growth, "rotated")), None
        return shapely.get_coordinates(shapely.oriented_envelope(polygon))[:4].clip(0, self.size), ribbon

    def _on_image(self, points: Floats) -> Floats:
        return np.asarray((points * np.divide(self.size, self.seen)).clip(0, self.size))


def _as_detections(found: Sequence[tuple[Floats, Floats | None, float]]) -> Detections:
    """From quads, the ribbons of those that bend, and confidences."""
    quads = reading_order(np.reshape([quad for quad, _, _ in found], (-1, 4, 2)))
    for index in np.flatnonzero(~is_sound(quads)):  # the image's edge has cut a corner off
        quads[index] = corners(*quads[index].min(axis=0), *quads[index].max(axis=0))
    kept = np.flatnonzero(is_sound(quads)).tolist()
    polygons = [quad if ribbon is None else ribbon for quad, (_, ribbon, _) in zip(quads, found, strict=True)]
    return Detections(quads[kept], np.array([found[index][2] for index in kept]), [polygons[index] for index in kept])
