"""Running the network on one picture of any size, and reading quads from its output."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn

from accelvision_common.data.pixels import to_tensor
from accelvision_common.inference.tiling import round_up, run_tiled
from east.config import CELL, GRID, TILE, DecodeConfig
from east.decoding.quads import decode_each
from east.geometry import Floats, is_convex, reading_order, signed_area
from east.model.spec import ModelSpec
from east.resize import PADDING

_OVERLAP = 192  # pixels, about what the network needs to see of a line's end


@dataclass(frozen=True)
class Detections:
    """The text in one picture, the most confident first."""

    quads: Floats
    """(n, 4, 2): (x, y) in the picture's pixels, clockwise from the top left of the text."""
    confidences: Floats
    """(n,), from 0 to 1."""

    def __len__(self) -> int:
        return len(self.quads)


@dataclass(frozen=True)
class Maps:
    """The network's raw output for one picture."""

    output: NDArray[np.float32]
    """(7, h, w)."""
    size: tuple[int, int]
    """The picture's width and height."""
    seen: tuple[int, int]
    """The same once resized."""
    shrink: float

    def detections(self, config: DecodeConfig) -> Detections:
        return self.detections_under([config])[0]

    def detections_under(self, configs: Sequence[DecodeConfig]) -> list[Detections]:
        """The detections under each of several decodings, at a fraction of the cost of taking them one by one."""
        quads, confidences, decoding = decode_each(self.output, configs, self.shrink)
        quads = reading_order((quads * np.divide(self.size, self.seen)).clip(0, self.size))
        # The ICDAR server refuses a whole submission over one quad whose integer corners are not clockwise.
        sound = np.flatnonzero(is_convex(quads) & is_convex(np.rint(quads)) & (signed_area(np.rint(quads)) > 0))
        order = sound[np.argsort(-confidences[sound], kind="stable")]
        groups = (order[decoding[order] == index] for index in range(len(configs)))
        return [Detections(quads[group], confidences[group]) for group in groups]


class Detector:
    def __init__(self, network: nn.Module, spec: ModelSpec, tile: int = TILE) -> None:
        self.network, self.spec = network, spec
        self._tile = round_up(max(tile, 4 * GRID), GRID)
        self._overlap = round_up(min(_OVERLAP, self._tile // 4), GRID)

    def __call__(self, picture: Image.Image) -> Detections:
        return self.maps(picture).detections(self.spec.decode)

    @torch.no_grad()
    def maps(self, picture: Image.Image) -> Maps:
        seen = self.spec.resize.apply(picture)
        canvas = Image.new("RGB", (round_up(seen.width, GRID), round_up(seen.height, GRID)), PADDING)
        canvas.paste(seen)
        pixels = to_tensor(canvas)[None].to(next(self.network.parameters()).device)
        if canvas.width * canvas.height <= self._tile**2:
            output = self._run(pixels)
        else:  # the tiles' maps are joined before they are decoded, so a line may cross any number of them
            output = run_tiled(self._run, pixels, self._tile, self._overlap, align=GRID, reduction=CELL)
        on_picture = output[0, :, : math.ceil(seen.height / CELL), : math.ceil(seen.width / CELL)]
        return Maps(on_picture.float().cpu().numpy(), picture.size, seen.size, self.spec.shrink)

    def _run(self, pixels: Tensor) -> Tensor:
        output: Tensor = self.network(pixels / 255)
        return output
