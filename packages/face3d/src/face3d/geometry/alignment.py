"""Cutting a face out of its photo, by scale and shift alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from face3d.config import CameraConfig
from face3d.geometry.landmarks import Points, five_points, flip_y

TEMPLATE = np.array(
    [
        (-0.31148657, 0.29036078, 0.13377953),
        (0.30979887, 0.28972036, 0.13179526),
        (0.0032535, -0.04617932, 0.55244243),
        (-0.25216928, -0.38133916, 0.22405732),
        (0.2484662, -0.38128236, 0.22235769),
    ]
)
"""The five points of an average face, in a face model's axes."""


def locate(points: Points) -> tuple[float, Points]:
    """A face's pixels per decimetre, and where the model's origin lies, by the best affine view of the template."""
    view = np.linalg.lstsq(np.column_stack([TEMPLATE, np.ones(len(TEMPLATE))]), five_points(points))[0]
    return float(np.linalg.norm(view[:3], axis=0).mean()), view[3]


@dataclass(frozen=True)
class Alignment:
    """The photo is resized, and a square is cut from it at whole pixels. Points follow the pixels exactly."""

    photo_size: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int]
    """The square's left and top, in the resized photo."""
    side: int

    @classmethod
    def of(cls, points: Points, photo_size: tuple[int, int], camera: CameraConfig) -> Self:
        """From 5 or 68 points. Its rounding is the original's, so that trained weights see the crops they know."""
        (width, height), half = photo_size, camera.size / 2
        pixels_per_unit, (x, y_up) = locate(flip_y(points, height))
        scale = camera.face_scale / pixels_per_unit
        resized = max(int(width * scale), 1), max(int(height * scale), 1)
        left = int(resized[0] / 2 - half + (x - width / 2) * scale)
        top = int(resized[1] / 2 - half + (height / 2 - y_up) * scale)
        return cls(photo_size, resized, (left, top), camera.size)

    @classmethod
    def whole(cls, photo_size: tuple[int, int], camera: CameraConfig) -> Self:
        """For a photo that is a crop already: all of it, in the middle of the square."""
        width, height = (max(round(side * camera.size / max(photo_size)), 1) for side in photo_size)
        corner = (width - camera.size) // 2, (height - camera.size) // 2
        return cls(photo_size, (width, height), corner, camera.size)

    def widened(self, margin: int) -> "Alignment":
        corner = self.corner[0] - margin, self.corner[1] - margin
        return Alignment(self.photo_size, self.resized, corner, self.side + 2 * margin)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """(3, 3), from pixels of the crop to those of the photo."""
        scale = np.divide(self.photo_size, self.resized)
        matrix = np.diag([*scale, 1.0])
        matrix[:2, 2] = scale * (np.add(self.corner, 0.5)) - 0.5
        return matrix

    def to_photo(self, points: Points) -> Points:
        return points @ self.matrix[:2, :2] + self.matrix[:2, 2]

    def to_crop(self, points: Points) -> Points:
        return (points - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]

    def cut(self, photo: Image.Image) -> Image.Image:
        """The square, black where it leaves the photo. Only that part of the photo is resized."""
        crop = Image.new(photo.mode, (self.side, self.side))
        start, stop = (np.clip(np.add(self.corner, offset), 0, self.resized) for offset in (0, self.side))
        if (stop > start).all():
            # In the image's own pixels: a mask may be smaller than its photo.
            box = (*(start * photo.size / self.resized), *(stop * photo.size / self.resized))
            part = photo.resize(tuple((stop - start).tolist()), Image.Resampling.BICUBIC, box)
            crop.paste(part, tuple((start - self.corner).tolist()))
        return crop
