"""Images of outlines and of maps, and straightened crops."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from east.config import CELL
from east.geometry.polygons import sides
from east.geometry.quads import Flags, Floats, length
from east.methods.ends.targets import END, INSIDE, SIDE
from east.methods.kernel.targets import CELL as KERNEL_CELL

FOUND, TRUTH, IGNORED = (255, 0, 80), (0, 200, 60), (150, 150, 150)
_CORE, _HEAD, _TAIL = (255, 0, 0), (255, 220, 0), (0, 220, 0)
MAP_LEGEND = "red core, yellow head, green tail"
KERNEL_LEGEND = "red kernel"
_OPACITY = 150
_MASKED = (0, 80, 255, _OPACITY)


def draw_outlines(
    image: Image.Image, outlines: Sequence[Floats] | Floats, colour: tuple[int, int, int] = FOUND, thinnest: int = 1
) -> Image.Image:
    drawn = image.copy()
    pen, width = ImageDraw.Draw(drawn), max(round(min(image.size) / 400), thinnest)
    for outline in outlines:
        pen.line([tuple(point) for point in (*outline.tolist(), outline[0].tolist())], colour, width)
    return drawn


def draw_truths(image: Image.Image, polygons: Floats, ignored: Flags, thinnest: int = 1) -> Image.Image:
    image = draw_outlines(image, polygons[ignored], IGNORED, thinnest)
    return draw_outlines(image, polygons[~ignored], TRUTH, thinnest)


def draw_maps(seen: Image.Image, scores: NDArray[np.float32], masked: NDArray[np.bool_] | None = None) -> Image.Image:
    """A network's input, tinted by the first three channels of a target or by their predicted probabilities."""
    inside, side, end = (scores[channel, ..., None] for channel in (INSIDE, SIDE, END))
    tint = (1 - side) * _CORE + side * ((1 - end) * _HEAD + end * _TAIL)
    return _tinted(seen, np.concatenate([tint, _OPACITY * inside], axis=-1).astype(np.uint8), masked, CELL)


def draw_kernels(
    seen: Image.Image, scores: NDArray[np.float32], masked: NDArray[np.bool_] | None = None
) -> Image.Image:
    """A network's input, tinted by its true or predicted kernels (h, w)."""
    cells = np.dstack([np.broadcast_to(_CORE, (*scores.shape, 3)), _OPACITY * scores])
    return _tinted(seen, cells.astype(np.uint8), masked, KERNEL_CELL)


def _tinted(seen: Image.Image, cells: NDArray[np.uint8], masked: NDArray[np.bool_] | None, side: int) -> Image.Image:
    if masked is not None:
        cells[masked] = _MASKED
    layer = Image.fromarray(cells.repeat(side, axis=0).repeat(side, axis=1))
    drawn = seen.copy()
    drawn.paste(layer, mask=layer)
    return drawn


def rectify(image: Image.Image, ribbon: Floats) -> Image.Image:
    """What a quad or a longer ribbon holds, as an upright rectangle. Each stretch of it is straightened in turn."""
    top, bottom = sides(ribbon)
    # A quad's nearer, longer side keeps its detail. On a curve, letters are as wide as along its middle.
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
