"""The factorisation's losses, before weighting. Points are in normalised units."""

import torch
from torch import Tensor

from accelvision_common.api import Mean
from accelvision_common.nn import float32
from c3dpo.geometry.bones import has_bones
from c3dpo.geometry.transforms import masked_mean, scaled_like
from c3dpo.methods.factorization.config import LossConfig

_FLOOR = 1e-4  # the original adds this under the square root
_MIN_LENGTH = 1e-3


def pseudo_huber(squared: Tensor, scale: float) -> Tensor:
    """Quadratic in distances below `scale`, and linear above."""
    return scale * ((squared / scale**2 + (1 + _FLOOR)).sqrt() - 1)


def reprojection(projected: Tensor, target: Tensor, visible: Tensor, config: LossConfig) -> Tensor | Mean:
    penalties = _penalties(projected, target, config.huber)
    if config.average == "samples":
        return masked_mean(penalties, visible).mean()
    return Mean(torch.where(visible, penalties[:, 0], 0).sum(), visible.sum())


def canonicalization(recovered: Tensor, shapes: Tensor, class_mask: Tensor, config: LossConfig) -> Tensor:
    return masked_mean(_penalties(recovered, shapes, config.huber), class_mask).mean()


def rigidity(shapes: Tensor, class_mask: Tensor, incidence: Tensor) -> Tensor:
    """How far the bones of shapes (B, 3, N) are from the proportions that they have on average in the batch.

    A bone that looks short must then point towards the camera or away, which is most of what depth is.
    Squared lengths are compared: lengths themselves also grow alike when a shape is stretched in depth.
    `incidence` (N, bones) holds 1 and -1 at each bone's ends.
    """
    with float32(shapes.device):
        squares = (shapes @ incidence).square().sum(1, keepdim=True) + _MIN_LENGTH**2  # (B, 1, bones)
        present = has_bones(class_mask, incidence)
    sizes = masked_mean(squares, present).clamp(min=_MIN_LENGTH**2)
    proportions = torch.where(present[:, None], squares / sizes, 0).sum(0) / present.sum(0).clamp(min=1)
    wanted = sizes * proportions
    to_lengths = 0.5 / (wanted.detach() + _MIN_LENGTH**2).sqrt()
    return masked_mean((squares - wanted).abs() * to_lengths, present).mean()


def compactness(shapes: Tensor, class_mask: Tensor) -> Tensor:
    """The root mean square distance of the points from their centroid. Since the view is fixed, it limits depth."""
    squared = (shapes - masked_mean(shapes, class_mask)).square().sum(1, keepdim=True)
    return (masked_mean(squared, class_mask) + _MIN_LENGTH**2).sqrt().mean()


def labelled_depth(depth: Tensor, target: Tensor, visible: Tensor, truth: Tensor, defined: Tensor) -> Mean:
    """The distance of depths (B, 1, N) from those of `truth` (B, 3, N), at the scale of the 2D `target`."""
    offsets = depth - scaled_like(target, truth, defined & visible)[:, 2:]
    return Mean(torch.where(defined, (offsets - masked_mean(offsets, defined)).abs()[:, 0], 0).sum(), defined.sum())


def _penalties(found: Tensor, wanted: Tensor, scale: float) -> Tensor:
    """The pseudo-Huber distance (B, 1, N) of each point."""
    return pseudo_huber((found - wanted).square().sum(1, keepdim=True), scale)
