"""Decoded images, kept between epochs."""

import os
from collections.abc import Callable

import psutil
from PIL import Image
from torch.utils.data import get_worker_info

from accelvision_common.io import limits
from accelvision_common.media.multiband import MultibandImage

_MAX_BYTES = 512 * 2**20  # of one cache
_MAX_MACHINE_BYTES = 4 * 2**30  # of the copies that all the loading processes of a machine have of it


class PixelCache:
    """Keeps decoded images until it is full, and decodes the others each time.

    Every image is read once an epoch, so evicting one to admit another would gain nothing.
    """

    def __init__(self, limit: int = _MAX_BYTES) -> None:
        self._limit, self._used = limit, 0
        self._machine_limit = min(_MAX_MACHINE_BYTES, psutil.virtual_memory().total // 8)
        self._kept: dict[object, Image.Image] = {}

    def get(self, key: object, decode: Callable[[], Image.Image]) -> Image.Image:
        if key in self._kept:
            return self._kept[key]
        image = decode()
        bands = len(image.bands) if isinstance(image, MultibandImage) else 0
        size = (4 + bands) * image.width * image.height  # Pillow pads RGB to four bytes a pixel
        room = min(self._limit, self._machine_limit // _loading_processes()) - self._used
        # Whatever works on a huge image needs the memory more.
        if size <= room and image.width * image.height <= limits.HUGE_PIXELS:
            self._used += size
            self._kept[key] = image
        return image


def _loading_processes() -> int:
    """On this machine. Each has a copy of the cache, which it fills for itself."""
    worker = get_worker_info()
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1")) * (worker.num_workers if worker else 1)
