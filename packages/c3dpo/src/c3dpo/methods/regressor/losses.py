"""The regressor's loss, in normalised units."""

from torch import Tensor

from c3dpo.geometry.transforms import masked_mean

_EPSILON = 1e-4  # keeps the gradient finite at a distance of 0


def regression(found: Tensor, shapes: Tensor, class_mask: Tensor) -> Tensor:
    """The mean distance between points (B, 3, N). A squared distance would average two depths that both fit."""
    squared = (found - shapes).square().sum(1, keepdim=True)
    return masked_mean((squared + _EPSILON).sqrt(), class_mask).mean()
