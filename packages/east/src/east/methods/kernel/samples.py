"""Training crops for the kernel head. Under a pyramid, each is scaled to suit the text that it is placed on."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.data.records import Page
from east.data.rendering.layouts import Style, add_to_scene, printed_page
from east.data.samples import LabelledInputs, Sample
from east.data.transforms import clamp_crop_centre, random_warp, recolour
from east.geometry.polygons import length_and_thickness
from east.geometry.quads import Bools, Floats
from east.geometry.resize import PADDING
from east.methods.kernel.targets import draw_kernels, kernel_targets

_OFF_CENTRE = 0.35  # the largest offset of the chosen text from a crop's centre, relative to the crop's size
_MARGIN = 8  # pixels around a crop, within which a polygon still affects its labels
_PAGE_PROBABILITY = {"upright": 0.6, "rotated": 0.15, "polygon": 0.1}  # that rendered text is a page, not a scene

View = tuple[NDArray[np.uint8], list[Floats], Bools]
"""A crop (H, W, 3), the polygons that show in it, and which of them are ignored."""


class KernelCrops(LabelledInputs):
    texts_per_crop, learns_polygons, legend = 4, True, "red kernel"
    draw_target = staticmethod(draw_kernels)
    use_workers, burst = False, 8  # a worker process would cost more CPU time than it saves

    def sample(self, page: Page, rng: np.random.Generator) -> Sample:
        augment = self._augment
        size = np.array([augment.crop or self._rule.size, augment.crop_height or augment.crop or self._rule.size])
        view = self._rendered_view if rng.random() < augment.rendered else self._view
        pixels, polygons, ignored = view(page, size, rng)
        if rng.random() < augment.colour:
            pixels = recolour(pixels, rng)
        return pixels, *kernel_targets(polygons, ignored, pixels.shape[0], pixels.shape[1], self._config.labels.shrink)

    def _rendered_view(self, page: Page, size: NDArray[np.int64], rng: np.random.Generator) -> View:
        augment, shape = self._augment, self._config.decode.shape
        style = Style(self._rule.text_height, augment.rendered_words, shape, augment.rotation)
        if rng.random() < _PAGE_PROBABILITY[shape]:
            pixels, added = printed_page((size[0], size[1]), style, rng)
            return pixels, added, np.zeros(len(added), bool)
        pixels, polygons, ignored = self._view(page, size, rng, anywhere=True)
        pixels, added = add_to_scene(pixels, polygons, style, rng)
        return pixels, polygons + added, np.append(ignored, np.zeros(len(added), bool))

    def _view(self, page: Page, size: NDArray[np.int64], rng: np.random.Generator, anywhere: bool = False) -> View:
        texts = page.texts
        is_on_text = texts and not anywhere and rng.random() < self._augment.on_text
        text = texts[rng.integers(len(texts))] if is_on_text else None
        warp = random_warp(self._augment, rng) * self._scale(page, text, rng)
        if rng.random() < self._augment.mirrored:
            warp[0] *= -1
        shift = size / 2 - warp @ self._centre(page, text, size / np.linalg.norm(warp, axis=1), rng)

        # A warp does not filter, so it starts from the halving of the image that is nearest to its own scale.
        halvings = _halvings(math.sqrt(abs(np.linalg.det(warp))))
        back = np.linalg.inv(warp) / 2**halvings
        matrix = np.column_stack([back, -back @ shift]).ravel().tolist()
        crop = self._halved(page, halvings).transform(
            tuple(size.tolist()), Image.Transform.AFFINE, matrix, self._rule.filter, fillcolor=PADDING
        )
        quads = page.quads @ warp.T + shift
        shown = np.flatnonzero(((quads.max(axis=1) > -_MARGIN) & (quads.min(axis=1) < size + _MARGIN)).all(axis=1))
        return np.asarray(crop), [page.polygons[index] @ warp.T + shift for index in shown], page.ignored[shown]

    def _scale(self, page: Page, text: Floats | None, rng: np.random.Generator) -> Floats:
        """(2,): the factors on the page's width and height, before the random zoom."""
        finest = np.divide(self._rule.resized(*page.size), page.size)
        octaves = self._rule.octaves - 1
        if text is None:  # finer levels have more pixels, and so more false positives
            return np.asarray(finest / 2 ** min(int(rng.geometric(0.6)) - 1, octaves))
        factor = self._rule.text_height / (length_and_thickness(text)[1] * finest.mean())
        return np.asarray(finest * np.clip(factor, 2.0**-octaves, 1))

    def _centre(self, page: Page, text: Floats | None, span: Floats, rng: np.random.Generator) -> Floats:
        """The crop's centre on the page. The crop covers about `span` of the page's pixels."""
        size = np.array(page.size)
        if self._augment.crop is None:
            return np.asarray(size / 2)
        if text is None:
            centre = rng.uniform(0, size)
        else:
            centre = rng.dirichlet(np.ones(len(text))) @ text + rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2) * span
        return clamp_crop_centre(centre, size, span)

    def _halved(self, page: Page, times: int) -> Image.Image:
        """The image is cached at full size only if training needs that, which is rare for large images."""
        largest = self._rule.resized(*page.size)[0] / page.size[0] * self._augment.zoom
        if times == 0:
            return self.image(page)

        def reduce() -> Image.Image:
            is_first = times <= _halvings(largest)
            return page.rgb().reduce(2**times) if is_first else self._halved(page, times - 1).reduce(2)

        return self._cache.get((page.digest, page.annotation.upright, times), reduce)


def _halvings(factor: float) -> int:
    return max(round(-math.log2(factor)), 0)
