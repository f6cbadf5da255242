"""The painter's pipeline. It imports no torch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.inference import Array, Arrays
from cyclegan.editing import EditPipeline
from cyclegan.pixels import resize_channels

STRIDE = 32  # of the encoder's coarsest feature map
_MAX_ASPECT = 16  # a longer image is squashed to this aspect ratio
_MAX_BATCH_PIXELS, _MAX_BATCH_SIZE = 2**19, 16


def working_shape(
    shape: Sequence[int], shorter_side: int, minimum: Callable[..., Any] = min, maximum: Callable[..., Any] = max
) -> list[int]:
    """The height and width at which the painter sees an image: scaled to `shorter_side`, in multiples of `STRIDE`.

    The network passes torch's symbolic `minimum` and `maximum`, so that its export takes any size.
    """
    cells, shorter = max(round(shorter_side / STRIDE), 1), minimum(*shape)
    rounded = [(2 * side * cells + shorter) // (2 * shorter) for side in shape]
    return [STRIDE * maximum(minimum(count, _MAX_ASPECT * cells), cells) for count in rounded]


class PainterPipeline(EditPipeline):
    """--size replaces the working size, so the image itself is not resized and keeps its detail."""

    resample = Image.Resampling.BICUBIC
    size_is_working_size = True

    def batch_size(self, pixels: int, on_cpu: bool) -> int:
        """The encoder has small feature maps and large weights, so batches are faster even on a CPU."""
        return max(super().batch_size(pixels, on_cpu), min(_MAX_BATCH_PIXELS // pixels, _MAX_BATCH_SIZE))

    def working_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return working_shape(shape, self.options.size or self.spec.working_size)

    def strip_inputs(self, edit: Sequence[Array], shape: Sequence[int]) -> Callable[[slice], Arrays]:
        (maps,), (height, width) = edit, shape
        rows = maps.shape[2]
        if width < maps.shape[3]:  # the graph then only enlarges, which every device can do by any factor
            maps = resize_channels(maps[0], (rows, width), self.resample)[None]
        vertical = resize_channels(np.eye(rows)[None], (height, rows), self.resample)[0]  # the resize as a matrix
        scale = np.array([height / rows], np.float32)

        def inputs(strip: slice) -> Arrays:
            return {"maps": vertical[strip] @ maps, "scale": scale}

        return inputs
