"""The adversarial losses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cyclegan.networks.config import GanMode
from cyclegan.networks.tensors import at_least_float32


def gan_loss(mode: GanMode, scores: Tensor, real: bool, weights: Tensor | None = None) -> Tensor:
    """The loss of a discriminator's raw scores against the label `real`."""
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
