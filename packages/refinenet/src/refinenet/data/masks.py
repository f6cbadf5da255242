"""Decoding a picture's labels, whatever their format, into one value for each pixel."""

import hashlib
import io
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from accelvision_common.data.annotations import Annotation, Frame, align
from accelvision_common.data.annotations.raster import has_area, rasterize
from accelvision_common.data.cache import remembered
from accelvision_common.data.images import BadSample, ImageFile
from accelvision_common.inference.tiling import strips
from refinenet.data.arrays import is_array, read_array, whole_numbers
from refinenet.data.histograms import LabelHistogram
from refinenet.data.labels import BACKGROUND, MAX_LABEL, VOID, Labels
from refinenet.data.pairs import Pair

_MAX_COLOURS = 4096


@dataclass(frozen=True)
class Mask:
    """A mask's values as stored. See `LabelHistogram` for what they mean."""

    values: NDArray[np.int32]
    """(H, W), upright."""
    histogram: LabelHistogram

    def classes(self, labels: Labels) -> NDArray[np.int32]:
        self.histogram.class_pixels(labels)  # refuses a file that has changed since it was checked
        table = self.histogram.class_table(labels)
        values, classes = np.array(list(table)), np.array(list(table.values()), np.int32)
        found = np.empty_like(self.values)
        for rows in strips(len(found), 4 * found.shape[1]):  # the search takes two int64s for each pixel
            found[rows] = classes[np.searchsorted(values, self.values[rows])]
        return found


@dataclass(frozen=True)
class MaskFacts:
    histogram: LabelHistogram
    digest: str
    shapes: Counter[str] = field(default_factory=Counter)
    """The number of each kind, with `flat` for those without area and `hidden` for those that fill no pixel."""


def read_mask(pair: Pair, picture: Frame) -> Mask:
    if not isinstance(pair.mask, ImageFile):
        return _fill(*align(pair.mask.read(), picture), picture)
    mask = _decode(pair.mask, picture)
    return replace(mask, histogram=replace(mask.histogram, classes=pair.classes))


def survey(pair: Pair, picture: Frame) -> MaskFacts:
    """Proof that the labels can be read, and fit their picture. The answer is kept between runs."""
    if not isinstance(pair.mask, ImageFile):
        return _survey_shapes(*align(pair.mask.read(), picture), picture)

    def count() -> Any:
        histogram = read_mask(pair, picture).histogram
        return list(histogram.pixels.items()), histogram.is_rgb, list(histogram.palette.items())

    (pixels, is_rgb, palette), digest = pair.mask.examine(f"histogram in {picture}", count)
    colours = {value: (red, green, blue) for value, (red, green, blue) in palette}
    return MaskFacts(LabelHistogram(pair.mask.location, dict(pixels), is_rgb, colours, classes=pair.classes), digest)


def encode_labels(pair: Pair, picture: Frame, labels: Labels) -> bytes:
    """A PNG of the labels as `labels` numbers them before its label map, with the ignored label for void."""
    names = labels.label_names or labels.names
    values = read_mask(pair, picture).classes(replace(labels, names=names, label_names=(), label_map=()))
    values[values == VOID] = labels.ignore if labels.ignore >= 0 else MAX_LABEL
    encoded = io.BytesIO()
    Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)).save(encoded, "PNG")
    return encoded.getvalue()


def _decode(file: ImageFile, picture: Frame) -> Mask:
    """A mask is taken to be upright, after its own EXIF tag, unless it then fits only the picture as stored."""
    encoded = file.read()  # told apart by content, since a table's cell has no suffix
    mask = read_array(encoded, file.location) if is_array(encoded) else file.open()
    if mask.format in ("JPEG", "MPO"):
        raise BadSample(f"{file.location}: JPEG compression alters labels. Save the masks as PNG, from their source")
    if getattr(mask, "is_animated", False):
        raise BadSample(f"{file.location}: has several pages or frames. Save one mask, with a label for each pixel")
    mask = ImageOps.exif_transpose(mask)
    if picture.upright_size != mask.size == picture.size:
        mask = _turned(mask, picture)
    if mask.size != picture.upright_size:
        sizes = [f"{width}x{height}" for width, height in (mask.size, picture.upright_size)]
        raise BadSample(f"{file.location}: the mask is {sizes[0]}, and its picture {sizes[1]}")

    if is_rgb := mask.mode in ("RGB", "RGBA"):
        values = np.zeros(mask.size[::-1], np.int32)
        for channel in "RGB":  # in place, since a mask may be huge
            values <<= 8
            values |= np.asarray(mask.getchannel(channel))
    else:  # of a palette, the indices
        values = whole_numbers(np.asarray(mask.getchannel(0) if mask.mode == "LA" else mask), file.location)
    pixels = _counted(values)
    if is_rgb and len(pixels) > _MAX_COLOURS:
        raise BadSample(f"{file.location}: has {len(pixels):,} colours, so it is a photo rather than a mask")
    flat = [*(mask.getpalette() or ()), *bytes(3 * 256)]
    palette = {at: (flat[3 * at], flat[3 * at + 1], flat[3 * at + 2]) for at in pixels} if mask.mode == "P" else {}
    return Mask(values, LabelHistogram(file.location, pixels, is_rgb, palette))


def _fill(annotation: Annotation, is_upright: bool, picture: Frame) -> Mask:
    """Each shape has its own value, from 1."""
    assert annotation.size is not None
    numbered = [(shape, value) for value, shape in enumerate(annotation.shapes, 1)]
    values = rasterize(numbered, annotation.size, 0, annotation.location)
    values = values if is_upright else np.asarray(_turned(Image.fromarray(values), picture))
    return Mask(values, LabelHistogram(annotation.location, _counted(values), names=_names(annotation)))


def _survey_shapes(annotation: Annotation, is_upright: bool, picture: Frame) -> MaskFacts:
    content = hashlib.sha256(repr((picture, is_upright)).encode())
    for shape in annotation.shapes:
        content.update(repr((shape.label, shape.kind, [len(part) for part in shape.parts])).encode())
        for array in (*shape.parts, *([np.packbits(shape.bitmap())] if shape.bitmap else ())):
            content.update(array.tobytes())

    def count() -> Any:
        return list(_fill(annotation, is_upright, picture).histogram.pixels.items())

    pixels = dict(remembered(f"filled shapes/{content.hexdigest()}", count))
    kinds = Counter[str](
        "flat" if not has_area(shape) else shape.kind if value in pixels else "hidden"
        for value, shape in enumerate(annotation.shapes, 1)
    )
    return MaskFacts(LabelHistogram(annotation.location, pixels, names=_names(annotation)), content.hexdigest(), kinds)


def _names(annotation: Annotation) -> tuple[str, ...]:
    return BACKGROUND, *(shape.label for shape in annotation.shapes)


def _turned(mask: Image.Image, picture: Frame) -> Image.Image:
    mask.getexif()[ExifTags.Base.Orientation] = picture.orientation
    return ImageOps.exif_transpose(mask)


def _counted(values: NDArray[np.int32]) -> dict[int, int]:
    found, counts = np.unique(values, return_counts=True)
    return dict(zip(found.tolist(), counts.tolist(), strict=True))
