"""Adds what studio portraits lack to a crop: occluders, shadows, blur and backgrounds. The labels do not change."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter

from accelvision_common.media import saturate
from face3d.geometry.landmarks import JAW, Points, convex_hull
from face3d.methods.landmarks.config import LandmarkConfig

_BILINEAR, _BICUBIC = Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
_GREY_PROBABILITY = 0.1


class Distorter:
    """Augments one crop, whose face has these `landmarks`. `background` gives a random crop of a training image."""

    def __init__(
        self, size: int, landmarks: Points, background: Callable[[], Image.Image], rng: np.random.Generator
    ) -> None:
        self._size, self._landmarks, self._background, self._rng = size, landmarks, background, rng
        self._face_size = float(np.ptp(landmarks, axis=0).max())

    def __call__(self, crop: Image.Image, settings: LandmarkConfig, exposure: float) -> Image.Image:
        steps: list[tuple[float, Callable[[Image.Image], Image.Image]]] = [
            (settings.background, self._replace_background),
            (settings.occlusion / 3, self._add_glasses),
            (settings.occlusion, self._occlude),
            (settings.light, self._shade),
            (exposure > 0, lambda image: self._recolour(image, exposure)),
            (settings.blur, self._degrade),
            (settings.border, self._black_border),
        ]
        for probability, step in steps:
            if self._rng.random() < probability:
                crop = step(crop)
        return crop

    def _replace_background(self, crop: Image.Image) -> Image.Image:
        jaw, rng = self._landmarks[: JAW.stop], self._rng
        up = (jaw[0] + jaw[-1]) / 2 - jaw[8]
        forehead = self._landmarks[26:16:-1] + rng.uniform(0.1, 0.5) * up
        outline = convex_hull(np.concatenate([self._landmarks, forehead]))
        outline += (outline - outline.mean(axis=0)) * rng.uniform(0.03, 0.3)
        head = self._mask(outline)
        return Image.composite(crop, self.clutter(), head.filter(ImageFilter.BoxBlur(1)))

    def _add_glasses(self, crop: Image.Image) -> Image.Image:
        points, rng = self._landmarks @ (1, 1j), self._rng
        across = points[45] - points[36]
        turn = np.exp(1j * np.linspace(0, 2 * math.pi, 20))
        rounded = np.sign(turn.real) * np.abs(turn.real) ** 0.6 + 1j * turn.imag * rng.uniform(0.5, 0.9)
        rim = across * (rounded * rng.uniform(0.25, 0.31) + 1j * rng.uniform(0, 0.08))
        rims = [points[36:42].mean() + rim, points[42:48].mean() + rim]
        shade = (*rng.integers(0, 60, 3).tolist(), int(rng.choice([0, 0, 50, 130, 220])))
        frame = tuple((rng.uniform(0, 1) ** 2 * rng.uniform(120, 220, 3)).astype(int).tolist())
        pen, width = ImageDraw.Draw(crop, "RGBA"), max(round(abs(across) * rng.uniform(0.015, 0.055)), 1)
        for lens in rims:
            pen.polygon(_coordinates(lens), fill=shade)
        for line in (*rims, [rims[0][0], rims[1][10]], [rims[0][10], points[0]], [rims[1][0], points[16]]):
            pen.line(_coordinates(np.asarray(line)), fill=frame, width=width)
        return crop

    def _occlude(self, crop: Image.Image) -> Image.Image:
        """Cover a random landmark with a blob or a bar, as a hand or a microphone would."""
        rng = self._rng
        turn = np.exp(1j * np.linspace(0, 2 * math.pi, 10, endpoint=False)) * rng.uniform(0.7, 1.2, 10)
        length, breadth = self._face_size * rng.uniform((0.12, 0.04), (0.45, 0.2))
        blob = (length * turn.real + 1j * breadth * turn.imag) * np.exp(1j * rng.uniform(0, math.pi))
        centre = rng.choice(self._landmarks) + rng.normal(0, 0.1 * self._face_size, 2)
        mask = self._mask(centre + np.column_stack([blob.real, blob.imag]))
        return Image.composite(self.clutter(), crop, mask)

    def _shade(self, crop: Image.Image) -> Image.Image:
        """Add smooth gradients of light, or a shadow with an edge."""
        rng = self._rng
        field = self._noise(int(rng.integers(2, 6)), "L")
        darkest, sharpness = rng.uniform(0.25, 0.8), rng.choice([1, 1, 2, 8])
        lit = (0.6 + sharpness * np.linspace(-0.6, 0.6, 256)).clip(0, 1)
        field = field.point(np.rint(255 * (darkest + (1 - darkest) * lit)).astype(int).tolist())
        return ImageChops.multiply(crop, field.convert("RGB"))

    def _recolour(self, crop: Image.Image, exposure: float) -> Image.Image:
        rng = self._rng
        brightness, contrast, saturation, haze, *tint = exposure * rng.uniform(-1, 1, 7)
        crop = saturate(crop, 0 if rng.random() < _GREY_PROBABILITY else 1 + saturation)
        curve = np.linspace(0, 1, 256) ** math.exp(1.3 * contrast)
        brightness = min(brightness, brightness / 2)  # brightening is halved, because it clips to white
        gains, floor = (1 + brightness) * (1 + np.array(tint) / 4), max(haze, 0) / 2
        levels = floor + (1 - floor) * np.outer(gains, curve).clip(0, 1)
        return crop.point(np.rint(255 * levels).astype(int).ravel().tolist())

    def _degrade(self, crop: Image.Image) -> Image.Image:
        rng, kind = self._rng, self._rng.integers(3)
        if kind == 0:  # a different amount along each axis, like motion blur
            return crop.filter(ImageFilter.BoxBlur(tuple(self._size * rng.uniform(0, 0.014, 2))))
        if kind == 1:
            side = round(self._size * rng.uniform(0.3, 0.8))
            return crop.resize((side, side), _BILINEAR).resize(crop.size, _BILINEAR)
        grain = self._noise(round(self._size * rng.uniform(0.5, 1)), "L").convert("RGB")
        return Image.blend(crop, grain, rng.uniform(0.03, 0.16))

    def _black_border(self, crop: Image.Image) -> Image.Image:
        size, depth = self._size, round(self._size * self._rng.uniform(0.05, 0.3))
        sides = ((0, 0, depth, size), (0, 0, size, depth), (size - depth, 0, size, size), (0, size - depth, size, size))
        crop.paste(0, sides[self._rng.integers(4)])
        return crop

    def clutter(self) -> Image.Image:
        """An image without a face. Half are synthetic, because studio images have too little variety."""
        rng = self._rng
        if rng.random() < 0.5:
            return self._background()
        coarse = Image.blend(self._noise(int(rng.integers(1, 7)), "RGB"), self._noise(3, "L").convert("RGB"), 0.5)
        fine = self._noise(int(rng.integers(8, 48)), "L").convert("RGB")
        image = Image.blend(coarse, fine, rng.uniform(0, 0.5))
        pen = ImageDraw.Draw(image)
        for _ in range(rng.integers(8)):
            colour = tuple((rng.uniform(0, 1) * rng.uniform(130, 255, 3)).astype(int).tolist())
            pen.line(rng.uniform(0, self._size, 6).tolist(), fill=colour, width=int(rng.integers(1, self._size // 8)))
        return image

    def _noise(self, cells: int, mode: str) -> Image.Image:
        coarse = Image.frombytes(mode, (cells, cells), self._rng.bytes(cells * cells * len(mode)))
        return coarse.resize((self._size, self._size), _BICUBIC if cells < 8 else _BILINEAR)

    def _mask(self, outline: Points) -> Image.Image:
        mask = Image.new("L", (self._size, self._size))
        ImageDraw.Draw(mask).polygon(outline.ravel().tolist(), fill=255)
        return mask


def _coordinates(points: np.ndarray) -> list[float]:
    """The flat list x, y, x, y, ... of points x + iy."""
    return [part for point in points.tolist() for part in (point.real, point.imag)]
