"""Limits on input sizes, far above real use. Larger input is refused before it can fill the memory."""

PIXELS = 150_000_000
"""Maximum number of pixels in one image."""
BANDS = 1024
HUGE_PIXELS = 2**24
"""An image with more pixels is processed alone, and in smaller tiles."""
IMAGE_BYTES = 2**30
"""Maximum size of an image file, and of its decoded values."""
ANNOTATION_BYTES = 16 * 2**20
"""Maximum size of a text file that describes one image or holds settings."""
TEXT_BYTES = 2 * 2**30
"""Maximum size of a text file that describes a whole data set."""
UNPACKED_BYTES = 4 * 2**30
"""Maximum size of a file unpacked into memory. A zip file is unpacked to disk, so only free space limits it."""
YAML_DEPTH = 32
YAML_VALUES = 100_000
"""Maximum number of values in a YAML file, with every alias expanded."""


def size_text(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:.3g} MiB"
