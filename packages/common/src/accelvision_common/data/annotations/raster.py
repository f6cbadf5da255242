"""Draws shapes into a label map. As in COCO, a pixel belongs to a shape if its centre does."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from pycocotools import mask as rle

from accelvision_common.data.annotations.records import Bitmap, Floats, Shape, Size
from accelvision_common.media.images import BadSample

_LONGEST_OUTLINE = 2e6  # pixels; pycocotools takes 80 bytes for each


def rasterize(shapes: Iterable[tuple[Shape, int]], size: Size, background: int, location: str) -> NDArray[np.int32]:
    """A label map (H, W) with each shape's value. A later shape of equal depth covers an earlier one."""
    canvas = np.full(size[::-1], background, np.int32)
    for shape, value in sorted(shapes, key=lambda pair: -pair[0].depth):
        for patch, (left, top) in _patches(shape, size, location):
            window = canvas[max(top, 0) :, max(left, 0) :]
            patch = patch[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
            window[: patch.shape[0], : patch.shape[1]][patch] = value
    return canvas


def has_area(shape: Shape) -> bool:
    if shape.kind in ("line", "points"):
        return shape.thickness > 0
    return any(len(part) >= 3 for part in shape.parts)


def _patches(shape: Shape, size: Size, location: str) -> Iterator[tuple[Bitmap, list[int]]]:
    """A mask of each part within its own bounds, and its top left corner. This keeps small shapes cheap."""
    if shape.bitmap is not None:
        yield shape.bitmap(), shape.parts[0][0].astype(int).tolist()
        return
    for part in shape.parts if has_area(shape) else ():
        if np.abs(part - np.roll(part, 1, axis=0)).sum() > _LONGEST_OUTLINE:
            raise BadSample(f"{location}: an outline is longer than the limit of {_LONGEST_OUTLINE:,.0f} pixels")
        start = np.floor(part.min(axis=0) - shape.thickness).clip(0, size).astype(int)
        width, height = np.ceil(part.max(axis=0) + shape.thickness).clip(0, size).astype(int) - start
        if width and height and shape.thickness:
            yield _stroke(part - start, shape, (width, height)), start.tolist()
        elif width and height and len(part) >= 3:
            (runs,) = rle.frPyObjects([(part - start).ravel().tolist()], height, width)
            yield np.asarray(rle.decode(runs), bool), start.tolist()


def _stroke(part: Floats, shape: Shape, size: Size) -> Bitmap:
    patch = Image.new("1", size)
    pen = ImageDraw.Draw(patch)
    if shape.kind == "line":
        pen.line(part.ravel().tolist(), 1, round(shape.thickness), joint="curve")
    else:
        for centre in part.tolist():
            pen.circle(centre, shape.thickness / 2, 1)
    return np.asarray(patch)
