"""pix2pix: L1 to the other image of a pair, and a discriminator that sees the input beside the output."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.api import Batch
from accelvision_common.training import Losses
from cyclegan.config import OTHER
from cyclegan.networks.layers import call_frozen
from cyclegan.networks.losses import gan_loss, gradient_penalty
from cyclegan.networks.tensors import to_signed
from cyclegan.task import TranslationTask


class Pix2Pix(TranslationTask):
    def forward(self, batch: Batch) -> Losses:
        """The original's losses. Unlike there, the generator's loss uses the discriminator from before its update."""
        losses: dict[str, Tensor] = {}
        for side in self.sources:
            source, target = to_signed(batch[side]), to_signed(batch[OTHER[side]])
            fake = self.get_submodule(f"G_{side}")(source)
            pairs = (torch.cat([source, image], dim=1) for image in (target, fake))
            named = self._adversarial(self.get_submodule(f"D_{side}"), *pairs)
            named["l1"] = self.config.loss.l1 * F.l1_loss(fake, target)
            losses |= {f"{name}_{side}": loss for name, loss in named.items()}
        return losses

    def _adversarial(self, discriminator: nn.Module, real: Tensor, fake: Tensor) -> dict[str, Tensor]:
        mode, penalty = self.config.loss.gan, self.config.loss.gradient_penalty
        on_fake, on_real = discriminator(fake.detach()), discriminator(real)
        losses = {
            "D": (gan_loss(mode, on_fake, real=False) + gan_loss(mode, on_real, real=True)) / 2,
            "G": gan_loss(mode, call_frozen(discriminator, fake), real=True),
        }
        if mode == "wgangp" and penalty:
            losses["penalty"] = penalty * gradient_penalty(discriminator, real, fake.detach())
        return losses
