"""Reads one face's label, and converts it to pixels of the upright image. This module imports no torch."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from accelvision_common.api import BadSample, ImageFile
from accelvision_common.data.annotations import ImageGeometry, is_upright
from face3d.data.orientation import fits_only_as_stored, is_level, to_upright
from face3d.data.points import MAT, read_mat_points, read_point_file, read_points
from face3d.data.side_files import SideFiles
from face3d.geometry.landmarks import COUNT, FIVE, Points, flip_y, invalid_reason


@dataclass(frozen=True, eq=False)
class Label:
    """A face's points as their file stores them."""

    points: Points
    location: str
    y_up: bool
    """Whether y points up, by the convention of their format."""
    size: tuple[int, int] | None = None
    """The image's size, if the file states it."""
    normalized: bool = False

    def in_image(self, frame: ImageGeometry) -> Points:
        """The points in pixels of the upright image, with y down."""

        def in_pixels(size: tuple[int, int]) -> Points:
            points = self.points * size if self.normalized else self.points
            return flip_y(points, size[1]) if self.y_up else points

        upright, as_stored = in_pixels(frame.upright_size), to_upright(in_pixels(frame.size), frame)
        if self.size is not None and not self.size == frame.size == frame.upright_size:
            return upright if is_upright(frame, self.size, (), self.location) else as_stored
        return as_stored if fits_only_as_stored(upright, as_stored, frame) else upright


def label_in_file(path: Path) -> Label:
    if path.suffix.lower() == MAT:
        return Label(read_mat_points(path), str(path), y_up=False)
    points, is_ibug = read_point_file(path, [COUNT])
    return Label(points, str(path), y_up=not is_ibug)


def label_in_cell(cell: object, location: str) -> Label:
    try:
        points = np.array(cell, np.float64)
    except (ValueError, TypeError):
        points = np.empty(0)
    if points.shape not in ((COUNT, 2), (2 * COUNT,)) or not np.isfinite(points).all():
        raise BadSample(f"{location}: must be {COUNT} pairs of finite numbers")
    return Label(points.reshape(COUNT, 2), location, y_up=False)


def given_points(file: ImageFile, image_size: tuple[int, int], side_files: SideFiles) -> Points | None:
    """The 5 or 68 points, y down, in an image's `detections/` file, if it has one."""
    path = side_files.detection_of(file.source) if isinstance(file.source, Path) else None
    if path is None:
        return None
    points = read_points(path, (len(FIVE), COUNT))
    if invalid_reason(points, image_size) or not is_level(points):  # the detector may have ignored the EXIF rotation
        points = Label(points, str(path), y_up=False).in_image(ImageGeometry.examine(file)[0])
    if reason := invalid_reason(points, image_size):
        raise BadSample(f"{path}: {reason}")
    return points
