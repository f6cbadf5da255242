"""The adversarial losses, and those that tie the painter to its input."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cyclegan.config import GanMode
from cyclegan.methods.painter.edit import Edit
from cyclegan.networks.layers import at_least_float32
from cyclegan.pixels import as_channels
from cyclegan.scoring.distances import scene_correlation

_SCENE_WEIGHT = 2.0
_SCENE_SIDE = 24  # cells along a crop, which are about those of the score along a whole image
_SATURATION, _SMOOTHNESS, _OUTSIDE = 0.002, 1.0, 0.2  # weights in `gate_loss`
_EDGE_FALLOFF = 8.0


def gan_loss(mode: GanMode, scores: Tensor, real: bool, weights: Tensor | None = None) -> Tensor:
    """How far a discriminator's raw scores are from saying `real`."""
    scores = at_least_float32(scores)
    if mode == "lsgan":
        losses = (scores - float(real)).square()
    else:
        against = -scores if real else scores
        losses = F.softplus(against) if mode == "vanilla" else against
    return (losses if weights is None else losses * weights).mean()


@torch.compiler.disable  # type: ignore[untyped-decorator]  # the compiler has no second derivatives
@torch.enable_grad()
def gradient_penalty(discriminator: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """The mean of (|gradient of the summed scores| - 1)², at a random point between each real and fake."""
    height, width = min(real.shape[-2], fake.shape[-2]), min(real.shape[-1], fake.shape[-1])
    real, fake = real[..., :height, :width], fake[..., :height, :width]  # uncropped images differ in size
    share = torch.rand(len(real), 1, 1, 1, device=real.device, dtype=real.dtype)
    between = (share * real + (1 - share) * fake).requires_grad_()
    (gradient,) = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
    norms: Tensor = (gradient.flatten(1) + 1e-16).norm(dim=1)
    return (norms - 1).square().mean()


def change_loss(fake: Tensor, source: Tensor) -> Tensor:
    return F.l1_loss(fake, as_channels(source, fake.shape[1]))


def scene_loss(fake: Tensor, source: Tensor, least: float) -> Tensor:
    """By how much each image's layout correlates less with its input's than `least`."""
    return _SCENE_WEIGHT * (least - scene_correlation(fake, source, _SCENE_SIDE)).relu().mean()


def structure_loss(fake: Tensor, source: Tensor) -> Tensor:
    """One less the correlation of where the two images have edges, in whatever colours."""

    def edges(images: Tensor) -> Tensor:
        down, across = (steps.mean(dim=1, keepdim=True) for steps in _steps(F.avg_pool2d(images, 2)))
        return torch.cat([F.avg_pool2d(down[..., :-1], 2), F.avg_pool2d(across[..., :-1, :], 2)], dim=-1).flatten(1)

    first, second = (one - one.mean(dim=1, keepdim=True) for one in (edges(fake), edges(source)))
    return 1 - F.cosine_similarity(first, second).mean()


def gate_loss(edit: Edit, source: Tensor, guess: Tensor | None, opening: float) -> Tensor:
    """Keeps a gate able to learn. With a prior's `guess`, it follows that and ends at edges; without, it opens.

    `opening` weighs the pull to open.
    """
    loss = _SATURATION * edit.gate.square().mean()
    if guess is None:
        return loss + opening * F.softplus(-edit.gate).mean()
    # The guess is coarse, so between these two it has no say.
    outside, inside = (1 - 4 * guess).relu(), (4 * guess - 2).relu()
    loss = loss + (_OUTSIDE * outside * F.softplus(edit.gate) + opening * inside * F.softplus(-edit.gate)).mean()
    for of_gate, of_image in zip(_steps(F.avg_pool2d(edit.cover, 2)), _steps(F.avg_pool2d(source, 2)), strict=True):
        loss = loss + _SMOOTHNESS * (of_gate * (-_EDGE_FALLOFF * of_image.mean(dim=1, keepdim=True)).exp()).mean()
    return loss


def _steps(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The sizes of the differences between neighbours, down and across."""
    return maps.diff(dim=2).abs(), maps.diff(dim=3).abs()
