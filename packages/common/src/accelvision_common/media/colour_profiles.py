"""Applies ICC profiles, so that a network sees the sRGB colours that a viewer shows."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert an image without alpha to sRGB. Like viewers, ignore a profile that is damaged or for another mode."""
    if profile and (transform := _transform(profile, image.mode)):
        image = transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The transform to sRGB, or None if the profile is unusable or equals sRGB to within rounding."""
    try:
        # Without NOOPTIMIZE, Little CMS reads grey through a table so coarse that shadows are off by ten levels.
        flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
        transform = ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags
        )
    except ImageCms.PyCMSError:
        return None
    probe = Image.frombytes(mode, (32, 32), np.random.default_rng(0).bytes(32 * 32 * Image.getmodebands(mode)))
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 1 else None
