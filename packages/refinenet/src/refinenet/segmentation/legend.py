"""Draws a legend of class names onto an overlay."""

import functools
import importlib.util
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_MIN_FONT, _FONT_SHARE = 10, 1 / 40  # pixels, and a fraction of the square root of the image's area
_MAX_HEIGHT = 0.2  # as a fraction of the image's height
_MAX_NAME = 24  # characters


@dataclass(frozen=True)
class _Entry:
    text: str
    colour: tuple[int, ...] | None
    width: float


def draw_legend(image: Image.Image, classes: Sequence[int], names: Sequence[str], colours: NDArray[np.uint8]) -> None:
    """Draw at the bottom left, sorted by index. If not all fit, the last of `classes` become "+N more"."""
    size = max(round(_FONT_SHARE * (image.width * image.height) ** 0.5), _MIN_FONT)
    font, line, margin = ImageFont.truetype(io.BytesIO(_font_file()), size), round(1.4 * size), size // 3
    room, max_rows = image.width - margin, int((_MAX_HEIGHT * image.height - margin) // line)

    def entry(text: str, colour: tuple[int, ...] | None = None) -> _Entry:
        return _Entry(text, colour, font.getlength(text) + (line if colour else 0) + 2 * margin)

    max_entries = max(max_rows, 0) * (room // line)  # even with the shortest names
    entries = {at: entry(_caption(at, names[at]), tuple(colours[at].tolist())) for at in classes[:max_entries]}
    for shown in range(len(entries), 0, -1):
        rest = [entry(f"+{len(classes) - shown} more")] if shown < len(classes) else []
        rows = _wrapped([*(entries[at] for at in sorted(classes[:shown])), *rest], room)
        width = max(sum(one.width for one in row) for row in rows)
        if len(rows) <= max_rows and width <= room:
            break
    else:  # the image is too small for a legend
        return

    pen, top = ImageDraw.Draw(image, "RGBA"), image.height - len(rows) * line - margin // 2
    pen.rectangle((0, top - margin // 2, width + margin, image.height), fill=(0, 0, 0, 170))
    for number, row in enumerate(rows):
        left, middle = float(margin), top + (number + 0.5) * line
        for one in row:
            if one.colour:
                pen.rectangle((left, middle - size / 2, left + size, middle + size / 2), one.colour, outline="white")
            pen.text((left + (line if one.colour else 0), middle), one.text, "white", font, anchor="lm")
            left += one.width


def _caption(index: int, name: str) -> str:
    """The index identifies a class even if the font lacks the script of its name."""
    name = " ".join(name.split())
    return f"{index} {name if len(name) <= _MAX_NAME else name[: _MAX_NAME - 1] + '…'}"


def _wrapped(entries: Sequence[_Entry], room: float) -> list[list[_Entry]]:
    rows: list[list[_Entry]] = []
    for entry in entries:
        if not rows or sum(one.width for one in rows[-1]) + entry.width > room:
            rows.append([])
        rows[-1].append(entry)
    return rows


@functools.cache
def _font_file() -> bytes:
    """Matplotlib's DejaVu Sans, found without its slow import. Pillow's own font has no Greek or Cyrillic."""
    package = importlib.util.find_spec("matplotlib")
    assert package is not None
    return (Path(str(package.origin)).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf").read_bytes()
