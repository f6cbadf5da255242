"""From an image of any size to the network's inputs, and from their logits to a class for each pixel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from accelvision_common.inference.tiling import Tiling, resize_strip, round_up, scale_to_shorter_side, strips
from accelvision_common.io import limits
from refinenet.config import COARSEST_STRIDE, OUTPUT_STRIDE

Shape = tuple[int, int]
"""Height and width."""


@dataclass(frozen=True)
class Prediction:
    classes: NDArray[np.int16]
    """(H, W)."""
    views: Sequence[Tensor] = ()
    """Where probabilities are asked for: the logits (1, classes, h, w) of each view, which are far smaller."""


@dataclass(frozen=True)
class Views:
    """The ways in which the network looks at one image."""

    picture: Shape
    each: Sequence[tuple[Shape, bool]]
    """A size, and whether it is the mirror image."""

    @classmethod
    def of(cls, image: Tensor, shorter_side: int, scales: Sequence[float], flip: bool) -> Self:
        height, width = image.shape[-2:]
        factor = scale_to_shorter_side((height, width), shorter_side) if shorter_side else 1
        working = round(height * factor), round(width * factor)
        sizes = [(max(round(working[0] * scale), 1), max(round(working[1] * scale), 1)) for scale in scales]
        return cls((height, width), [(size, mirrored) for size in sizes for mirrored in (False, True)[: 1 + flip]])

    def cut(self, image: Tensor, mean: Sequence[float], tiling: Tiling) -> Iterator[Tensor]:
        """Each view (1, C, h, w) of uint8 (C, H, W), from 0 to 255, padded with the `mean` colour."""
        scaled = image
        for size, mirrored in self.each:
            tiled = tiling.applies(size)
            if not mirrored:
                scaled = _resized(image, size, torch.uint8 if tiled else torch.float32)
            # Some encoders need a whole cell of their coarsest map.
            padded = [round_up(side, COARSEST_STRIDE) if tiled else max(side, COARSEST_STRIDE) for side in size]
            yield _padded(scaled.flip(-1) if mirrored else scaled, padded, mean)[None]

    def aligned(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The logits of each view, without its padding and the right way round."""
        views = []
        for logits, ((height, width), mirrored) in zip(outputs, self.each, strict=True):
            on_image = logits[..., : math.ceil(height / OUTPUT_STRIDE), : math.ceil(width / OUTPUT_STRIDE)]
            views.append(on_image.flip(-1) if mirrored else on_image)
        return views


def _resized(image: Tensor, size: Shape, dtype: torch.dtype) -> Tensor:
    """Channel by channel, since all three of a large photo would take 12 bytes a pixel."""
    if image.shape[1:] == size:
        return image
    resized = image.new_empty((len(image), *size), dtype=dtype)
    for channel, target in zip(image, resized, strict=True):
        values = F.interpolate(channel.float()[None, None], size, mode="bilinear", antialias=size[0] < len(channel))
        target.copy_(values[0, 0] if dtype.is_floating_point else values[0, 0].round_())
    return resized


def _padded(view: Tensor, size: Sequence[int], mean: Sequence[float]) -> Tensor:
    if list(view.shape[1:]) == size:
        return view
    colour = 255 * torch.tensor(mean)
    canvas = (colour if view.is_floating_point() else colour.round()).to(view)[:, None, None].repeat(1, *size)
    canvas[:, : view.shape[1], : view.shape[2]] = view
    return canvas


def decide(views: Sequence[Tensor], size: Sequence[int]) -> Tensor:
    """The likeliest class (H, W) of each pixel at `size`, as int16."""
    classes = views[0].new_empty(tuple(size), dtype=torch.int16)
    for rows, strip in _combined(views, size):
        classes[rows] = strip.max(dim=0).indices
    return classes


def probability_strips(views: Sequence[Tensor], size: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
    """Runs of rows at `size`, each with its probabilities (classes, rows, W). `decide` takes the greatest."""
    for rows, strip in _combined(views, size):
        yield rows, strip / len(views) if len(views) > 1 else strip.softmax(dim=0)


def _combined(views: Sequence[Tensor], size: Sequence[int]) -> Iterator[tuple[slice, Tensor]]:
    """The logits of a single view, or the summed probabilities of several. In strips, which bounds the memory."""
    views = [logits.float().softmax(dim=1) if len(views) > 1 else logits.float() for logits in views]
    copies = 4 if math.prod(size) > limits.HUGE_PIXELS else 1  # of a strip on the way; only then do they matter
    for rows in strips(size[0], copies * views[0].shape[1] * size[1]):
        total, *others = (resize_strip(view, size, rows)[0] for view in views)
        yield rows, sum(others, total)
