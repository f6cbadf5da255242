"""Training and validation batches. Their keys `A` and `B` hold uint8 images (N, C, H, W)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import Batch, ImageFile, SampleKey, Samples, to_tensor
from accelvision_common.media import PixelCache
from cyclegan.config import Half
from cyclegan.data.transforms import Placement, Preprocess
from cyclegan.pixels import grey_or_rgb, half_of

_LONGEST_SCORED_SIDE = 512  # pixels; scoring huge images at full size would take longer than training


@dataclass(frozen=True)
class DomainImage:
    """An image of one domain: a file, or one half of it."""

    file: ImageFile
    half: Half | None = None

    def rgb(self) -> Image.Image:
        return half_of(self.file.rgb(), self.half)


@dataclass(frozen=True)
class Domains:
    """The images of one split."""

    a: Sequence[DomainImage]
    b: Sequence[DomainImage]
    aligned: bool = False
    """Whether the images of A and B at the same index get the same crop and flip in training."""
    paired: bool = False
    """Whether each image of B is the target for the image of A at the same index, which gives an L1 score."""
    same_names: bool = False
    """Whether the files of A and B have the same names and sizes, so that they might be pairs."""


class TrainingSamples(Samples):
    """An epoch has as many pairs as the larger domain has images: each A in turn, with a random B."""

    def __init__(self, domains: Domains, channels: tuple[int, int], preprocess: Preprocess, shuffle: bool) -> None:
        self._domains, self._channels, self._preprocess, self._shuffle = domains, channels, preprocess, shuffle
        self._cache = PixelCache()
        self.max_batch_size = None if preprocess.crops else 1

    def __len__(self) -> int:
        return max(len(self._domains.a), len(self._domains.b))

    def describe(self, key: SampleKey) -> str:
        return " with ".join(image.file.location for image, _ in self._pair(key))

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        sides = zip("AB", self._channels, zip(*map(self._pair, keys), strict=True), strict=True)
        return {
            side: torch.stack([self._load(image, placement, channels) for image, placement in picks])
            for side, channels, picks in sides
        }

    def _pair(self, key: SampleKey) -> tuple[tuple[DomainImage, Placement], tuple[DomainImage, Placement]]:
        a, b, aligned, rng = self._domains.a, self._domains.b, self._domains.aligned, key.rng()
        partner = int(rng.integers(len(b))) if self._shuffle and not aligned else key.index % len(b)
        placement = self._preprocess.sample(rng)
        return (a[key.index % len(a)], placement), (b[partner], placement if aligned else self._preprocess.sample(rng))

    def _load(self, image: DomainImage, placement: Placement, channels: int) -> Tensor:
        scaled = self._cache.get((image, channels), lambda: self._preprocess.scale(grey_or_rgb(image.rgb(), channels)))
        return to_tensor(self._preprocess.finish(scaled, placement))


class ScoredSamples(Samples):
    """Adds `whole_A` and `whole_B`: lists of uncropped images (C, H, W), in which each one occurs once.

    `A` and `B`, in which the smaller domain repeats, are present only with `preprocess`.
    """

    def __init__(self, domains: Domains, channels: tuple[int, int], preprocess: Preprocess | None = None) -> None:
        self._sides = {"A": (domains.a, channels[0]), "B": (domains.b, channels[1])}
        self.domains, self._preprocess = domains, preprocess
        self.max_batch_size = None if preprocess is None or preprocess.crops else 1
        # Sample i is the i-th image of each domain, where there is one.
        names = ([f"{side}/{image.file.name}" for image in images] for side, (images, _) in self._sides.items())
        self.ids = [" + ".join(filter(None, pair)) for pair in zip_longest(*names)]

    def __len__(self) -> int:
        return max(len(images) for images, _ in self._sides.values())

    def describe(self, key: SampleKey) -> str:
        return " with ".join(images[key.index % len(images)].file.location for images, _ in self._sides.values())

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        batch: dict[str, Any] = {"paired": self.domains.paired}
        for side, (images, channels) in self._sides.items():
            whole, centred = [], []
            for key in keys:  # one at a time, since images may be huge
                image = grey_or_rgb(images[key.index % len(images)].rgb(), channels)
                if key.index < len(images):
                    whole.append(_reduced(image))
                if preprocess := self._preprocess:
                    centred.append(to_tensor(preprocess.finish(preprocess.scale(image), Placement())))
            batch[f"whole_{side}"] = whole
            if centred:
                batch[side] = torch.stack(centred)
        return batch


def _reduced(image: Image.Image) -> Tensor:
    scale = min(_LONGEST_SCORED_SIDE / max(image.size), 1)
    size = (max(round(image.width * scale), 1), max(round(image.height * scale), 1))
    return to_tensor(image.resize(size, Image.Resampling.BICUBIC))
