"""Batches. Labels are drawn here, after augmentation, so nothing is prepared or stored ahead."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from accelvision_common.data.pixel_cache import PixelCache
from accelvision_common.data.pixels import to_tensor
from accelvision_common.data.samples import Batch, SampleKey, Samples, stack, whole_pictures_per_batch
from east.config import AugmentConfig, LabelConfig
from east.data.pages import Page
from east.data.transforms import random_view, recolour
from east.labels import draw_labels
from east.resize import ResizeRule

_QUADS_PER_CROP = 8


class LabelledInputs(Samples):
    """`input` (N, 3, S, S) in uint8, with its `target` (N, 7, S/4, S/4) and `weight` (N, S/4, S/4)."""

    def __init__(
        self, pages: Sequence[Page], rule: ResizeRule, augment: AugmentConfig, labels: LabelConfig, cache: PixelCache
    ) -> None:
        self._pages, self._rule, self._augment, self._labels, self._cache = pages, rule, augment, labels, cache
        self.use_workers = augment.crop is not None  # many small samples, for a step that is short

    def __len__(self) -> int:
        return len(self._pages)

    def describe(self, key: SampleKey) -> str:
        return self._pages[key.index].file.location

    def picture(self, page: Page) -> Image.Image:
        return self._cache.get((page.digest, page.annotation.upright), page.rgb)

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        samples = []
        for key in keys:
            page, rng = self._pages[key.index], key.rng()
            seen, quads = random_view(self.picture(page), page.quads, self._rule, self._augment, rng)
            pixels = np.asarray(seen)
            if rng.random() < self._augment.colour:
                pixels = recolour(pixels, rng)
            samples.append((pixels, *draw_labels(quads, page.ignored, seen.height, seen.width, self._labels)))
        inputs, targets, weights = map(stack, zip(*samples, strict=True))
        return {"input": inputs.permute(0, 3, 1, 2), "target": targets, "weight": weights}


def by_amount_of_text(pages: Sequence[Page]) -> list[Page]:
    """An epoch of crops: a page comes once for every few quads, or words on full pages would rarely be seen."""
    return [page for page in pages for _ in range(max(math.ceil((~page.ignored).sum() / _QUADS_PER_CROP), 1))]


class ScoredPages(Samples):
    """Lists of each `picture` (3, H, W) at its own size, its `quads` and which are `ignored`.

    With `inputs` of the same pages, a batch also has what the losses need.
    """

    eval_batch_size = 4

    def __init__(self, pages: Sequence[Page], inputs: LabelledInputs | None = None) -> None:
        self._pages, self._inputs = pages, inputs
        self.max_batch_size = whole_pictures_per_batch(page.size for page in pages)

    def __len__(self) -> int:
        return len(self._pages)

    def describe(self, key: SampleKey) -> str:
        return self._pages[key.index].file.location

    def batch(self, keys: Sequence[SampleKey]) -> Batch:
        pages = [self._pages[key.index] for key in keys]
        return {
            "picture": [to_tensor(self._inputs.picture(page) if self._inputs else page.rgb()) for page in pages],
            "quads": [torch.from_numpy(page.quads).float() for page in pages],
            "ignored": [torch.from_numpy(page.ignored) for page in pages],
            **(self._inputs.batch(keys) if self._inputs else {}),
        }
