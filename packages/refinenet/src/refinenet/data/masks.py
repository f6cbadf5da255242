"""Decoding a picture's mask, whatever its format, into classes."""

import io
import struct
import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from accelvision_common.data import limits
from accelvision_common.data.images import BadSample, ImageFile, PictureFacts
from refinenet.data.labels import VOID, Labels, Rgb

_MOST_STRAY = 0.02  # the share of a mask that may have unknown colours, as blended edges do
_MOST_COLOURS = 4096
_MATLAB_COMPRESSED = 15  # the type of a data element


@dataclass(frozen=True)
class Mask:
    """A mask's values as stored."""

    location: str
    values: NDArray[np.int32]
    """(H, W): labels, or colours as 0xRRGGBB."""
    is_rgb: bool

    def histogram(self) -> "LabelHistogram":
        values, counts = np.unique(self.values, return_counts=True)
        if self.is_rgb and len(values) > _MOST_COLOURS:
            raise BadSample(f"{self.location}: has {len(values):,} colours, so it is a photo rather than a mask")
        return LabelHistogram(self.location, dict(zip(values.tolist(), counts.tolist(), strict=True)), self.is_rgb)

    def classes(self, labels: Labels) -> NDArray[np.int32]:
        histogram = self.histogram()
        histogram.class_pixels(labels)  # refuses a file that has changed since it was checked
        classes = np.array([histogram.class_of(value, labels) for value in histogram.pixels], np.int32)
        return classes[np.searchsorted(list(histogram.pixels), self.values)]


@dataclass(frozen=True)
class LabelHistogram:
    """How many pixels of a mask have each value. The classes are settled from these, without the pixels."""

    location: str
    pixels: dict[int, int]
    is_rgb: bool

    @property
    def is_coloured(self) -> bool:
        return self.is_rgb and any(len(set(_unpacked(value))) > 1 for value in self.pixels)

    def class_of(self, value: int, labels: Labels) -> int:
        label = labels.label_of(_unpacked(value)) if self.is_rgb else value
        if label is None:
            return VOID
        if label < 0 and label != labels.ignore:
            raise BadSample(f"{self.location}: has the label {label}. If it marks void, pass --ignore-label {label}")
        return labels.class_of(label)

    def stray(self, labels: Labels) -> Counter[Rgb]:
        """The pixels whose colour is no label's. They count as void."""
        colours = {_unpacked(value): count for value, count in self.pixels.items() if self.is_rgb}
        return Counter({colour: count for colour, count in colours.items() if labels.label_of(colour) is None})

    def class_pixels(self, labels: Labels) -> Counter[int]:
        """The pixels of each class and of `VOID`. The range is checked once `labels` has its classes."""
        stray = self.stray(labels)
        if (share := stray.total() / sum(self.pixels.values())) > _MOST_STRAY:
            raise BadSample(
                f"{self.location}: {share:.0%} of it has colours of no class, above all {stray.most_common(1)[0][0]}. "
                "Give each class's R G B after its name in classes.txt"
            )
        pixels: Counter[int] = Counter()
        for value, count in self.pixels.items():
            pixels[self.class_of(value, labels)] += count
        if labels.count and (outside := sorted(label for label in pixels if label >= labels.count)):
            listed = ", ".join(map(str, outside[:5])) + (" and more" if len(outside) > 5 else "")
            raise BadSample(
                f"{self.location}: has the label {listed}, outside the classes 0 to {labels.count - 1} and not the "
                f"ignored {labels.ignore}. See --num-classes, --ignore-label and --label-map"
            )
        return pixels


def _unpacked(value: int) -> Rgb:
    return value >> 16, value >> 8 & 255, value & 255


class Frame(NamedTuple):
    """How a picture is stored: its width and height, and the EXIF orientation that turns it upright."""

    size: tuple[int, int]
    orientation: int

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation in (5, 6, 7, 8) else self.size

    @classmethod
    def of(cls, picture: Image.Image) -> Self:
        orientation = picture.getexif().get(ExifTags.Base.Orientation)
        return cls(picture.size, orientation if isinstance(orientation, int) else 1)


