"""Each class's probability at each pixel, as a NumPy file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from refinenet.segmentation.views import probability_strips

PROBABILITIES_PATTERN = "{}.probabilities.npy"
_TYPE = np.dtype("<f2")


def write_probabilities(path: Path, views: Sequence[Tensor], size: Sequence[int]) -> None:
    """float16 (classes, H, W), strip by strip. A memory map would answer a full disk with a crash."""
    height, width = size
    with path.open("wb") as file:
        header = {"descr": _TYPE.str, "fortran_order": False, "shape": (views[0].shape[1], height, width)}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for rows, strip in probability_strips(views, size):
            for index, plane in enumerate(strip.half().cpu().numpy()):
                file.seek(start + (index * height + rows.start) * width * _TYPE.itemsize)
                file.write(plane.tobytes())
