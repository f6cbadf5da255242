"""The views of an image that the network is run on: one for each scale and each mirror image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from accelvision_common.inference import Array, Tiling, round_up, scale_to_shorter_side
from refinenet.config import COARSEST_STRIDE, OUTPUT_STRIDE

Shape = tuple[int, int]
"""Height and width."""


@dataclass(frozen=True)
class Views:
    image_shape: Shape
    each: Sequence[tuple[Shape, bool]]
    """The shape of each view, and whether it is mirrored."""

    @classmethod
    def of(cls, image: Array, shorter_side: int, scales: Sequence[float], flip: bool) -> Self:
        height, width = image.shape[-2:]
        factor = scale_to_shorter_side((height, width), shorter_side) if shorter_side else 1
        working = round(height * factor), round(width * factor)
        shapes = [(max(round(working[0] * scale), 1), max(round(working[1] * scale), 1)) for scale in scales]
        return cls((height, width), [(shape, mirrored) for shape in shapes for mirrored in (False, True)[: 1 + flip]])

    def pixels(self, image: Array, mean: Sequence[float], tiling: Tiling) -> Iterator[Array]:
        """Each view (1, C, h, w) of a uint8 image (C, H, W), from 0 to 255 and padded with the `mean` colour."""
        scaled = image
        for shape, mirrored in self.each:
            is_tiled = tiling.applies(shape)
            if not mirrored:
                scaled = _resize(image, shape, as_bytes=is_tiled)
            # Some encoders need at least one whole cell of their coarsest feature map.
            padded = [round_up(side, COARSEST_STRIDE) if is_tiled else max(side, COARSEST_STRIDE) for side in shape]
            yield _pad(scaled[..., ::-1] if mirrored else scaled, padded, mean)[None]

    def align(self, outputs: Sequence[Array]) -> list[Array]:
        """The logits (classes, h, w) of each view, with padding and mirroring undone."""
        aligned = []
        for output, ((height, width), mirrored) in zip(outputs, self.each, strict=True):
            logits = output[0, :, : math.ceil(height / OUTPUT_STRIDE), : math.ceil(width / OUTPUT_STRIDE)]
            aligned.append(logits[..., ::-1] if mirrored else logits)
        return aligned


def _resize(image: Array, shape: Shape, as_bytes: bool) -> Array:
    """Antialiased bilinear resizing in float32. One channel is converted at a time, to save memory."""
    if image.shape[1:] == shape:
        return image
    resized = np.empty((len(image), *shape), np.uint8 if as_bytes else np.float32)
    for channel, target in zip(image, resized, strict=True):
        band = Image.fromarray(np.ascontiguousarray(channel)).convert("F")
        values = np.asarray(band.resize(shape[::-1], Image.Resampling.BILINEAR))
        target[:] = values.round() if as_bytes else values
    return resized


def _pad(view: Array, shape: Sequence[int], mean: Sequence[float]) -> Array:
    if list(view.shape[1:]) == shape:
        return view
    colour = 255 * np.array(mean)[:, None, None]
    padded = np.empty((len(view), *shape), view.dtype)
    padded[:] = colour.round() if view.dtype == np.uint8 else colour
    padded[:, : view.shape[1], : view.shape[2]] = view
    return padded
