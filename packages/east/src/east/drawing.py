"""Pictures of quads and of maps, and rectified crops."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from east.config import CELL
from east.geometry import Floats, edges, length
from east.labels import END, INSIDE, SIDE

FOUND, TRUTH, IGNORED = (255, 0, 80), (0, 200, 60), (150, 150, 150)
_CORE, _HEAD, _TAIL = (255, 0, 0), (255, 220, 0), (0, 220, 0)
MAP_LEGEND = "red core, yellow head, green tail"


def draw_quads(picture: Image.Image, quads: Floats, colour: tuple[int, int, int] = FOUND) -> Image.Image:
    drawn = picture.copy()
    pen, width = ImageDraw.Draw(drawn), max(round(min(picture.size) / 400), 1)
    for quad in quads:
        pen.line([tuple(corner) for corner in quad[[0, 1, 2, 3, 0]].tolist()], colour, width)
    return drawn


def draw_maps(seen: Image.Image, scores: NDArray[np.float32], masked: NDArray[np.bool_] | None = None) -> Image.Image:
    """A network's input, tinted by the first three channels of a target or by their predicted probabilities."""
    inside, side, end = (scores[channel, ..., None] for channel in (INSIDE, SIDE, END))
    tint = (1 - side) * _CORE + side * ((1 - end) * _HEAD + end * _TAIL)
    cells = np.concatenate([tint, 150 * inside], axis=-1).astype(np.uint8)
    if masked is not None:
        cells[masked] = (0, 80, 255, 150)
    layer = Image.fromarray(cells.repeat(CELL, axis=0).repeat(CELL, axis=1))
    drawn = seen.copy()
    drawn.paste(layer, mask=layer)
    return drawn


def rectify(picture: Image.Image, quad: Floats) -> Image.Image:
    """What a quad holds, as an upright rectangle. The corners run clockwise from the text's top left."""
    top, right, bottom, left = length(edges(quad)).tolist()
    size = max(round(max(top, bottom)), 1), max(round(max(left, right)), 1)
    corners = quad[[0, 3, 2, 1]].ravel().tolist()  # Pillow takes them anticlockwise
    return picture.transform(size, Image.Transform.QUAD, corners, Image.Resampling.BICUBIC)
