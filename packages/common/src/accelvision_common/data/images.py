"""The one place where pixels are decoded."""

import hashlib
import io
import struct
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from accelvision_common.data import limits
from accelvision_common.data.cache import remembered
from accelvision_common.data.files import find_files
from accelvision_common.errors import UserError, require

ImageInput = str | Path | Image.Image | NDArray[Any]

# Whatever its suffix, a file goes to none of Pillow's other readers, one of which starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM")

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `limits.PIXELS` takes its place


class BadSample(UserError):
    """One sample cannot be used. The message names its file and the reason."""


@dataclass(frozen=True)
class PictureFacts:
    size: tuple[int, int]
    """Width and height, once upright."""
    digest: str
    """The SHA-256 of the encoded picture."""


@dataclass(frozen=True)
class ImageFile:
    """An encoded picture, in a file or in a table."""

    name: str
    """Its path relative to the folder that it was found in, with forward slashes."""
    source: Path | Callable[[], bytes]
    """The file, or a function that reads it from a table and prints as its place there."""

    @property
    def location(self) -> str:
        return str(self.source)

    def read(self) -> bytes:
        try:
            if not isinstance(self.source, Path):
                return self.source()
            if self.source.stat().st_size > limits.PICTURE_BYTES:
                raise BadSample(f"{self.location}: larger than the limit of {limits.size_text(limits.PICTURE_BYTES)}")
            return self.source.read_bytes()
        except OSError as error:
            raise BadSample(f"{self.location}: {error.strerror or error}") from None

    def open(self) -> Image.Image:
        """The picture as stored: in its own mode, and not yet turned upright."""
        encoded = self.read()
        try:
            image = Image.open(io.BytesIO(encoded), formats=_FORMATS)
            if image.width * image.height > limits.PIXELS:
                raise Image.DecompressionBombError
            image.load()
        except Image.DecompressionBombError:
            raise BadSample(f"{self.location}: has more than the limit of {limits.PIXELS:,} pixels") from None
        except UnidentifiedImageError:
            reason = "not a picture in a known format" if encoded else "the file is empty"
            raise BadSample(f"{self.location}: {reason}") from None
        except (OSError, ValueError, SyntaxError, EOFError, IndexError, TypeError, struct.error) as error:
            raise BadSample(f"{self.location}: cannot be decoded ({error})") from None
        return image

    def peek_size(self) -> tuple[int, int] | None:
        """Width and height as stored, from the header alone. None if that cannot be read: `open` then says why."""
        try:
            file = self.source if isinstance(self.source, Path) else io.BytesIO(self.read())
            with Image.open(file, formats=_FORMATS) as image:
                return image.size
        except Exception:
            return None

    def rgb(self) -> Image.Image:
        return to_rgb(self.open())

    def facts(self) -> PictureFacts:
        """Proof that the picture decodes whole: one that is cut short has a sound header."""
        size, digest = self.examine("size", lambda: self.rgb().size)
        return PictureFacts((size[0], size[1]), digest)

    def examine(self, question: str, answer: Callable[[], Any]) -> tuple[Any, str]:
        """What `answer` gives, as JSON types, and the file's digest. The answer is kept between runs.

        It must follow from the file's content and from `question` alone, so name in that any setting that it uses.
        """
        digest = hashlib.sha256(self.read()).hexdigest()
        return remembered(f"{question}/{digest}", answer), digest


def find_images(folder: Path) -> list[ImageFile]:
    return [ImageFile(path.relative_to(folder).as_posix(), path) for path in find_files(folder)]


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB as a viewer shows it: upright by its EXIF tag, 16 bits scaled, transparency over white."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        image = Image.fromarray(_to_bytes(np.asarray(image), white=65535))
    elif image.mode == "F":
        values = np.nan_to_num(np.asarray(image))
        image = Image.fromarray(_to_bytes(values, white=1 if values.max() <= 1 else 255))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _to_bytes(values: NDArray[Any], white: int) -> NDArray[np.uint8]:
    return np.asarray(np.rint(values.astype(np.float32) * (255 / white)).clip(0, 255), np.uint8)


def load_image(image: ImageInput) -> Image.Image:
    """RGB from a path, a PIL image, or an array (H, W[, 1|3|4]) of uint8, uint16, or floats in [0, 1]."""
    if isinstance(image, str | Path):
        return ImageFile(Path(image).name, Path(image)).rgb()
    if isinstance(image, Image.Image):
        return to_rgb(image)
    array = np.asarray(image)
    require(
        array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))),
        f"A picture is an array of shape (H, W) or (H, W, channels), not {array.shape}.",
    )
    white = 1 if array.dtype.kind in "fb" else 65535 if array.dtype == np.uint16 else 255
    require(
        array.min() >= 0 and array.max() <= white,
        f"A picture of {array.dtype} has values from 0 to {white}, not from {array.min()} to {array.max()}.",
    )
    pixels = _to_bytes(array, white)
    return to_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


class PixelCache:
    """Keeps decoded pictures until `limit` bytes are in use, and decodes the others each time.

    Every picture is read once an epoch, so evicting one to admit another would gain nothing.
    """

    def __init__(self, limit: int = 512 * 2**20) -> None:
        self._room = limit
        self._kept: dict[object, Image.Image] = {}

    def get(self, key: object, decode: Callable[[], Image.Image]) -> Image.Image:
        if key in self._kept:
            return self._kept[key]
        image = decode()
        size = 4 * image.width * image.height  # Pillow pads RGB to four bytes a pixel
        if size <= self._room:
            self._room -= size
            self._kept[key] = image
        return image
