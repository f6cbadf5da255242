"""The original's alignment, which crops a face by scale and shift alone."""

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


def scale_and_origin(points: Points) -> tuple[float, Points]:
    """A face's pixels per decimetre, and the pixel of the model's origin, from an affine fit of the template."""
    view = np.linalg.lstsq(np.column_stack([TEMPLATE, np.ones(len(TEMPLATE))]), five_points(points))[0]
    return float(np.linalg.norm(view[:3], axis=0).mean()), view[3]


@dataclass(frozen=True)
class Alignment:
    """The image is resized, and a square is cut from it at whole pixels. Points are mapped in the same way."""

    image_size: tuple[int, int]
    resized: tuple[int, int]
    corner: tuple[int, int]
    """The square's left and top, in the resized image."""
    side: int

    @classmethod
    def of(cls, points: Points, image_size: tuple[int, int], camera: CameraConfig) -> Self:
        """From 5 or 68 points. It rounds as the original does, so that its weights get the same crops."""
        (width, height), half = image_size, camera.size / 2
        pixels_per_unit, (x, y_up) = scale_and_origin(flip_y(points, height))
        scale = camera.face_scale / pixels_per_unit
        resized = max(int(width * scale), 1), max(int(height * scale), 1)
        left = int(resized[0] / 2 - half + (x - width / 2) * scale)
        top = int(resized[1] / 2 - half + (height / 2 - y_up) * scale)
        return cls(image_size, resized, (left, top), camera.size)

    @classmethod
    def whole(cls, image_size: tuple[int, int], camera: CameraConfig) -> Self:
        """For an image that is already a crop. All of it is centred in the square."""
        width, height = (max(round(side * camera.size / max(image_size)), 1) for side in image_size)
        corner = (width - camera.size) // 2, (height - camera.size) // 2
        return cls(image_size, (width, height), corner, camera.size)

    def widened(self, margin: int) -> "Alignment":
        corner = self.corner[0] - margin, self.corner[1] - margin
        return Alignment(self.image_size, self.resized, corner, self.side + 2 * margin)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """(3, 3), from pixels of the crop to those of the image."""
        scale = np.divide(self.image_size, self.resized)
        matrix = np.diag([*scale, 1.0])
        matrix[:2, 2] = scale * (np.add(self.corner, 0.5)) - 0.5
        return matrix

    def to_image(self, points: Points) -> Points:
        return points @ self.matrix[:2, :2] + self.matrix[:2, 2]

    def to_crop(self, points: Points) -> Points:
        return (points - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]

    def cut(self, image: Image.Image) -> Image.Image:
        """The square crop, which is black outside the image. Only that part of the image is resized."""
        crop = Image.new(image.mode, (self.side, self.side))
        start, stop = (np.clip(np.add(self.corner, offset), 0, self.resized) for offset in (0, self.side))
        if (stop > start).all():
            # The box is in this image's own pixels, because it may be a mask of another size.
            box = (*(start * image.size / self.resized), *(stop * image.size / self.resized))
            part = image.resize(tuple((stop - start).tolist()), Image.Resampling.BICUBIC, box)
            crop.paste(part, tuple((start - self.corner).tolist()))
        return crop
