"""The square of a photo that the landmark network sees: 2 dm of a face, turned upright."""

import cmath
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from face3d.geometry.landmarks import COUNT, TYPICAL, Points, five_points

SIDE = 2.0
"""In decimetres."""
OVERSAMPLING = 1.25
"""Pixels of a reduced photo to one of the crop. More would alias in a bilinear warp, and fewer would blur."""

_MIDDLE = (0, -0.14, 0.17)  # in a face model's axes
UPRIGHT = (TYPICAL - _MIDDLE) * (1, -1, 1) / SIDE
"""A plain face (68, 3) in its window: shares of the side from the middle, y down."""


@dataclass(frozen=True)
class Window:
    """Positions and directions are x + iy, in pixels of the photo."""

    centre: complex
    top_edge: complex
    """From the left corner to the right one."""

    @classmethod
    def of(cls, points: Points) -> Self:
        """Around the 5 or 68 points of a face."""
        plain = UPRIGHT if len(points) == COUNT else five_points(UPRIGHT)
        seen, flat = points @ (1, 1j), plain[:, :2] @ (1, 1j)
        top_edge = np.vdot(flat - flat.mean(), seen - seen.mean()) / np.var(flat) / len(flat)
        if len(points) != COUNT:
            return cls(complex(seen.mean() - top_edge * flat.mean()), complex(top_edge))
        # A turned face is narrower, and no smaller. An affine view keeps its size along the axis of the turn.
        view = np.linalg.lstsq(np.column_stack([plain, np.ones(COUNT)]), points)[0]
        return cls(complex(*view[3]), cmath.rect(np.linalg.norm(view[:3], ord=2), cmath.phase(top_edge)))

    @property
    def side(self) -> float:
        return abs(self.top_edge)

    def moved(self, shift: complex = 0, scale: float = 1, degrees: float = 0) -> "Window":
        """`shift` is in its own sides, along its own axes."""
        return Window(self.centre + shift * self.top_edge, self.top_edge * cmath.rect(scale, math.radians(degrees)))

    def matrix(self, size: int) -> NDArray[np.float64]:
        """(3, 3), from pixels of a crop of this side to those of the photo."""
        step = self.top_edge / size
        origin = self.centre - step * (1 + 1j) * (size - 1) / 2
        return np.array([[step.real, -step.imag, origin.real], [step.imag, step.real, origin.imag], [0, 0, 1]])

    def cut(self, photo: Image.Image, size: int) -> Image.Image:
        """Black where it leaves the photo."""
        part, to_part = reduced_around(photo, self, size, reach=0.75)
        return warp(part, to_part @ self.matrix(size), size)


def reduced_around(
    photo: Image.Image, window: Window, size: int, reach: float
) -> tuple[Image.Image, NDArray[np.float64]]:
    """The photo within `reach` sides of the window's centre, at no more detail than crops of `size` need.

    Also returns the matrix (3, 3) from the photo's pixels to that part's.
    """
    centre, radius = np.array([window.centre.real, window.centre.imag]), reach * window.side
    start = np.floor(centre - radius).clip(0, np.subtract(photo.size, 1))
    stop = np.ceil(centre + radius + 1).clip(start + 1, photo.size)
    reduced = np.ceil((stop - start) * min(OVERSAMPLING * size / window.side, 1))
    part = photo.resize(tuple(reduced.astype(int).tolist()), Image.Resampling.BICUBIC, (*start, *stop), reducing_gap=3)
    scale = reduced / (stop - start)
    matrix = np.diag([*scale, 1.0])
    matrix[:2, 2] = scale * (0.5 - start) - 0.5
    return part, matrix


def warp(image: Image.Image, to_image: NDArray[np.float64], size: int) -> Image.Image:
    """The square whose pixels the matrix (3, 3) takes to those of `image`."""
    inverse = to_image[:2].copy()
    inverse[:, 2] += 0.5 - inverse[:, :2].sum(axis=1) / 2  # Pillow has pixel centres at halves
    return image.transform((size, size), Image.Transform.AFFINE, inverse.ravel().tolist(), Image.Resampling.BILINEAR)


def transformed(points: Points, matrix: Points) -> Points:
    return points @ matrix[:2, :2].T + matrix[:2, 2]
