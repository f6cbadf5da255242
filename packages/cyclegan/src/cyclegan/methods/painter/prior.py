"""A coarse mask of the objects that distinguish an image's domain from the other.

Without it, the discriminator penalises the poor edits of early training, and the gates shut or open in wrong places.
"""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

LEVEL, _STRIDE = 2, 16  # of the probed feature map; the deepest would be too coarse
_BACKGROUND = 0.05  # the weight of a position outside the mask
_FULL_QUANTILE = 0.9  # the quantile of the evidence at which the mask reaches 1; it is 0 up to the median


@dataclass(frozen=True)
class GatePrior:
    """A linear probe of one of the encoder's maps."""

    weights: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, own: Tensor, other: Tensor) -> Self:
        """Fit it to the feature maps (N, C, h, w) of images from this domain and from the other."""
        # Only channels that are more active in this domain count: lacking the other's objects is no evidence.
        excess = (own.mean(dim=(0, 2, 3)) - other.mean(dim=(0, 2, 3))).relu().square()[:, None, None]
        evidence = (own * excess).sum(dim=1).cpu()
        low, high = evidence.median().item(), evidence.quantile(_FULL_QUANTILE).item()
        spread = max(high - low, 1e-6)
        return cls(excess / spread, torch.tensor(-low / spread, device=own.device))

    def __call__(self, maps: Tensor) -> Tensor:
        """The mask (N, 1, H, W), from 0 to 1."""
        evidence = (maps.float() * self.weights).sum(dim=1, keepdim=True) + self.bias
        mask: Tensor = F.interpolate(evidence, scale_factor=float(_STRIDE), mode="bilinear")
        return mask.clamp(0, 1)


def score_weights(mask: Tensor | None, scores: Tensor) -> Tensor | None:
    """Weights for a map of scores. Their mean is 1 in each image, so a small object counts as much as a large one."""
    if mask is None:
        return None
    weights = F.avg_pool2d(mask, mask.shape[-1] // scores.shape[-1]) + _BACKGROUND
    return weights / weights.mean(dim=(2, 3), keepdim=True)
