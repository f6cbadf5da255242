"""Whole crops: signs and lettering in a real image, and printed pages with tables and clutter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from east.config import TextShape
from east.data.rendering.canvas import Canvas, Placement
from east.data.rendering.lettering import Lettering, Mask
from east.geometry.quads import Floats

Rendered = tuple[NDArray[np.uint8], list[Floats]]
"""Pixels (H, W, 3), and the outlines of the text that was added."""

_SOLID = np.ones((1, 1), np.float32)
_BLOCKS = 4  # blocks of text to try in each scene
_CURVED, _ON_A_SIGN, _IDEOGRAPHIC = 0.4, 0.5, 0.3  # probabilities
_MAX_BEND = 2.6  # radians


@dataclass(frozen=True)
class Style:
    """The properties of the data's text that rendered text imitates."""

    height: float
    """The typical text height, in pixels."""
    words: int
    """The maximum number of words in one text."""
    shape: TextShape
    rotation: float
    """The maximum rotation, in degrees."""


def add_to_scene(
    pixels: NDArray[np.uint8], taken: Sequence[Floats], style: Style, rng: np.random.Generator
) -> Rendered:
    """Add a few blocks of text where the image has none."""
    canvas = Canvas(pixels, taken, rng)
    for _ in range(_BLOCKS):
        _block(canvas, style)
    return _finished(canvas, blur=0.0)


def _block(canvas: Canvas, style: Style) -> None:
    rng = canvas.rng
    lettering = Lettering(rng, _IDEOGRAPHIC if style.words > 1 else 0)
    height, centre = style.height * 2 ** rng.uniform(-1, 0.6), rng.uniform(0, canvas.size)
    angle = math.radians(style.rotation * rng.uniform(-1, 1) * rng.random())
    masks = [lettering.text(style.words) for _ in range(rng.integers(1, 4))]
    down = height * rng.uniform(1.35, 1.9) * np.array([-math.sin(angle), math.cos(angle)])
    stretch = 2 ** rng.uniform(-0.5, 0.2)
    lines = [
        Placement(tuple(centre + down * (row - (len(masks) - 1) / 2)), _width(mask, height, stretch), height, angle)
        for row, mask in enumerate(masks)
    ]
    if style.shape == "polygon" and rng.random() < _CURVED:
        # Tighter than this, the inner side of the text would fold over.
        lines = [replace(lines[0], bend=rng.uniform(-1, 1) * min(_MAX_BEND, lines[0].width / (1.5 * height)))]
    width = max(line.width for line in lines) + height * rng.uniform(0.6, 3)
    sign = Placement(tuple(centre), width, math.hypot(*down) * (len(lines) + rng.uniform(0.2, 2)), angle)
    if rng.random() < _ON_A_SIGN and not lines[0].bend and canvas.is_free(sign, 0):
        canvas.stamp(_SOLID * rng.uniform(0.75, 1), sign, rng.uniform(0, 255) + rng.uniform(-50, 50, 3))
    ink = canvas.ink_for(lines[0])
    for mask, line in zip(masks, lines, strict=False):
        if canvas.is_free(line):
            canvas.write(mask, line, ink)


def printed_page(size: tuple[int, int], style: Style, rng: np.random.Generator) -> Rendered:
    """Rows of running text and of tables, down to small print, among rules and bar codes."""
    paper = rng.uniform(190, 255) + rng.uniform(-12, 0, 3)
    canvas = Canvas(np.full((size[1], size[0], 3), paper, np.uint8), [], rng)
    lettering, ink = Lettering(rng), rng.uniform(0, 130) + rng.uniform(0, 25, 3)
    height, stretch = style.height * 2 ** rng.uniform(-1.1, 0.2), 2 ** rng.uniform(-0.5, 0.1)
    columns = np.cumsum(rng.uniform(5, 11, 12)) * height - rng.uniform(4, 10) * height
    for y in np.arange(rng.uniform(0, height), size[1] + height, height * rng.uniform(1.3, 2)):
        kind = rng.random()
        if kind < 0.45:
            _table_row(canvas, lettering, columns[columns < size[0] + 6 * height], y, height, stretch, ink)
        elif kind < 0.8:
            _running_row(canvas, lettering, style.words, y, height, stretch, ink)
        elif kind < 0.95:
            _clutter_row(canvas, y, height, ink)
    if rng.random() < 0.3:
        for x in columns + 0.5 * height:
            canvas.stamp(_SOLID, Placement((x, size[1] / 2), 1, size[1]), ink)
    return _finished(canvas, blur=rng.uniform(0, 0.7))


def _table_row(
    canvas: Canvas, lettering: Lettering, columns: Floats, y: float, height: float, stretch: float, ink: Floats
) -> None:
    """Draw a row of right-aligned cells."""
    for right in columns:
        mask = lettering.number() if canvas.rng.random() < 0.7 else lettering.text(1)
        width = _width(mask, height, stretch)
        cell = Placement((right - width / 2, y), width, height)
        if canvas.rng.random() < 0.85 and canvas.is_free(replace(cell, width=width + 3 * height), 0):
            canvas.write(mask, cell, ink)


def _running_row(
    canvas: Canvas, lettering: Lettering, words: int, y: float, height: float, stretch: float, ink: Floats
) -> None:
    """Draw a row of running text. If whole lines are labelled, only a wide gap separates two texts."""
    rng = canvas.rng
    x, gap = rng.uniform(-2, 3) * height, height * (rng.uniform(0.4, 0.7) if words == 1 else rng.uniform(2, 6))
    while x < canvas.size[0]:
        width = _width(mask := lettering.text(words), height, stretch)
        canvas.write(mask, Placement((x + width / 2, y), width, height), ink)
        x += width + gap


def _clutter_row(canvas: Canvas, y: float, height: float, ink: Floats) -> None:
    """A rule, solid or dashed, or a bar code."""
    rng, width = canvas.rng, canvas.size[0]
    patterns = (
        (_SOLID, 1.5),
        (np.arange(rng.integers(40, 120))[None] % 3 > 0, 1.5),
        (rng.random((1, rng.integers(50, 110))) > 0.5, height),
    )
    pattern, thickness = patterns[rng.integers(len(patterns))]
    canvas.stamp(pattern.astype(np.float32), Placement((rng.uniform(0.2, 0.8) * width, y), width, thickness), ink)


def _width(mask: Mask, height: float, stretch: float) -> float:
    return float(stretch * height * mask.shape[1] / mask.shape[0])


def _finished(canvas: Canvas, blur: float) -> Rendered:
    pixels = ndimage.gaussian_filter(canvas.pixels, (blur, blur, 0)) if blur else canvas.pixels
    grain = canvas.rng.standard_normal((*pixels.shape[:2], 1), np.float32) * canvas.rng.uniform(0, 5)
    return (pixels + grain).clip(0, 255).astype(np.uint8), canvas.outlines
