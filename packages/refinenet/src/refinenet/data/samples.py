"""Batches. `image` is uint8, and `labels` holds int16 classes with `VOID` for ignored pixels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import Batch, SampleKey, Samples, to_tensor
from accelvision_common.data import whole_images_per_batch
from accelvision_common.data.annotations import ImageGeometry
from accelvision_common.media import PixelCache, PixelMapping
from refinenet.config import Config
from refinenet.data.augmentation import Augmentation
from refinenet.data.masks import read_mask
from refinenet.data.records import Pair
from refinenet.segmentation.labels import VOID, Labels


class Loader:
    """Decodes pairs, through one cache for all splits and stages."""

    def __init__(self, labels: Labels, mapping: PixelMapping) -> None:
        self.labels, self._mapping, self._cache = labels, mapping, PixelCache()

    def image(self, pair: Pair) -> Image.Image:
        """The upright image."""
        return self._cache.get(pair.image, replace(pair.image, mapping=self._mapping).rgb)

    def classes(self, pair: Pair) -> Image.Image:
        """The class of each pixel, as a 32-bit image."""

        def decode() -> Image.Image:
            geometry, _ = ImageGeometry.examine(pair.image)
            return Image.fromarray(read_mask(pair, geometry).classes(self.labels))

        return self._cache.get(pair, decode)


def training_samples(
    config: Config, pixels: Mapping[Pair, Counter[int]], pairs: Sequence[Pair], load: Loader, augment: Augmentation
) -> Samples:
    return Crops(pixels, pairs, load, augment)


class Crops(Samples):
    """Augmented squares: `image` is (N, C, S, S) and `labels` (N, S, S)."""

    def __init__(self, pixels: Mapping[Pair, Counter[int]], pairs: Sequence[Pair], load: Loader, augment: Augmentation):
        self._pairs, self._load, self._augment = pairs, load, augment
        self._rare = RareClasses([pixels[pair] for pair in pairs]) if augment.config.rare_chance else None

    def __len__(self) -> int:
        return len(self._pairs)

    def describe(self, key: SampleKey) -> str:
        return self._choose(key, key.rng())[0].image.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, labels = zip(*map(self._crop, keys), strict=True)
        return {"image": torch.stack(images).contiguous(), "labels": torch.stack(labels)}

    def _crop(self, key: SampleKey) -> tuple[Tensor, Tensor]:
        rng = key.rng()
        pair, around = self._choose(key, rng)
        image, classes = self._augment(self._load.image(pair), self._load.classes(pair), rng, around)
        labels = torch.from_numpy(np.array(classes, np.int16))
        return self._augment.distortions(to_tensor(image), labels, rng, self._augment.fill, VOID)

    def _choose(self, key: SampleKey, rng: np.random.Generator) -> tuple[Pair, int | None]:
        if self._rare is not None and rng.random() < self._augment.config.rare_chance:
            index, around = self._rare.sample(rng)
            return self._pairs[index], around
        return self._pairs[key.index], None


class RareClasses:
    """Draws a class, favouring rare ones, and then an image, favouring those with many pixels of that class.

    Both use square roots, so that neither the rarest class nor its largest object takes all the draws.
    """

    def __init__(self, pixels: Sequence[Counter[int]]) -> None:
        found = defaultdict(list)
        for index, counts in enumerate(pixels):
            for label in counts.keys() - {VOID}:
                found[label].append((index, counts[label]))
        self._images = {label: np.array(found[label]).T for label in sorted(found)}  # each: indices, pixels
        # A class in fewer than 20 images is drawn less often, because those images would only be memorised.
        odds = np.array([min(len(counts), 20) / np.sqrt(counts.sum()) for _, counts in self._images.values()])
        self._chances = odds / odds.sum()

    def sample(self, rng: np.random.Generator) -> tuple[int, int]:
        label = int(rng.choice(list(self._images), p=self._chances))
        indices, counts = self._images[label]
        return int(rng.choice(indices, p=np.sqrt(counts) / np.sqrt(counts).sum())), label


class WholeImages(Samples):
    """Images at their own sizes: `image` is a list of (C, H, W), and `labels` of (H, W)."""

    def __init__(self, pairs: Sequence[Pair], sizes: Sequence[tuple[int, int]], load: Loader) -> None:
        self._pairs, self._load, self.labels = pairs, load, load.labels
        self.max_batch_size = whole_images_per_batch(sizes)

    def __len__(self) -> int:
        return len(self._pairs)

    def describe(self, key: SampleKey) -> str:
        return self._pairs[key.index].image.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        pairs = [self._pairs[key.index] for key in keys]
        # The labels come first, because decoding them needs the most memory.
        labels = [to_tensor(self._load.classes(pair))[0].short() for pair in pairs]
        return {"image": [to_tensor(self._load.image(pair)) for pair in pairs], "labels": labels}
