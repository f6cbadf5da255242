"""Images as instruments and editors save them."""

import io
import struct

import numpy as np
import tifffile
from PIL import Image, ImageCms

from accelvision_common.inference.image_reader import ImageReader
from accelvision_common.media.pixel_mapping import PixelMapping


def ramp(low, high, dtype, bands=None, seed=0, shape=(32, 40)):
    """Values that fill a range evenly, in another order in each band."""
    values, rng = np.linspace(low, high, shape[0] * shape[1]), np.random.default_rng(seed)
    values = values if np.dtype(dtype).kind == "f" else values.round()
    stack = np.stack([rng.permutation(values).reshape(shape) for _ in range(bands or 1)], axis=-1).astype(dtype)
    return stack if bands else stack[..., 0]


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def saved(image, format, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def linear_profile():
    """sRGB's primaries with a gamma of 1, so that honouring the profile brightens an image."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for entry in range(struct.unpack_from(">I", profile, 128)[0]):
        tag, offset, _ = struct.unpack_from(">4sII", profile, 132 + 12 * entry)
        if tag.endswith(b"TRC"):
            struct.pack_into(">4s4xIH", profile, offset, b"curv", 1, 256)
    return bytes(profile)


def load_image(image, mapping=None):
    """Read a path, a PIL image or an array as a predictor does."""
    return ImageReader(mapping or PixelMapping())(image, warn=None)
