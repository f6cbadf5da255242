"""Batches for training and scoring. Targets are drawn after augmentation, so nothing is prepared ahead."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.api import Batch, SampleKey, Samples, to_tensor
from accelvision_common.data import stack, whole_images_per_batch
from accelvision_common.media import PixelCache
from east.config import Config
from east.data.records import Page
from east.geometry.polygons import padded
from east.geometry.resize import ResizeRule

Sample = tuple[NDArray[np.uint8], NDArray[np.float32], NDArray[np.float32]]
"""An input (H, W, 3), its target and its cells' weights."""


class PageSamples(Samples):
    _pages: Sequence[Page]

    def __len__(self) -> int:
        return len(self._pages)

    def describe(self, key: SampleKey) -> str:
        return self._pages[key.index].file.location


class LabelledInputs(PageSamples):
    """Batches of `input` (N, 3, H, W) in uint8, with a head's `target` (N, C, h, w) and `weight` (N, h, w)."""

    texts_per_crop: ClassVar[int]
    """An epoch has one crop of a page for each group of this many texts."""
    learns_polygons: ClassVar[bool]
    """Whether the targets follow a polygon, or only the quad around it."""
    draw_target: Callable[..., Image.Image]
    """Tints an input, given its target and its masked cells."""
    legend: ClassVar[str]
    """What the colours of `draw_target` mean."""

    def __init__(self, pages: Sequence[Page], rule: ResizeRule, config: Config, cache: PixelCache) -> None:
        self._pages, self._rule, self._config, self._augment, self._cache = pages, rule, config, config.augment, cache
        if config.augment.crop is None:
            self.use_workers = False

    def image(self, page: Page) -> Image.Image:
        return self._cache.get((page.digest, page.annotation.upright), page.rgb)

    @abstractmethod
    def sample(self, page: Page, rng: np.random.Generator) -> Sample: ...

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        samples = [self.sample(self._pages[key.index], key.rng()) for key in keys]
        inputs, targets, weights = map(stack, zip(*samples, strict=True))
        return {"input": inputs.permute(0, 3, 1, 2), "target": targets, "weight": weights}


def repeat_by_text_count(pages: Sequence[Page], per_crop: int) -> list[Page]:
    """Repeat each page once for every `per_crop` texts. Otherwise the words of a full page would rarely be seen."""
    return [page for page in pages for _ in range(max(math.ceil((~page.ignored).sum() / per_crop), 1))]


class ScoredPages(PageSamples):
    """Lists of each `image` (3, H, W) at its own size, its `polygons`, and which are `ignored`.

    An image's polygons are one tensor (n, k, 2), in which the shorter ones repeat their last point.

    With `inputs` of the same pages, a batch also has what the losses need.
    """

    eval_batch_size = 4

    def __init__(self, pages: Sequence[Page], inputs: LabelledInputs | None = None) -> None:
        self._pages, self._inputs = pages, inputs
        self.max_batch_size = whole_images_per_batch(page.size for page in pages)

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        pages = [self._pages[key.index] for key in keys]
        return {
            "image": [to_tensor(self._inputs.image(page) if self._inputs else page.rgb()) for page in pages],
            "polygons": [torch.from_numpy(padded(page.polygons)).float() for page in pages],
            "ignored": [torch.from_numpy(page.ignored) for page in pages],
            **(self._inputs.batch(keys) if self._inputs else {}),
        }
