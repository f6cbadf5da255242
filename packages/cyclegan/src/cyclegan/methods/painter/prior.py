"""A first guess at where an image shows what sets its domain apart.

Without it, the discriminator punishes the first, poor paint, and the gates shut or settle on the wrong places.
"""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

LEVEL, _STRIDE = 2, 16  # of the map that is probed: the deepest would be too coarse
_BACKGROUND = 0.05  # the weight of a place where the guess is 0
_CERTAIN = 0.9  # the quantile of the evidence at which the guess reaches 1. It leaves 0 at the median


@dataclass(frozen=True)
class GatePrior:
    """A linear probe of one of the encoder's maps."""

    weights: Tensor
    bias: Tensor

    @classmethod
    def fit(cls, own: Tensor, other: Tensor) -> Self:
        """From maps (N, C, h, w) of images of the two domains."""
        # Only channels that this domain stirs more count: that a place lacks the other's things says nothing.
        excess = (own.mean(dim=(0, 2, 3)) - other.mean(dim=(0, 2, 3))).relu().square()[:, None, None]
        evidence = (own * excess).sum(dim=1).cpu()
        low, high = evidence.median().item(), evidence.quantile(_CERTAIN).item()
        spread = max(high - low, 1e-6)
        return cls(excess / spread, torch.tensor(-low / spread, device=own.device))

    def __call__(self, maps: Tensor) -> Tensor:
        """From 0 to 1, for each pixel: (N, 1, H, W)."""
        evidence = (maps.float() * self.weights).sum(dim=1, keepdim=True) + self.bias
        guess: Tensor = F.interpolate(evidence, scale_factor=float(_STRIDE), mode="bilinear")
        return guess.clamp(0, 1)


def focus(guess: Tensor | None, scores: Tensor) -> Tensor | None:
    """Weights for a map of scores. Each image's have the mean 1, so a small thing counts as much as a large one."""
    if guess is None:
        return None
    weights = F.avg_pool2d(guess, guess.shape[-1] // scores.shape[-1]) + _BACKGROUND
    return weights / weights.mean(dim=(2, 3), keepdim=True)
