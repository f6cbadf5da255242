"""TIFF files. Pillow drops bits and bands of many of them, and misreads signed and inverted ones."""

import io
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from accelvision_common.data.raster import DecodeError, Raster, require_within_limits

_NUMERIC = (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)  # unlike palettes, inks and YCbCr
_PREVIEW_OR_MASK = 0b101  # bits of a page's NewSubfileType
_MAX_UNTAGGED_BANDS = 24

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # or it prints about each odd tag


def decode_tiff(encoded: bytes, with_pillow: Callable[[], Image.Image]) -> Raster:
    """`with_pillow` decodes the first page, and is called for those that Pillow reads whole."""
    try:
        with tifffile.TiffFile(io.BytesIO(encoded)) as file:
            page = file.pages.first
            series = _bands_in_pages(file)
            frames = sum(not getattr(other, "subfiletype", 0) & _PREVIEW_OR_MASK for other in file.pages)
            if series is not None:
                return _read(page, series, series.axes.replace("QYX", "YXS"), max(frames // len(series.pages), 1))
            if _suits_pillow(page):
                return Raster.of_image(with_pillow(), frames)
            return _read(page, page, page.axes, frames)
    except (DecodeError, MemoryError):
        raise
    except Exception as error:  # tifffile and its codecs share no exception type
        raise DecodeError(f"cannot be decoded ({error})") from None


def _suits_pillow(page: Any) -> bool:
    if page.photometric not in _NUMERIC:
        return True
    is_8_bit = page.dtype is not None and page.dtype.kind in "ub" and np.max(page.bitspersample) <= 8
    return bool(is_8_bit and page.samplesperpixel == (3 if page.photometric == PHOTOMETRIC.RGB else 1))


def _bands_in_pages(file: tifffile.TiffFile) -> Any:
    """The series of pages that is one picture, if the file says so.

    ImageJ and OME give each channel a page. tifffile writes an array (H, W, bands) as H pages, unless told otherwise.
    """
    with suppress(Exception):  # metadata that contradicts the pages
        if (file.is_imagej or file.is_ome or file.is_shaped) and len(file.pages) > 1:
            series = file.series[0]
            *sides, last = series.shape
            if series.axes == "CYX" or (series.axes == "QYX" and last <= _MAX_UNTAGGED_BANDS and last < min(sides)):
                return series
    return None


def _read(page: Any, source: Any, axes: str, frames: int) -> Raster:
    """`source` is `page`, or a series that starts with it."""
    lengths = dict(zip(axes.replace("C", "S"), source.shape, strict=True))
    depth = lengths.get("Z", 1)
    if source.dtype is None or source.dtype.kind not in "uif" or not math.prod(source.shape):
        raise DecodeError(f"holds {source.dtype or 'unknown'} values of shape {source.shape}, which is no picture")
    itemsize = source.dtype.itemsize
    require_within_limits(lengths["X"], lengths["Y"] * depth, lengths.get("S", 1), itemsize)
    if page.is_tiled:
        require_within_limits(page.tilewidth, page.tilelength * page.tiledepth, page.samplesperpixel, itemsize)
    order = [list(lengths).index(axis) for axis in "ZYXS" if axis in lengths]
    pixels = source.asarray(maxworkers=1).transpose(order).reshape(depth, lengths["Y"], lengths["X"], -1)[0]

    colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
    extra = page.extrasamples[0] if page.extrasamples and pixels.shape[2] == colours + 1 else None
    orientation, profile = page.tags.valueof("Orientation"), page.tags.valueof("InterColorProfile")
    return Raster(
        pixels=pixels,
        bits=page.bitspersample if isinstance(page.bitspersample, int) else 8 * itemsize,
        has_alpha=extra in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA),
        premultiplied=extra == EXTRASAMPLE.ASSOCALPHA,
        white_is_zero=page.tags.valueof("PhotometricInterpretation") == PHOTOMETRIC.MINISWHITE,
        nodata=_nodata(page),
        profile=profile if isinstance(profile, bytes) else None,
        orientation=int(orientation) if isinstance(orientation, int) else 1,
        frames=frames * depth,
    )


def _nodata(page: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(page.tags.valueof("GDAL_NODATA"))
    return None
