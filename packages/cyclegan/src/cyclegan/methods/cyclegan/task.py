"""CycleGAN: two generators that undo each other, and a discriminator for each domain."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.api import Batch
from accelvision_common.data import Data
from accelvision_common.storage import under
from accelvision_common.training import Losses
from cyclegan.config import Config
from cyclegan.methods.cyclegan.pool import ImagePool
from cyclegan.networks.layers import call_frozen
from cyclegan.networks.losses import gan_loss, gradient_penalty
from cyclegan.networks.tensors import to_signed
from cyclegan.task import TranslationTask


class CycleGAN(TranslationTask):
    G_A: nn.Module
    G_B: nn.Module
    D_A: nn.Module
    D_B: nn.Module

    def __init__(self, config: Config, data: Data) -> None:
        super().__init__(config, data)
        self.pools = {"A": ImagePool(config.pool_size), "B": ImagePool(config.pool_size)}

    def forward(self, batch: Batch) -> Losses:
        """The losses of the generators and of the discriminators.

        The original steps the generators, then the discriminators, each against the other's weights from before
        the step. One backward pass over the sum gives the same update, since each is detached from the other.
        """
        weights, merge = self.config.loss, self.config.generator.norm != "batch"
        a, b = to_signed(batch["A"]), to_signed(batch["B"])
        fake_b = self.G_A(a)
        rec_a, fake_a, *same_a = _call_on_each(self.G_B, [fake_b, b, a] if weights.identity else [fake_b, b], merge)
        rec_b, *same_b = _call_on_each(self.G_A, [fake_a, b] if weights.identity else [fake_a], merge)

        losses = self._adversarial("A", self.D_A, real=b, fake=fake_b, pool=self.pools["B"])
        losses["cycle_A"] = weights.cycle_a * F.l1_loss(rec_a, a)
        if weights.identity:
            losses["idt_A"] = weights.cycle_b * weights.identity * F.l1_loss(same_b[0], b)
        losses |= self._adversarial("B", self.D_B, real=a, fake=fake_a, pool=self.pools["A"])
        losses["cycle_B"] = weights.cycle_b * F.l1_loss(rec_b, b)
        if weights.identity:
            losses["idt_B"] = weights.cycle_a * weights.identity * F.l1_loss(same_a[0], a)
        if weights.change:
            losses["change_A"] = weights.change * F.l1_loss(fake_b, a)
            losses["change_B"] = weights.change * F.l1_loss(fake_a, b)
        return losses

    def _adversarial(
        self, name: str, discriminator: nn.Module, real: Tensor, fake: Tensor, pool: ImagePool
    ) -> dict[str, Tensor]:
        mode, penalty = self.config.loss.gan, self.config.loss.gradient_penalty
        generator_loss = gan_loss(mode, call_frozen(discriminator, fake), real=True)

        shown = pool.exchange(fake.detach()) if self.training else fake.detach()
        on_real, on_fake = _call_on_each(discriminator, [real, shown], merge=self.config.discriminator.norm != "batch")
        discriminator_loss = (gan_loss(mode, on_real, real=True) + gan_loss(mode, on_fake, real=False)) / 2
        losses = {f"D_{name}": discriminator_loss, f"G_{name}": generator_loss}
        if mode == "wgangp" and penalty:
            losses[f"penalty_{name}"] = penalty * gradient_penalty(discriminator, real, shown)
        return losses

    def local_state(self) -> dict[str, Tensor]:
        pools = self.pools.items()
        return {f"pool_{side}/{slot}": fake for side, pool in pools for slot, fake in enumerate(pool.images)}

    def load_local_state(self, state: Mapping[str, Tensor]) -> None:
        for side, pool in self.pools.items():
            slots = under(f"pool_{side}/", state)
            pool.images = [slots[str(slot)] for slot in range(len(slots))]


def _call_on_each(network: nn.Module, inputs: list[Tensor], merge: bool) -> list[Tensor]:
    """The output for each input. With `merge`, which batch norm rules out, inputs of one shape share a call."""
    if merge and all(x.shape == inputs[0].shape for x in inputs):
        return list(network(torch.cat(inputs)).chunk(len(inputs)))
    return [network(x) for x in inputs]
