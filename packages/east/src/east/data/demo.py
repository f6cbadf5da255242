"""Generated demo data: made-up words at many angles, among shapes that are not text."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from east.geometry.quads import Floats, rotation

_SIDE = 160
_COUNTS = {"train": 120, "val": 24, "test": 24}
_SYLLABLES = ("ba", "del", "fi", "go", "han", "ki", "lo", "mud", "pe", "qua", "ry", "sto", "th", "ul", "wy", "20", "7")
_WORDS_TRIED = 10  # for each page; those that do not fit are dropped

_font = cache(ImageFont.load_default)


def write_demo_data(folder: Path) -> None:
    for number, (split, count) in enumerate(_COUNTS.items()):
        (folder / split).mkdir(parents=True)
        for index in range(count):
            image, words = render_page(np.random.default_rng([number, index]))
            image.save(folder / split / f"img_{index}.png", compress_level=1)
            lines = [",".join(f"{value:.1f}" for value in quad.ravel()) + f",{word}\n" for quad, word in words]
            (folder / split / f"gt_img_{index}.txt").write_text("".join(lines), encoding="utf-8")


def render_page(
    rng: np.random.Generator, side: int = _SIDE, degrees: tuple[float, float] = (-35, 35)
) -> tuple[Image.Image, list[tuple[Floats, str]]]:
    """An image, and each word on it with its quad. Words are rotated anticlockwise within `degrees`."""
    light, dark = (150, 256), (0, 90)
    paper, ink = (light, dark) if rng.random() < 0.7 else (dark, light)

    def colour(levels: tuple[int, int]) -> tuple[int, ...]:
        return tuple(rng.integers(*levels, 3).tolist())

    image = Image.new("RGB", (side, side), colour(paper))
    pen = ImageDraw.Draw(image)
    for shape in (pen.ellipse, pen.rectangle, pen.ellipse):
        shape(np.sort(rng.integers(-20, side + 20, (2, 2)), axis=0).ravel().tolist(), fill=colour(paper))
    pen.line(rng.integers(0, side, 4).tolist(), fill=colour((60, 200)), width=2)

    words: list[tuple[Floats, str]] = []
    slant = rng.uniform(*degrees)
    for _ in range(_WORDS_TRIED):
        word = "".join(rng.choice(_SYLLABLES, rng.integers(2, 5))).capitalize()
        mask, corners = _word_mask(word, int(rng.integers(16, 27)), slant + rng.uniform(-4, 4))
        corner = rng.integers(0, np.maximum(side - np.array(mask.size), 1))
        quad = corners + corner
        is_clear = all(shapely.Polygon(quad).distance(shapely.Polygon(other)) > 5 for other, _ in words)
        if is_clear and quad.max() < side:
            image.paste(colour(ink), tuple(corner.tolist()), mask)
            words.append((quad, word))
    return image, words


def _word_mask(word: str, font_size: int, degrees: float) -> tuple[Image.Image, Floats]:
    """A mask of the rotated word, and its corners in that mask."""
    font = _font(font_size)
    left, top, right, bottom = (int(edge) for edge in font.getbbox(word))
    level = Image.new("L", (right - left + 2, bottom - top + 2))
    ImageDraw.Draw(level).text((1 - left, 1 - top), word, fill=255, font=font)
    rotated = level.rotate(degrees, Image.Resampling.BICUBIC, expand=True)
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * np.array(level.size) / 2
    return rotated, corners @ rotation(-math.radians(degrees)) + np.array(rotated.size) / 2
