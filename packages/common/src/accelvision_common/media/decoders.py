"""Decodes the bytes of an image. The format is detected from the content, not from the suffix."""

import io
import warnings
from contextlib import suppress
from dataclasses import replace

from PIL import Image, UnidentifiedImageError

from accelvision_common.io import limits
from accelvision_common.media.raster import DecodeError, Raster, decoder_errors, require_within_limits

# Pillow's other readers are never used, since one of them runs Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
# JPEG and HEIC are not listed, since their additional images are previews and depth maps.
# PNG comes first, since Pillow imports all its plugins when it tries a format whose plugin is not loaded yet.
ANIMATED_FORMATS = ("PNG", "GIF", "WEBP", "AVIF")

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_PNG_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # the header's bit depth and colour type

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `limits.PIXELS` applies instead


def decode(encoded: bytes) -> Raster:
    """Decode the first page or frame, with all its bands and bits."""
    if encoded.startswith(TIFF_SIGNATURES):
        from accelvision_common.media.tiff import decode_tiff  # most data needs no tifffile

        return decode_tiff(encoded, lambda: open_image(encoded))
    image = open_image(encoded)
    with decoder_errors():
        raster = Raster.of_image(image)
        if image.format == "PNG" and encoded[24:26] in _PNG_DEEP_COLOUR:  # Pillow would keep only 8 of the 16 bits
            import imagecodecs

            pixels = imagecodecs.png_decode(encoded)
            raster = replace(raster, pixels=pixels, bits=16, has_alpha=pixels.shape[2] != 3)
        if image.format in ANIMATED_FORMATS:
            raster = replace(raster, frames=_count_frames(encoded))
    return raster


def open_image(encoded: bytes) -> Image.Image:
    """Decode with Pillow alone. The image keeps its own mode, and its EXIF orientation is not applied."""
    formats = (_heic_format(),) if _is_heic(encoded) else FORMATS
    with decoder_errors():
        try:
            image = Image.open(io.BytesIO(encoded), formats=formats)
            require_within_limits(*image.size)
            image.load()
        except Image.DecompressionBombError:
            raise DecodeError(f"has more than the limit of {limits.PIXELS:,} pixels") from None
        except UnidentifiedImageError:
            raise DecodeError("not an image in a known format" if encoded else "the file is empty") from None
    return image


def _count_frames(encoded: bytes) -> int:
    """Opens the image again, since counting a GIF's frames discards the loaded frame."""
    with suppress(Exception):  # the first frame is usable even if a later one is damaged
        return int(getattr(Image.open(io.BytesIO(encoded), formats=FORMATS), "n_frames", 1))
    return 1


def _is_heic(encoded: bytes) -> bool:
    """Check the brands in the file's first box."""
    brands = encoded[8 : min(int.from_bytes(encoded[:4], "big"), 256)]
    return encoded[4:8] == b"ftyp" and any(brand in brands for brand in _HEIC_BRANDS)


def _heic_format() -> str:
    try:
        import pillow_heif
    except ImportError:
        raise DecodeError("HEIC needs the heic extra: pip install pillow-heif") from None
    pillow_heif.register_heif_opener()
    return "HEIF"
