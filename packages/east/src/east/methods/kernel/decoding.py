"""Decodes an image's map of kernels to detections."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.config import DecodeConfig, TextShape
from east.geometry.detections import Detections, is_valid_quad
from east.geometry.maps import Maps, connected_components
from east.geometry.quads import Floats, Indices, clockwise_from_top_left
from east.geometry.resize import Size
from east.methods.kernel.ribbons import fit_ribbon
from east.methods.kernel.targets import CELL, draw_kernels, margin

_MIN_CELLS = 2
_MIN_FILL = 0.3  # a region below this fraction of a square letter's kernel is a fragment


@dataclass(frozen=True)
class KernelMaps(Maps):
    scores: NDArray[np.float32]
    """(h, w), from 0 to 1."""
    heights: NDArray[np.float32]
    """(h, w): the height of the text in each cell, in pixels of the resized image."""
    size: Size
    resized: Size
    shrink: float

    def detections_for_each(self, configs: Sequence[DecodeConfig]) -> list[Detections]:
        return [self._decode(config) for config in configs]

    def draw(self, resized: Image.Image) -> Image.Image:
        return draw_kernels(resized, self.scores[None])

    def _decode(self, config: DecodeConfig) -> Detections:
        mask = self.scores >= config.pixel_threshold
        kernel_of, count = connected_components(mask, diagonal=False)
        cells = np.flatnonzero(mask)[kernel_of.argsort(kind="stable")]
        found = []
        for kernel in np.split(cells, np.bincount(kernel_of).cumsum())[:count]:
            rows, columns = np.divmod(kernel, mask.shape[1])
            # The upper quartile, since a mean would favour large kernels, whose blurred edges are a smaller part.
            confidence = float(np.sort(self.scores[rows, columns])[3 * len(rows) // 4])
            if confidence >= config.min_confidence and (outline := self._outline(rows, columns, config.shape)):
                found.append((*outline, confidence))
        return _as_detections(sorted(found, key=lambda one: -one[2]))

    def _outline(self, rows: Indices, columns: Indices, shape: TextShape) -> tuple[Floats, Floats | None] | None:
        """A kernel's quad and, if it is curved, its ribbon, in the image's pixels."""
        height = float(self.heights[rows, columns].mean())
        growth = float(margin(height, self.shrink))
        if len(rows) < max(_MIN_CELLS, _MIN_FILL * ((height - 2 * growth) / CELL) ** 2):
            return None
        cells = (np.column_stack([columns, rows]) + 0.5) * CELL
        ribbon = self._on_image(fit_ribbon(cells, growth, shape))
        if len(ribbon) == 4:
            return ribbon, None
        import shapely  # only curved text needs it

        polygon = shapely.Polygon(ribbon)
        if not polygon.is_valid:  # a bend tighter than the text is high
            return self._on_image(fit_ribbon(cells, growth, "rotated")), None
        return shapely.get_coordinates(shapely.oriented_envelope(polygon))[:4].clip(0, self.size), ribbon

    def _on_image(self, points: Floats) -> Floats:
        return np.asarray((points * np.divide(self.size, self.resized)).clip(0, self.size))


def _as_detections(found: Sequence[tuple[Floats, Floats | None, float]]) -> Detections:
    """Each entry of `found` is a quad, its ribbon if the text is curved, and its confidence."""
    quads = clockwise_from_top_left(np.reshape([quad for quad, _, _ in found], (-1, 4, 2)))
    for index in np.flatnonzero(~is_valid_quad(quads)):  # the image's edge has cut a corner off
        (left, top), (right, bottom) = quads[index].min(axis=0), quads[index].max(axis=0)
        quads[index] = (left, top), (right, top), (right, bottom), (left, bottom)
    kept = np.flatnonzero(is_valid_quad(quads)).tolist()
    polygons = [quad if ribbon is None else ribbon for quad, (_, ribbon, _) in zip(quads, found, strict=True)]
    return Detections(quads[kept], np.array([found[index][2] for index in kept]), [polygons[index] for index in kept])
