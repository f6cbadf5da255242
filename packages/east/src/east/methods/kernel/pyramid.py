"""One map of kernels from the network's outputs at several scales, each trusted for the text that suits it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from east.methods.kernel.targets import CELL, HEIGHT, KERNEL, UNIT_HEIGHT

_TRUSTED_OCTAVES = 0.45  # the deviation of a bell around the height that training favours
_FINER = 1.25  # a level is a little better at text above that height than at text below it
_SURE = 0.6  # the score of cells that tell how large an image's text is
_MIN_CELLS = 8
_HEIGHT_RANGE = (-5.0, 7.0)  # octaves. Outside text, nothing trains the height


@dataclass(frozen=True)
class Level:
    """The network's output for the image at one scale."""

    output: Tensor
    """(3, h, w), raw, with the padding."""
    seen: tuple[int, int]
    """The image's width and height at this scale."""

    def typical_height(self) -> float | None:
        """The median over the text that was found, by its length, in input pixels. None without text."""
        heights = self.output[HEIGHT][self.output[KERNEL].sigmoid() > _SURE].float().cpu().sort().values
        if len(heights) < _MIN_CELLS:
            return None
        lengths = torch.exp2(-heights).cumsum(0)  # a kernel's cells are as many as its length times its height
        return UNIT_HEIGHT * 2 ** float(heights[torch.searchsorted(lengths, lengths[-1] / 2)])


def fuse(levels: Sequence[Level], text_height: float) -> tuple[Tensor, Tensor]:
    """Kernel scores and text heights (h, w), in the cells and pixels of the first level, which is the finest.

    The levels first agree on the height of the text at each place. The score is then the mean of those to which
    that height is near `text_height`, so that what only one of them takes for text is voted down.
    """
    finest = levels[0].seen
    maps = torch.stack([_resampled(level, finest) for level in levels])
    octaves = maps.new_tensor([math.log2(max(finest) / max(level.seen)) for level in levels])[:, None, None]
    scores, heights = maps[:, 0].sigmoid(), maps[:, 1] + octaves
    favoured = octaves + math.log2(_FINER * text_height / UNIT_HEIGHT)

    def trust(height: Tensor) -> Tensor:
        # Text that is too small or too large for all levels is left to the nearest.
        distance = height.clamp(favoured[0], favoured[-1]) - favoured
        return torch.exp(-0.5 * (distance / _TRUSTED_OCTAVES).square())

    votes = scores * trust(heights) + 1e-9
    height = (votes * heights).sum(dim=0) / votes.sum(dim=0)
    weights = trust(height)
    return (weights * scores).sum(dim=0) / weights.sum(dim=0), UNIT_HEIGHT * torch.exp2(height)


def _resampled(level: Level, finest: tuple[int, int]) -> Tensor:
    """Its kernel logits and heights, in the cells that cover an image of size `finest`."""
    maps = torch.stack([level.output[KERNEL], level.output[HEIGHT].clamp(*_HEIGHT_RANGE)]).float()
    columns, rows = (math.ceil(side / CELL) for side in finest)
    if level.seen != finest:
        factors = finest[1] / level.seen[1], finest[0] / level.seen[0]
        on_image = maps[None, :, : level.seen[1] // CELL + 2, : level.seen[0] // CELL + 2]
        enlarged = F.interpolate(on_image, scale_factor=factors, mode="bilinear")
        maps = F.pad(enlarged, (0, 1, 0, 1), mode="replicate")[0]  # the size above is rounded down
    return maps[:, :rows, :columns]
