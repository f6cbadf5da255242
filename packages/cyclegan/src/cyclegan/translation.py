"""Running a generator on one picture of any size."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.inference.tiling import round_up, run_tiled
from cyclegan.model.layers import statistics_of
from cyclegan.model.spec import ModelSpec
from cyclegan.pixels import to_signed

_LEAST_SIDE = 16  # below it, reflect padding and instance norm run out of pixels
_OVERLAP = 128  # pixels, about the reach of a generator with nine blocks
_PATCHES_A_SIDE = 4


class Translator:
    def __init__(self, network: nn.Module, spec: ModelSpec, tile: int = 1024) -> None:
        self.network = network
        # Such a generator shrinks its input itself, and needs to see all of it.
        self._sees_whole = spec.generator.arch == "guided" and spec.working_size is not None
        self._grid = spec.generator.stride
        self._tile = round_up(max(tile, 2 * self._grid, 4 * _LEAST_SIDE), self._grid)
        self._overlap = round_up(min(_OVERLAP, self._tile // 4), self._grid)

    @torch.no_grad()
    def __call__(self, picture: Tensor) -> Tensor:
        """(C, H, W), uint8 or in [-1, 1], to (C', H, W) in [-1, 1]."""
        height, width = picture.shape[-2:]
        x = to_signed(picture)[None]
        if self._sees_whole:
            result = self.network(x)
        elif height * width <= self._tile**2:
            result = self.network(_padded(x, self._grid))
        else:
            x = _padded(x, self._grid)
            with statistics_of(self.network, self._patches(x)):
                result = run_tiled(self.network, x, self._tile, self._overlap, self._grid)
        translated: Tensor = result[0, :, :height, :width]
        return translated

    def _patches(self, x: Tensor) -> Tensor:
        """A batch of about one tile's area, taken from all over the picture at its own scale."""
        side = round_up(self._tile // _PATCHES_A_SIDE, self._grid)
        for axis in (-2, -1):
            length = x.shape[axis]
            if length > side:
                centres = [(2 * index + 1) * length // (2 * _PATCHES_A_SIDE) for index in range(_PATCHES_A_SIDE)]
                x = torch.cat([x.narrow(axis, min(max(c - side // 2, 0), length - side), side) for c in centres])
        return x


def _padded(x: Tensor, multiple: int) -> Tensor:
    """Mirrored out to the right and below, as often as it takes to reach a size that the generator takes."""
    height, width = (round_up(max(side, _LEAST_SIDE), multiple) for side in x.shape[-2:])
    if min(x.shape[-2:]) == 1:  # a single line has no mirror image
        x = F.pad(x, (0, int(x.shape[-1] == 1), 0, int(x.shape[-2] == 1)), mode="replicate")
    while x.shape[-2:] != (height, width):
        below, right = (
            min(wanted - side, side - 1) for wanted, side in zip((height, width), x.shape[-2:], strict=True)
        )
        x = F.pad(x, (0, right, 0, below), mode="reflect")
    return x
