"""Batches. `A` and `B` are uint8 (N, C, H, W), sized for the losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.data.samples import Batch, SampleKey, Samples
from accelvision_common.media.arrays import to_tensor
from accelvision_common.media.images import ImageFile
from accelvision_common.media.pixel_cache import PixelCache
from cyclegan.config import Half
from cyclegan.data.transforms import Placement, Preprocess
from cyclegan.pixels import half_of, in_channels

_LONGEST_SCORED_SIDE = 512  # pixels; scoring huge photos whole would take longer than training


@dataclass(frozen=True)
class Photo:
    """An image of one domain: a file, or one half of it."""

    file: ImageFile
    half: Half | None = None

    def rgb(self) -> Image.Image:
        return half_of(self.file.rgb(), self.half)


@dataclass(frozen=True)
class Domains:
    """The images of one split."""

    a: Sequence[Photo]
    b: Sequence[Photo]
    aligned: bool = False
    """Whether each A shares its crop and its flip, in training, with the B in its place."""
    paired: bool = False
    """Whether each B is the true translation of the A in its place, which gives an L1 score."""
    same_names: bool = False
    """Whether the files of A and B have the same names and sizes, so that they might be pairs."""


class TrainingPairs(Samples):
    """An epoch has as many pairs as the larger domain has images: each A in turn, with a random B."""

    def __init__(self, domains: Domains, channels: tuple[int, int], preprocess: Preprocess, shuffle: bool) -> None:
        self._domains, self._channels, self._preprocess, self._shuffle = (domains, channels, preprocess, shuffle)
        self._cache = PixelCache()
        self.max_batch_size = None if preprocess.crops else 1

    def __len__(self) -> int:
        return max(len(self._domains.a), len(self._domains.b))

    def describe(self, key: SampleKey) -> str:
        return " with ".join(photo.file.location for photo, _ in self._pair(key))

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        sides = zip("AB", self._channels, zip(*map(self._pair, keys), strict=True), strict=True)
        return {
            side: torch.stack([self._load(photo, placement, channels) for photo, placement in picks])
            for side, channels, picks in sides
        }

    def _pair(self, key: SampleKey) -> tuple[tuple[Photo, Placement], tuple[Photo, Placement]]:
        a, b, aligned, rng = self._domains.a, self._domains.b, self._domains.aligned, key.rng()
        partner = int(rng.integers(len(b))) if self._shuffle and not aligned else key.index % len(b)
        placement = self._preprocess.sample(rng)
        return (a[key.index % len(a)], placement), (b[partner], placement if aligned else self._preprocess.sample(rng))

    def _load(self, photo: Photo, placement: Placement, channels: int) -> Tensor:
        scaled = self._cache.get((photo, channels), lambda: self._preprocess.scale(in_channels(photo.rgb(), channels)))
        return to_tensor(self._preprocess.finish(scaled, placement))


class ScoredPairs(Samples):
    """Adds `whole_A` and `whole_B`: lists of uncropped images (C, H, W), in which each one occurs once.

    `A` and `B`, in which the smaller domain repeats, are there only with `preprocess`.
    """

    def __init__(self, domains: Domains, channels: tuple[int, int], preprocess: Preprocess | None = None) -> None:
        self._sides = {"A": (domains.a, channels[0]), "B": (domains.b, channels[1])}
        self.domains, self._preprocess = domains, preprocess
        self.max_batch_size = None if preprocess is None or preprocess.crops else 1
        # Sample i is the i-th image of each domain that has so many.
        names = ([f"{side}/{photo.file.name}" for photo in photos] for side, (photos, _) in self._sides.items())
        self.ids = [" + ".join(filter(None, pair)) for pair in zip_longest(*names)]

    def __len__(self) -> int:
        return max(len(photos) for photos, _ in self._sides.values())

    def describe(self, key: SampleKey) -> str:
        return " with ".join(photos[key.index % len(photos)].file.location for photos, _ in self._sides.values())

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        batch: dict[str, Any] = {"paired": self.domains.paired}
        for side, (photos, channels) in self._sides.items():
            whole, centred = [], []
            for key in keys:  # one at a time, since photos may be huge
                image = in_channels(photos[key.index % len(photos)].rgb(), channels)
                if key.index < len(photos):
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
