"""Draws outlines and score maps, and cuts out straightened crops."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from east.geometry.polygons import sides
from east.geometry.quads import Bools, Floats, length

FOUND, TRUTH, IGNORED = (255, 0, 80), (0, 200, 60), (150, 150, 150)
OPACITY = 150
_MASKED = (0, 80, 255, OPACITY)


def draw_outlines(
    image: Image.Image, outlines: Sequence[Floats] | Floats, colour: tuple[int, int, int] = FOUND, min_width: int = 1
) -> Image.Image:
    drawn = image.copy()
    pen, width = ImageDraw.Draw(drawn), max(round(min(image.size) / 400), min_width)
    for outline in outlines:
        pen.line([tuple(point) for point in (*outline.tolist(), outline[0].tolist())], colour, width)
    return drawn


def draw_truths(image: Image.Image, polygons: Floats, ignored: Bools, min_width: int = 1) -> Image.Image:
    image = draw_outlines(image, polygons[ignored], IGNORED, min_width)
    return draw_outlines(image, polygons[~ignored], TRUTH, min_width)


def tint(image: Image.Image, cells: NDArray[np.uint8], masked: NDArray[np.bool_] | None, side: int) -> Image.Image:
    """The image under a layer of RGBA `cells` (h, w, 4), each `side` pixels wide. Masked cells are blue."""
    if masked is not None:
        cells[masked] = _MASKED
    layer = Image.fromarray(cells.repeat(side, axis=0).repeat(side, axis=1))
    drawn = image.copy()
    drawn.paste(layer, mask=layer)
    return drawn


def rectify(image: Image.Image, ribbon: Floats) -> Image.Image:
    """The content of a quad or a longer ribbon as an upright rectangle, straightened segment by segment."""
    top, bottom = sides(ribbon)
    # A quad takes the width of its longer side, so no detail is lost. A curve takes that of its centre line.
    lengths = length(np.diff([top, bottom], axis=1))
    widths = lengths.max(axis=0) if len(ribbon) == 4 else lengths.mean(axis=0)
    stops = np.rint(np.concatenate([[0], widths.cumsum()])).astype(int)
    stops[-1] = max(stops[-1], 1)
    height = max(round(length(bottom - top).max()), 1)
    corners = np.hstack([top[:-1], bottom[:-1], bottom[1:], top[1:]])  # Pillow takes them anticlockwise
    mesh = [
        ((left, 0, right, height), quad)
        for left, right, quad in zip(stops[:-1].tolist(), stops[1:].tolist(), corners.tolist(), strict=True)
        if right > left
    ]
    return image.transform((int(stops[-1]), height), Image.Transform.MESH, mesh, Image.Resampling.BICUBIC)
