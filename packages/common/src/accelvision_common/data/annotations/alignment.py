"""Checks labels against their image's size and EXIF orientation."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from PIL import ExifTags, Image

from accelvision_common.data.annotations.records import Annotation, Floats, Shape, Size
from accelvision_common.media.images import BadSample, ImageFile

_OVERHANG = 0.02  # how far a label may pass the image's edge and still fit, as a fraction of the side


class ImageGeometry(NamedTuple):
    """How an image is stored: its width and height, and the EXIF orientation that rotates it upright."""

    size: Size
    orientation: int = 1

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        return cls(image.size, orientation if isinstance(orientation, int) else 1)

    @classmethod
    def examine(cls, file: ImageFile) -> tuple[Self, str]:
        """The file's geometry and digest. The image is decoded once, and the result is cached between runs."""
        facts = file.facts()
        return cls(facts.stored_size, facts.orientation), facts.digest

    @property
    def upright_size(self) -> Size:
        return (self.size[1], self.size[0]) if self.orientation in (5, 6, 7, 8) else self.size


def is_upright(geometry: ImageGeometry, stated: Size | None, points: Iterable[Floats], location: str) -> bool:
    """Whether labels describe the upright image. They do, unless they fit only the image as stored.

    The size that their file states decides, or else the extent of the points. Any other stated size is refused.
    """
    if stated is None:
        reach = np.max([part.max(axis=0) for part in points if len(part)] or [(0, 0)], axis=0) / (1 + _OVERHANG)
        return bool((reach <= geometry.upright_size).all() or not (reach <= geometry.size).all())
    if stated not in (geometry.upright_size, geometry.size):
        (width, height), rotated = geometry.upright_size, stated[::-1] == geometry.size
        cause = "rotated, or lost its EXIF tag," if rotated else "resized or replaced"
        raise BadSample(
            f"{location}: describes an image of {stated[0]}x{stated[1]}, and its image is {width}x{height}. "
            f"If that was {cause} after labelling, use the original"
        )
    return stated == geometry.upright_size


def align(annotation: Annotation, geometry: ImageGeometry) -> tuple[Annotation, bool]:
    """The annotation in pixels, and whether it describes the upright image."""
    if annotation.normalized:
        shapes = tuple(_scaled(shape, geometry.upright_size) for shape in annotation.shapes)
        return Annotation(annotation.location, shapes, geometry.upright_size), True
    points = (part for shape in annotation.shapes for part in shape.parts)
    upright = is_upright(geometry, annotation.size, points, annotation.location)
    return replace(annotation, size=geometry.upright_size if upright else geometry.size), upright


def _scaled(shape: Shape, size: Size) -> Shape:
    keypoints = None if shape.keypoints is None else shape.keypoints * (*size, 1)
    return replace(shape, parts=tuple(part * size for part in shape.parts), keypoints=keypoints)
