"""Caches decoded or resized images between epochs."""

import os
from collections.abc import Callable

import psutil
from PIL import Image
from torch.utils.data import get_worker_info

from accelvision_common.io import limits
from accelvision_common.media.multiband import MultibandImage

_MAX_BYTES = 512 * 2**20  # per cache
_MAX_MACHINE_BYTES = 4 * 2**30  # for the copies of one cache in all the loader processes of a machine


class PixelCache:
    """Caches images until it is full, and decodes the rest each time.

    Every image is read once per epoch, so eviction would gain nothing.
    """

    def __init__(self) -> None:
        self._used = 0
        self._machine_limit = min(_MAX_MACHINE_BYTES, psutil.virtual_memory().total // 8)
        self._images: dict[object, Image.Image] = {}

    def get(self, key: object, decode: Callable[[], Image.Image]) -> Image.Image:
        if key in self._images:
            return self._images[key]
        image = decode()
        bands = len(image.bands) if isinstance(image, MultibandImage) else 0
        size = (4 + bands) * image.width * image.height  # Pillow pads RGB to four bytes a pixel
        free_bytes = min(_MAX_BYTES, self._machine_limit // _loading_processes()) - self._used
        # A huge image is not cached, since processing it needs the memory.
        if size <= free_bytes and image.width * image.height <= limits.HUGE_PIXELS:
            self._used += size
            self._images[key] = image
        return image


def _loading_processes() -> int:
    """The number of loader processes on this machine. Each fills its own copy of the cache."""
    worker = get_worker_info()
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1")) * (worker.num_workers if worker else 1)
