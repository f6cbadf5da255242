"""Training crops for a frozen encoder whose features are cached.

The encoder sees a fixed set of views: whole images, each scaled and recoloured in one way. A crop is a window on a
view's grid of patches, so that its features can be cut from the view's.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import Batch, SampleKey, Samples, to_tensor
from accelvision_common.inference import scale_to_shorter_side
from accelvision_common.media import PixelCache, random_jitter
from refinenet.config import Config
from refinenet.data.augmentation import Augmentation, draw_pixel
from refinenet.data.records import Pair
from refinenet.data.samples import Crops, Loader, RareClasses
from refinenet.segmentation.labels import VOID


def training_samples(
    config: Config, pixels: Mapping[Pair, Counter[int]], pairs: Sequence[Pair], load: Loader, augment: Augmentation
) -> Samples:
    if config.augment.views:
        return ViewCrops(pixels, pairs, load, augment, config.decoder.patch_stride, config.seed)
    return Crops(pixels, pairs, load, augment)


class Window(NamedTuple):
    """Where a crop lies in a view, in patches, and the axes along which it was then flipped."""

    view: int
    row: int
    column: int
    side: int
    flips: Sequence[int]

    def crop(self, features: Tensor) -> Tensor:
        """Crop the view's features (C, rows, columns). Flipped features approximate those of a flipped image."""
        window = features[:, self.row : self.row + self.side, self.column : self.column + self.side]
        return window.flip(list(self.flips)) if self.flips else window


class ViewCrops(Samples):
    """A sample is a view. Batches are those of `Crops`, with a `Window` for each crop in `windows`."""

    def __init__(
        self,
        pixels: Mapping[Pair, Counter[int]],
        pairs: Sequence[Pair],
        load: Loader,
        augment: Augmentation,
        stride: int,
        seed: int,
    ) -> None:
        self._load, self._augment, self._stride, self._seed = load, augment, stride, seed
        self._side, count = augment.crop_size // stride, augment.config.views
        # The first view of each image is unaugmented. Each further round adds one augmented view.
        whole_rounds, rest = divmod(count, len(pairs))
        rounds = [
            *whole_rounds * [range(len(pairs))],
            class_balanced_subset([pixels[pair] for pair in pairs], rest, seed),
        ]
        self._views = [(pairs[index], variant) for variant, indices in enumerate(rounds) for index in indices]
        self._cache = PixelCache()
        self._rare = RareClasses([pixels[pair] for pair, _ in self._views])

    def __len__(self) -> int:
        return len(self._views)

    def describe(self, key: SampleKey) -> str:
        return self._views[self._choose(key, key.rng())[0]][0].image.location

    def whole(self, view: int) -> tuple[Tensor, bool]:
        """The uint8 image (C, H, W) of a view, and whether the encoder should see it mirrored."""
        (pair, variant), rng = self._views[view], self._rng(view)
        image, _ = self._reduced(pair)
        rows, columns = self._grid(image, variant, rng)
        scaled = image.resize((columns * self._stride, rows * self._stride), Image.Resampling.BICUBIC)
        pixels = to_tensor(random_jitter(scaled, self._augment.config.colour, rng) if variant else scaled)
        return self._augment.distortions.degrade(pixels, rng) if variant else pixels, self._is_mirrored(variant)

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        images, labels, windows = zip(*map(self._crop, keys), strict=True)
        return {"image": torch.stack(images).contiguous(), "labels": torch.stack(labels), "windows": list(windows)}

    def _crop(self, key: SampleKey) -> tuple[Tensor, Tensor, Window]:
        rng, config = key.rng(), self._augment.config
        view, around = self._choose(key, rng)
        pair, variant = self._views[view]
        image, classes = self._reduced(pair)
        rows, columns = self._grid(image, variant, self._rng(view))
        x, y = draw_pixel(classes, around, rng)
        row, column = self._start(rows, y, rng), self._start(columns, x, rng)
        box = (
            *(column * image.width / columns, row * image.height / rows),
            *((column + self._side) * image.width / columns, (row + self._side) * image.height / rows),
        )
        size = (self._side * self._stride,) * 2
        pixels = to_tensor(random_jitter(image.resize(size, Image.Resampling.BICUBIC, box), config.colour, rng))
        labels = torch.from_numpy(np.array(classes.resize(size, Image.Resampling.NEAREST, box), np.int16))
        flips = [axis for axis, on in ((-1, config.flip), (-2, config.vertical_flip)) if on and rng.random() < 0.5]
        pixels = self._augment.distortions.degrade(pixels.flip(flips), rng)
        return pixels, labels.flip(flips), Window(view, row, column, self._side, flips)

    def _reduced(self, pair: Pair) -> tuple[Image.Image, Image.Image]:
        """The image and its classes, shrunk to the largest size that a view needs, so that many fit in the cache."""

        def reduced(load: Callable[[Pair], Image.Image], resampling: Image.Resampling) -> Image.Image:
            image = load(pair)
            scale = self._augment.size * self._augment.high_scale / min(image.size)
            if not 0 < scale < 0.7:
                return image
            return image.resize((round(image.width * scale), round(image.height * scale)), resampling)

        return (
            self._cache.get(pair.image, partial(reduced, self._load.image, Image.Resampling.BICUBIC)),
            self._cache.get(pair, partial(reduced, self._load.classes, Image.Resampling.NEAREST)),
        )

    def _choose(self, key: SampleKey, rng: np.random.Generator) -> tuple[int, int | None]:
        return self._rare.sample(rng) if rng.random() < self._augment.config.rare_chance else (key.index, None)

    def _rng(self, view: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, view])

    def _is_mirrored(self, variant: int) -> bool:
        return self._augment.config.flip and variant % 2 == 1

    def _grid(self, image: Image.Image, variant: int, rng: np.random.Generator) -> tuple[int, int]:
        """The view's rows and columns of patches. It is stretched to a whole number of them, and to hold a crop."""
        augment = self._augment
        scale = scale_to_shorter_side(image.size, augment.size) if augment.size else 1
        scale *= rng.uniform(augment.low_scale, augment.high_scale) if variant else 1
        rows, columns = (max(round(side * scale / self._stride), self._side) for side in (image.height, image.width))
        return rows, columns

    def _start(self, patches: int, through: float | None, rng: np.random.Generator) -> int:
        """Draw a crop's first patch. The range extends past the edges, which would otherwise rarely be in a crop."""
        if through is None:
            start = int(rng.integers(-(self._side // 4), patches - self._side + self._side // 4 + 1))
        else:
            start = math.floor(through * patches - rng.uniform(0.15, 0.85) * self._side)
        return min(max(start, 0), patches - self._side)


def class_balanced_subset(pixels: Sequence[Counter[int]], count: int, seed: int) -> Sequence[int]:
    """Draw `count` images. Each class has equal weight, and favours the images that have most of its pixels."""
    totals: Counter[int] = Counter()
    for counts in pixels:
        totals.update(counts)
    votes = np.array([sum(n / totals[label] for label, n in counts.items() if label != VOID) for counts in pixels])
    odds = (votes + 0.1 * votes.mean()) ** 2
    return sorted(np.random.default_rng(seed).choice(len(pixels), count, replace=False, p=odds / odds.sum()).tolist())