def survey(picture: ImageFile, mask: ImageFile) -> tuple[PictureFacts, LabelHistogram, str]:
    """Proof that both decode and fit each other: the picture's facts, and the mask's histogram and digest."""
    facts = picture.facts()
    frame = Frame(facts.stored_size, facts.orientation)

    def count() -> tuple[list[tuple[int, int]], bool]:
        histogram = read_mask(mask, frame).histogram()
        return list(histogram.pixels.items()), histogram.is_rgb

    (pixels, is_rgb), mask_digest = mask.examine(f"census in {frame}", count)
    return facts, LabelHistogram(mask.location, dict(pixels), is_rgb), mask_digest


def read_mask(file: ImageFile, picture: Frame) -> Mask:
    """A mask, lined up with its picture once that is upright.

    A mask is taken to be upright, after its own EXIF tag. Only if it then has the size of the picture as stored,
    and not upright, is it turned as the picture is.
    """
    mask = _from_matlab(file) if file.read().startswith(b"MATLAB") else file.open()  # a table's cell has no suffix
    if mask.format in ("JPEG", "MPO"):
        raise BadSample(f"{file.location}: JPEG compression alters labels. Save the masks as PNG, from their source")
    mask = ImageOps.exif_transpose(mask)
    upright_size = picture.upright_size
    if upright_size != mask.size == picture.size:
        mask.getexif()[ExifTags.Base.Orientation] = picture.orientation
        mask = ImageOps.exif_transpose(mask)
    if mask.size != upright_size:
        sizes = [f"{width}x{height}" for width, height in (mask.size, upright_size)]
        raise BadSample(f"{file.location}: the mask is {sizes[0]}, and its picture {sizes[1]}")

    if is_rgb := mask.mode in ("RGB", "RGBA"):
        channels = np.asarray(mask).astype(np.int32)
        return Mask(file.location, channels[..., 0] << 16 | channels[..., 1] << 8 | channels[..., 2], is_rgb)
    # A palette's indices are the labels, so nothing is converted.
    return Mask(
        file.location, _whole_numbers(np.asarray(mask.getchannel(0) if mask.mode == "LA" else mask), file), False
    )


def _whole_numbers(values: NDArray[Any], file: ImageFile) -> NDArray[np.int32]:
    if values.ndim != 2 or values.dtype.kind not in "biuf" or (values.dtype.kind == "f" and (values % 1 != 0).any()):
        raise BadSample(f"{file.location}: a mask holds one whole number, or one RGB colour, for each pixel")
    return (values != 0 if values.dtype.kind == "b" else values).astype(np.int32)


def _from_matlab(file: ImageFile) -> Image.Image:
    from scipy.io import loadmat  # slow to import, and only SBD needs it

    encoded = file.read()
    try:
        if _unpacks_beyond(encoded, limits.PICTURE_BYTES):
            raise ValueError(f"it unpacks to more than the limit of {limits.size_text(limits.PICTURE_BYTES)}")
        stream: Any = io.BytesIO(encoded)
        values = loadmat(stream, variable_names=["GTcls"])["GTcls"]["Segmentation"][0, 0]
    except Exception as error:  # SciPy raises many types for a damaged file
        raise BadSample(f"{file.location}: not an SBD file with GTcls.Segmentation ({error})") from None
    return Image.fromarray(_whole_numbers(np.asarray(values), file))


def _unpacks_beyond(matlab: bytes, limit: int) -> bool:
    """Measured in pieces, since SciPy's `whosmat` does not see the arrays within a struct."""
    tag, position = struct.Struct("<II" if matlab[126:128] == b"IM" else ">II"), 128
    while position + tag.size <= len(matlab) and limit >= 0:
        kind, length = tag.unpack_from(matlab, position)
        position += tag.size + length
        inflater, rest = zlib.decompressobj(), matlab[position - length : position]
        while kind == _MATLAB_COMPRESSED and rest and not inflater.eof and limit >= 0:
            limit -= len(inflater.decompress(rest, 2**24))
            rest = inflater.unconsumed_tail
    return limit < 0
