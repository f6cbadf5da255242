"""The most that is read, far above real use. Input past these is refused before it can fill the memory."""

PIXELS = 150_000_000
"""Of one image."""
BANDS = 1024
HUGE_PIXELS = 2**24
"""A larger image is read, but is worked on alone, and in smaller tiles."""
IMAGE_BYTES = 2**30
"""Of its file, and of its decoded values."""
ANNOTATION_BYTES = 16 * 2**20
"""Of a text file that describes one image, or holds settings."""
TEXT_BYTES = 2 * 2**30
"""Of a text file that describes a whole data set."""
UNPACKED_BYTES = 4 * 2**30
"""Of a compressed file that is unpacked into memory. A zip file is unpacked to disk, so free space limits it."""
YAML_DEPTH = 32
YAML_VALUES = 100_000
"""Counted with every alias expanded."""


def size_text(count: int) -> str:
    return f"{count / 2**30:.3g} GiB" if count >= 2**30 else f"{count / 2**20:.3g} MiB"
