"""Training inputs for the AdvancedEAST head."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from east.config import AugmentConfig
from east.data.records import Page
from east.data.samples import LabelledInputs, Sample
from east.data.transforms import clamp_crop_centre, random_warp, recolour
from east.geometry.quads import Floats
from east.geometry.resize import PADDING, ResizeRule
from east.methods.ends.targets import draw_maps, ends_targets


class EndsInputs(LabelledInputs):
    texts_per_crop, learns_polygons, legend = 8, False, "red core, yellow head, green tail"
    draw_target = staticmethod(draw_maps)
    use_workers = True  # a step on crops is short, and needs many samples

    def sample(self, page: Page, rng: np.random.Generator) -> Sample:
        view, quads = random_view(self.image(page), page.quads, self._rule, self._augment, rng)
        pixels = np.asarray(view)
        if rng.random() < self._augment.colour:
            pixels = recolour(pixels, rng)
        return pixels, *ends_targets(quads, page.ignored, view.height, view.width, self._config.labels)


def random_view(
    image: Image.Image, quads: Floats, rule: ResizeRule, augment: AugmentConfig, rng: np.random.Generator
) -> tuple[Image.Image, Floats]:
    """A square input for the network, and the quads in its pixels. Enlarging and warping resample only once."""
    size = np.array(rule.resized(*image.size))
    quads = quads * size / image.size
    side = augment.crop or rule.size
    warp = random_warp(augment, rng)
    if augment.crop is None and np.array_equal(warp, np.eye(2)):
        canvas = Image.new("RGB", (side, side), PADDING)
        canvas.paste(rule.apply(image))
        return canvas, quads

    if (size < image.size).any():  # a warp does not filter, so it would alias
        image = rule.apply(image)
    centre = _crop_centre(quads, size, side / math.sqrt(np.linalg.det(warp)), augment, rng)
    shift = side / 2 - warp @ centre
    back = (image.size / size)[:, None] * np.linalg.inv(warp)  # from the input's pixels to the image's
    matrix = np.column_stack([back, -back @ shift]).ravel().tolist()
    view = image.transform((side, side), Image.Transform.AFFINE, matrix, rule.filter, fillcolor=PADDING)
    return view, quads @ warp.T + shift


def _crop_centre(
    quads: Floats, size: NDArray[np.int64], span: float, augment: AugmentConfig, rng: np.random.Generator
) -> Floats:
    """The crop's centre in the resized image. The crop covers a square of side `span`."""
    if augment.crop is None:
        return size / 2
    if len(quads) and rng.random() < augment.on_text:
        centre = rng.dirichlet(np.ones(4)) @ quads[rng.integers(len(quads))] + rng.uniform(-0.3, 0.3, 2) * span
    else:
        centre = rng.uniform(0, size)
    return clamp_crop_centre(centre, size, span)
