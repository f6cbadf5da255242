"""CycleGAN as a task for the engine."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch, Data
from accelvision_common.drawing import contact_sheet
from accelvision_common.errors import require
from accelvision_common.optim import build_optimizer
from accelvision_common.settings import to_dict
from accelvision_common.storage.tensors import under
from accelvision_common.task import Goal, Losses, Measures, OptimizerSpec, Picture, Stage, Task
from cyclegan.config import BUILTIN_FEATURES, Config
from cyclegan.losses import gan_loss, gradient_penalty
from cyclegan.metrics import FeatureNetwork, Translate, TranslationScorer
from cyclegan.model.layers import initialize, trainable
from cyclegan.model.pool import ImagePool
from cyclegan.model.spec import NETWORKS, ModelSpec
from cyclegan.original.checkpoints import read_any
from cyclegan.pixels import to_bytes, to_signed
from cyclegan.predict import Translator
from cyclegan.schedules import lr_factor

_NO_FEATURES = "Give a local copy with --score.weights FILE, or start a run with --score.features builtin."


class CycleGAN(Task):
    goal = Goal("kid", higher_is_better=False)
    helpers = ("features",)

    def __init__(self, config: Config, data: Data) -> None:
        super().__init__()
        self.config, self.data, self.spec = config, data, ModelSpec.of(config, *data.pixel_mappings)
        self.G_A, self.G_B, self.D_A, self.D_B = (self.spec.build(name) for name in NETWORKS)
        initialize(self, config.init_type, config.init_gain)
        self.pools = {"A": ImagePool(config.pool_size), "B": ImagePool(config.pool_size)}
        self.features: FeatureNetwork | None = None
        if data.val is not None or data.test is not None:
            self.features = self._feature_network(pretrained=False)

    def _feature_network(self, pretrained: bool = True) -> FeatureNetwork:
        score = self.config.score
        return FeatureNetwork(score.features, score.size, score.weights, _NO_FEATURES, pretrained)

    def pretrained_parts(self) -> dict[str, Callable[[], nn.Module]]:
        is_published = self.features is not None and self.config.score.features != BUILTIN_FEATURES
        return {"features": self._feature_network} if is_published else {}

    def stages(self) -> list[Stage]:
        config = self.config

        def adam(lr: float, *networks: nn.Module) -> OptimizerSpec:
            parameters = [parameter for network in networks for parameter in trainable(network)]
            schedule = partial(lr_factor, config.schedule)
            return build_optimizer(parameters, "adam", lr, schedule, betas=(config.beta1, 0.999))

        discriminator_lr = config.lr if config.discriminator_lr is None else config.discriminator_lr
        optimizers = {
            "generators": adam(config.lr, self.G_A, self.G_B),
            "discriminators": adam(discriminator_lr, self.D_A, self.D_B),
        }
        stage = Stage(
            name="main",
            samples=self.data.train,
            optimizers=optimizers,
            epochs=config.schedule.epochs,
            clip_each=True,
            shuffle=config.shuffle,
        )
        return [stage]

    def forward(self, batch: Batch) -> Losses:
        """The losses of both sides.

        The original steps the generators, then the discriminators, but each on what the other was before its
        step. One backward pass over the sum gives the same update, as each side is detached from the other.
        """
        weights, merge = self.config.loss, self.config.generator.norm != "batch"
        a, b = to_signed(batch["A"]), to_signed(batch["B"])
        fake_b = self.G_A(a)
        rec_a, fake_a, *same_a = _each(self.G_B, [fake_b, b, a] if weights.identity else [fake_b, b], merge)
        rec_b, *same_b = _each(self.G_A, [fake_a, b] if weights.identity else [fake_a], merge)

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
        frozen_discriminator = {key: parameter.detach() for key, parameter in discriminator.named_parameters()}
        generator_loss = gan_loss(mode, functional_call(discriminator, frozen_discriminator, (fake,)), real=True)

        shown = pool.exchange(fake.detach()) if self.training else fake.detach()
        on_real, on_fake = _each(discriminator, [real, shown], merge=self.config.discriminator.norm != "batch")
        discriminator_loss = (gan_loss(mode, on_real, real=True) + gan_loss(mode, on_fake, real=False)) / 2
        losses = {f"D_{name}": discriminator_loss, f"G_{name}": generator_loss}
        if mode == "wgangp" and penalty:
            losses[f"penalty_{name}"] = penalty * gradient_penalty(discriminator, real, shown)
        return losses

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        return {}  # every loss is a plain mean

    def evaluate(self, batch: Batch) -> Measures:
        return self._scorer().evaluate(batch)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return self._scorer().summarize(gathered)

    def _scorer(self) -> TranslationScorer:
        assert self.features is not None
        return TranslationScorer(self._translators(), self.features)

    def _translators(self) -> dict[str, Translate]:
        return {"AtoB": Translator(self.G_A, self.spec).translate, "BtoA": Translator(self.G_B, self.spec).translate}

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        translators, pictures = self._translators(), {}
        for source, target in ("AB", "BA"):
            inputs = list(batch.get(f"whole_{source}") or batch[source])
            fakes = translators[f"{source}to{target}"](inputs)
            returned = translators[f"{target}to{source}"](fakes)
            rows = {
                f"real {source}": [to_image(picture) for picture in inputs],
                f"translated to {target}": [to_image(to_bytes(fake)) for fake in fakes],
                f"and back to {source}": [to_image(to_bytes(picture)) for picture in returned],
            }
            pictures[f"{source}to{target}"] = Picture(contact_sheet(rows))
        return pictures

    def model_settings(self) -> dict[str, Any]:
        return dict(to_dict(self.spec))

    def local_state(self) -> dict[str, Tensor]:
        pools = self.pools.items()
        return {f"pool_{side}/{slot}": fake for side, pool in pools for slot, fake in enumerate(pool.pictures)}

    def load_local_state(self, state: Mapping[str, Tensor]) -> None:
        for side, pool in self.pools.items():
            slots = under(f"pool_{side}/", state)
            pool.pictures = [slots[str(slot)] for slot in range(len(slots))]

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        model = read_any(path)
        theirs, ours = model.spec.generator, self.spec.generator
        # Neither setting shows in the weights' names or shapes, and with the wrong one they draw nonsense.
        for setting in ("padding", "upsampling"):
            require(
                theirs.arch != ours.arch or getattr(theirs, setting) == getattr(ours, setting),
                f"{path} was trained with other {setting}. Pass --generator.{setting} {getattr(theirs, setting)}.",
            )
        return model.weights


def _each(network: nn.Module, inputs: list[Tensor], merge: bool) -> list[Tensor]:
    """`network` on each input: in one call if `merge`, which batch statistics forbid, and their shapes agree."""
    if merge and all(x.shape == inputs[0].shape for x in inputs):
        return list(network(torch.cat(inputs)).chunk(len(inputs)))
    return [network(x) for x in inputs]
