"""An image's values as its file stores them, before they are converted to 8 bits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from accelvision_common.io import limits

_TRANSPOSITIONS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class DecodeError(Exception):
    """An image cannot be decoded. The message is worded to follow a file name and a colon."""


@contextmanager
def decoder_errors(problem: str = "cannot be decoded") -> Iterator[None]:
    """Turn a decoder's exception into a `DecodeError`. The decoding libraries share no exception type."""
    try:
        yield
    except (DecodeError, MemoryError):
        raise
    except Exception as error:
        raise DecodeError(f"{problem} ({error})") from None


@dataclass(frozen=True, kw_only=True, eq=False)
class Raster:
    pixels: Image.Image | NDArray[Any]
    """An 8-bit image of mode L, LA, RGB, RGBA, CMYK or LAB; or an array (H, W, bands) of any real type."""
    bits: int = 8
    has_alpha: bool = False
    """Whether the file says that its last band is opacity."""
    premultiplied: bool = False
    white_is_zero: bool = False
    nodata: float | None = None
    """The value that marks missing pixels, besides NaN."""
    profile: bytes | None = None
    """An ICC colour profile."""
    orientation: int = 1
    """The EXIF orientation tag, which has not been applied to `pixels`."""
    frames: int = 1
    """Number of pages or frames in the file. This raster is the first."""

    @classmethod
    def of_image(cls, image: Image.Image, frames: int = 1) -> Self:
        orientation, profile = image.getexif().get(ExifTags.Base.Orientation), image.info.get("icc_profile")
        tags: dict[str, Any] = {
            "orientation": orientation if isinstance(orientation, int) else 1,
            "profile": profile if isinstance(profile, bytes) else None,
            "frames": frames,
        }
        if image.mode.startswith(("I", "F")):
            # Pillow widens the 16 bits of some formats to 32.
            return cls(pixels=np.asarray(image)[..., None], bits=32 if image.mode == "F" else 16, **tags)
        if image.mode not in ("CMYK", "LAB"):
            mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + "A" * image.has_transparency_data
            image = image if image.mode == mode else image.convert(mode)
        return cls(pixels=image, has_alpha=image.mode in ("LA", "RGBA"), **tags)

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as stored."""
        return self.pixels.size if isinstance(self.pixels, Image.Image) else self.pixels.shape[1::-1]

    @property
    def band_count(self) -> int:
        """Number of bands. CMYK counts as three, since it is converted to RGB."""
        if isinstance(self.pixels, Image.Image):
            return 3 if self.pixels.mode == "CMYK" else len(self.pixels.getbands())
        return int(self.pixels.shape[2])

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8) if isinstance(self.pixels, Image.Image) else self.pixels.dtype

    @property
    def is_deep(self) -> bool:
        """Whether the values are anything other than unsigned 8-bit integers."""
        return self.dtype != np.uint8 or self.bits != 8

    @property
    def full_scale(self) -> int:
        """The value of white, and of an opaque pixel, if the type's whole range is in use."""
        return 1 if self.dtype.kind == "f" else 2**self.bits - 1

    def array(self) -> NDArray[Any]:
        """Return the values as an array (H, W, bands)."""
        if not isinstance(self.pixels, Image.Image):
            return self.pixels
        image = self.pixels.convert("RGB") if self.pixels.mode in ("CMYK", "LAB") else self.pixels
        return np.atleast_3d(np.asarray(image))

    def thumbnail(self) -> bytes:
        """The brightness of 8 x 8 cells, used to recognise neighbouring frames of a video."""
        if isinstance(self.pixels, Image.Image):
            return self.pixels.resize((128, 128), Image.Resampling.NEAREST).getchannel(0).reduce(16).tobytes()
        rows, columns = (np.arange(128) * side // 128 for side in self.pixels.shape[:2])
        values = self.pixels[np.ix_(rows, columns)][..., 0]
        cells = np.where(self.measured(values), values, 0).reshape(8, 16, 8, 16).mean(axis=(1, 3), dtype=np.float64)
        return bytes((255 * (cells - cells.min()) / (np.ptp(cells) or 1)).astype(np.uint8).tobytes())

    def measured(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """A mask of the `values` that are not NaN, infinite or `nodata`."""
        with np.errstate(over="ignore"):  # the no-data tag may be just outside the range of float32
            finite: NDArray[np.bool_] = np.isfinite(values)
            return finite if self.nodata is None else finite & np.not_equal(values, self.nodata)


def turned_upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TRANSPOSITIONS[orientation]) if orientation in _TRANSPOSITIONS else image


def require_within_limits(width: int, height: int, bands: int = 1, itemsize: int = 1) -> None:
    if width * height > limits.PIXELS:
        raise DecodeError(f"has more than the limit of {limits.PIXELS:,} pixels")
    if bands > limits.BANDS:
        raise DecodeError(f"has more than the limit of {limits.BANDS:,} bands")
    if width * height * bands * itemsize > limits.IMAGE_BYTES:
        raise DecodeError(f"once decoded, is larger than the limit of {limits.size_text(limits.IMAGE_BYTES)}")
