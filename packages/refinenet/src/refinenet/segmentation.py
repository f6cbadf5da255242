"""Running the network on one picture of any size."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.inference.tiling import round_up, run_tiled
from accelvision_common.pretrained import Normalize
from refinenet.config import COARSEST_STRIDE, ViewArgs, validate_view
from refinenet.data.transforms import working_size
from refinenet.losses import resize_logits
from refinenet.model.network import OUTPUT_STRIDE
from refinenet.model.spec import ModelSpec

_OVERLAP = 256  # pixels
_MOST_SCORES = 2**26  # held at the picture's size at once: 256 MB


class Segmenter:
    def __init__(self, network: nn.Module, spec: ModelSpec, view: ViewArgs | None = None) -> None:
        view = view or ViewArgs()
        self._network, self._normalize = network, Normalize(spec.mean, spec.std)
        self._size = spec.size if view.size is None else view.size
        self._scales = spec.score.scales if view.scales is None else view.scales
        self._flip = view.flip or spec.score.flip
        validate_view(self._size, self._scales, view.tile)
        self._tile = round_up(view.tile, COARSEST_STRIDE)

    def __call__(self, picture: Tensor) -> Tensor:
        """uint8 (3, H, W) to the class of each pixel (H, W)."""
        return decide(self.views(picture), picture.shape[-2:])

    @torch.no_grad()
    def views(self, picture: Tensor) -> list[Tensor]:
        """Logits (1, classes, h, w) that span the picture, for each scale and mirror image."""
        x = self._normalize.to(picture.device)(picture[None] / 255)
        views = []
        for scale in self._scales:
            height, width = (max(round(side * scale), 1) for side in working_size(x.shape[-2:], self._size))
            scaled = x
            if (height, width) != x.shape[-2:]:
                scaled = F.interpolate(x, (height, width), mode="bilinear", antialias=height < x.shape[-2])
            views.append(self._logits(scaled))
            if self._flip:
                views.append(self._logits(scaled.flip(-1)).flip(-1))
        return views

    def _logits(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        logits: Tensor
        if height * width > self._tile**2:
            x = F.pad(x, (0, round_up(width, COARSEST_STRIDE) - width, 0, round_up(height, COARSEST_STRIDE) - height))
            overlap = round_up(min(_OVERLAP, self._tile // 4), COARSEST_STRIDE)
            logits = run_tiled(self._network, x, self._tile, overlap, COARSEST_STRIDE, OUTPUT_STRIDE)
        else:  # some encoders need a whole cell of their coarsest map
            logits = self._network(F.pad(x, (0, max(COARSEST_STRIDE - width, 0), 0, max(COARSEST_STRIDE - height, 0))))
        return logits[..., : math.ceil(height / OUTPUT_STRIDE), : math.ceil(width / OUTPUT_STRIDE)]


def decide(views: Sequence[Tensor], size: Sequence[int]) -> Tensor:
    """The likeliest class of each pixel at `size`. Classes take turns, so that a huge picture fits in memory."""
    if len(views) > 1:
        views = [logits.softmax(dim=1) for logits in views]
    at_once = max(_MOST_SCORES // math.prod(size), 1)

    def best_from(first: int) -> tuple[Tensor, Tensor]:
        total, *others = (resize_logits(view[:, first : first + at_once], size)[0] for view in views)
        top, classes = sum(others, total).max(dim=0)
        return top, classes + first

    best, classes = best_from(0)
    for first in range(at_once, views[0].shape[1], at_once):
        top, candidates = best_from(first)
        best, classes = torch.maximum(best, top), torch.where(top > best, candidates, classes)
    return classes
