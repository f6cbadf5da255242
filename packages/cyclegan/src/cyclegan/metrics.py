"""KID, FID, cycle error and paired L1."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from accelvision_common.data.pixels import to_image, to_tensor
from accelvision_common.data.samples import Batch
from accelvision_common.pretrained import Normalize, create_pretrained, create_untrained
from accelvision_common.task import Measures
from cyclegan.config import BUILTIN_FEATURES
from cyclegan.pixels import to_bytes, to_signed

Translate = Callable[[Sequence[Tensor]], list[Tensor]]
"""A predictor's `translate`."""

_SOURCES = {"AtoB": ("A", "B"), "BtoA": ("B", "A")}


def kid(x: Tensor, y: Tensor) -> float:
    """The unbiased squared MMD between two sets of features (n, D), with the kernel (x.y / D + 1)³."""

    def kernel_mean(u: Tensor, v: Tensor) -> float:
        # In strips, so that memory does not grow with the square of the count.
        total = sum(float(((strip @ v.T / u.shape[1] + 1) ** 3).sum()) for strip in u.split(1024))
        if u is not v:
            return total / (len(u) * len(v))
        own = float(((u.square().mean(dim=1) + 1) ** 3).sum())
        return (total - own) / (len(u) * (len(u) - 1))

    x, y = x.double(), y.to(torch.float64, copy=True)
    return kernel_mean(x, x) + kernel_mean(y, y) - 2 * kernel_mean(x, y)


def fid(x: Tensor, y: Tensor) -> float:
    """The Fréchet distance between Gaussians fitted to two sets of features (n, D)."""
    x, y = x.double(), y.double()
    # Factors R with covariance R'R. The trace of the root of the covariances' product is then a nuclear norm,
    # which stays exact when there are fewer samples than features.
    a, b = (torch.linalg.qr((z - z.mean(dim=0)) / math.sqrt(len(z) - 1), mode="r").R for z in (x, y))
    spread = a.square().sum() + b.square().sum() - 2 * torch.linalg.svdvals(a @ b.T).sum()
    return float((x.mean(dim=0) - y.mean(dim=0)).square().sum() + spread)


class FeatureNetwork(nn.Module):
    """Maps pictures to the features that KID and FID compare."""

    def __init__(self, name: str, size: int, weights: Path | None, remedy: str, pretrained: bool = True) -> None:
        super().__init__()
        self.size = size
        if name == BUILTIN_FEATURES:
            self.input_size, self.normalize, self.network = size, Normalize(), _random_network()
        else:
            create = partial(create_pretrained, weights=weights, remedy=remedy) if pretrained else create_untrained
            self.network = create(name, num_classes=0)
            recipe = getattr(self.network, "pretrained_cfg")  # noqa: B009 - which nn.Module's type lacks
            self.input_size, self.normalize = (recipe["input_size"][-1], Normalize(recipe["mean"], recipe["std"]))
        self.eval()

    def forward(self, pictures: Sequence[Tensor]) -> Tensor:
        """Features (n, D) of uint8 pictures (C, H, W), which may differ in size."""
        square = (self.size, self.size)
        reduced = [to_image(picture).convert("RGB").resize(square, Image.Resampling.BICUBIC) for picture in pictures]
        batch = torch.stack([to_tensor(image) for image in reduced]).to(pictures[0].device) / 255
        features: Tensor = self.network(self.normalize(F.interpolate(batch, self.input_size, mode="bilinear")))
        return features


def _random_network() -> nn.Module:
    """Random filters tell colours and textures apart well enough to follow a demo."""
    random = np.random.RandomState(0)  # its stream is frozen across NumPy releases
    layers: list[nn.Module] = []
    for before, after in ((3, 32), (32, 64), (64, 128)):
        convolution = nn.Conv2d(before, after, 3, 2, 1, bias=False)
        weight = random.normal(0, math.sqrt(2 / (9 * before)), convolution.weight.shape)
        convolution.weight.data.copy_(torch.from_numpy(weight))
        layers += [convolution, nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class TranslationScorer:
    """Scores the pictures that `predict` would write, in each direction that there is a generator for."""

    def __init__(self, translators: Mapping[str, Translate], features: FeatureNetwork) -> None:
        self._translators, self._features = translators, features

    def evaluate(self, batch: Batch) -> Measures:
        measures = {f"real_{side}": self._features(pictures) for side in "AB" if (pictures := batch[f"whole_{side}"])}
        for direction, translate in self._translators.items():
            source, target = _SOURCES[direction]
            if not (inputs := batch[f"whole_{source}"]):
                continue
            fakes = translate(inputs)
            measures[f"fake_{direction}"] = self._features([to_bytes(fake) for fake in fakes])
            if back := self._translators.get(f"{target}to{source}"):
                measures[f"cycle_l1_{source}"] = _l1(back(fakes), inputs)
            if batch["paired"]:
                measures[f"l1_{direction}"] = _l1(fakes, batch[f"whole_{target}"])
        return measures

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        groups: dict[str, dict[str, float]] = {"kid": {}, "fid": {}, "cycle_l1": {}, "l1": {}}
        for direction in self._translators:
            source, target = _SOURCES[direction]
            fake, real = gathered[f"fake_{direction}"], gathered[f"real_{target}"]
            groups["kid"][direction], groups["fid"][direction] = kid(fake, real), fid(fake, real)
            for metric, part in (("cycle_l1", source), ("l1", direction)):
                if f"{metric}_{part}" in gathered:
                    groups[metric][part] = float(gathered[f"{metric}_{part}"].double().mean())
        scores = {}
        for metric, parts in groups.items():
            if parts:
                scores[metric] = sum(parts.values()) / len(parts)
                scores |= {f"{metric}_{part}": value for part, value in parts.items()}
        # Of returning the input unchanged, which is the same in both directions.
        return scores | {"baseline_kid": kid(gathered["real_A"], gathered["real_B"])}


def _l1(outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Each picture's mean error, on the scale of [-1, 1]."""
    return torch.stack([F.l1_loss(a, to_signed(b)) for a, b in zip(outputs, targets, strict=True)])
