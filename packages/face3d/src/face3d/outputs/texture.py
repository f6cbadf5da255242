"""A face's texture: the image where the face is clearly visible, and the model's own colours elsewhere."""

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from accelvision_common.api import to_tensor
from face3d.drawing import to_images
from face3d.face import Face
from face3d.morphable.face_model import Array, FaceModel
from face3d.rendering.geometry import vertex_normals
from face3d.rendering.interpolation import interpolate
from face3d.rendering.rasterizer import rasterize

_GUTTER = 0.01  # the margin around each chart, as a fraction of its cell
_DEPTH_MAP_SIDE = 384
_DEPTH_TOLERANCE = 0.04  # a vertex is hidden if it is this many decimetres behind the nearest surface
_GRAZING, _FACING = 0.15, 0.45  # cosines to the camera, between which the image fades in


class Atlas:
    """A UV layout of a face model in which no parts overlap. All faces of that model share it."""

    def __init__(self, model: FaceModel, height: int) -> None:
        uv = _unwrapped(model) if model.uv is None else model.uv
        self.uv_triangles = model.triangles if model.uv_triangles is None else model.uv_triangles
        self._vertex_of = np.zeros(len(uv), np.int64)
        self._vertex_of[self.uv_triangles] = model.triangles
        self.uv, aspect = _packed(uv, model.connected_parts()[self._vertex_of])

        self._triangles = torch.tensor(self.uv_triangles).long()
        width = round(aspect * height)
        texels = np.stack([self.uv[:, 0] * width - 0.5, (1 - self.uv[:, 1]) * height - 0.5, np.ones(len(uv))])
        self._points = torch.tensor(texels, dtype=torch.float32)[None]
        self._nearest = _nearest(self._points, self._triangles, height, width)
        # Empty texels repeat the closest drawn one. Otherwise a viewer's filtering would show the seams in black.
        closest = distance_transform_edt(self._nearest[0].numpy() < 0, return_distances=False, return_indices=True)
        self._closest = torch.from_numpy(np.ravel_multi_index(tuple(closest), (height, width)))

    def paint(self, face: Face, image: Image.Image) -> Image.Image:
        corner, size = face.vertices[:, :2].min(axis=0), np.ptp(face.vertices[:, :2], axis=0).clip(min=1)
        in_box = (face.vertices[:, :2] - corner) / size
        values = np.column_stack([in_box, _visibility(face, in_box, image.size), face.colours])[self._vertex_of]
        spread = interpolate(_batch(values), self._points, self._triangles, self._nearest)
        place, seen, modelled = spread.flatten(2)[:, :, self._closest].split([2, 1, 3], dim=1)

        # Only the face's box becomes a tensor, and only at the resolution that the texture needs.
        side = int(min(size.max(), 2 * len(self._closest))) + 1
        start = np.floor(corner).clip(0, np.subtract(image.size, 1))
        stop = np.ceil(corner + size + 1).clip(start + 1, image.size)
        patch = image.resize((side, side), Image.Resampling.BICUBIC, (*start, *stop))
        scale, offset = size / (stop - start), (corner + 0.5 - start) / (stop - start)
        grid = 2 * (place.permute(0, 2, 3, 1) * place.new_tensor(scale) + place.new_tensor(offset)) - 1
        pixels = to_tensor(patch)[None] / 255
        sampled = F.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
        return to_images(modelled.lerp(sampled, seen))[0]


def normals_of(vertices: Array, triangles: Array) -> Array:
    return vertex_normals(_batch(vertices), torch.tensor(triangles).long())[0].T.numpy()


def _visibility(face: Face, in_box: Array, image_size: tuple[int, int]) -> Array:
    """From 0 to 1 for each vertex: whether it is in the image, faces the camera, and is not occluded."""
    in_camera = face.shape @ face.camera.rotation.T + face.camera.translation
    depth, pixels = in_camera[:, 2:], in_box * (_DEPTH_MAP_SIDE - 1)
    points, triangles = _batch(np.column_stack([pixels * depth, depth])), torch.tensor(face.triangles).long()
    nearest = _nearest(points, triangles, _DEPTH_MAP_SIDE, _DEPTH_MAP_SIDE)
    depths = interpolate(points[:, 2:], points, triangles, nearest)[0, 0].numpy()
    column, row = np.rint(pixels).astype(int).T
    unhidden = depth[:, 0] < depths[row, column] + _DEPTH_TOLERANCE
    inside = ((face.vertices[:, :2] >= 0) & (face.vertices[:, :2] <= np.subtract(image_size, 1))).all(axis=1)
    cosine = -(normals_of(in_camera, face.triangles) * in_camera).sum(axis=1) / np.linalg.norm(in_camera, axis=1)
    return np.asarray(((cosine - _GRAZING) / (_FACING - _GRAZING)).clip(0, 1) * unhidden * inside)


def _nearest(points: Tensor, triangles: Tensor, height: int, width: int) -> Tensor:
    unmarked = torch.zeros(len(triangles), dtype=torch.bool)
    nearest: Tensor = rasterize(points, triangles, unmarked, height, width, 0.01, 1000.0)[0]
    return nearest


def _batch(rows: Array) -> Tensor:
    """(1, C, N) from (N, C)."""
    return torch.tensor(rows.T, dtype=torch.float32).contiguous()[None]


def _unwrapped(model: FaceModel) -> Array:
    """For a model with no layout of its own: azimuth and height about a vertical axis behind the face."""
    x, y, z = (model.mean_shape - model.mean_shape.mean(axis=0)).T
    return np.column_stack([np.arctan2(x, z - z.min() + 0.1), y])


def _packed(uv: Array, parts: Array) -> tuple[Array, float]:
    """The largest part fills a square, and the others a column beside it. Also returns the width over the height."""
    labels, counts = np.unique(parts, return_counts=True)
    largest, *others = labels[np.argsort(-counts, kind="stable")]
    cell = 1 / max(len(others), 8) if others else 0
    cells = {largest: (0.0, 0.0, 1.0)} | {part: (1.0, row * cell, cell) for row, part in enumerate(others)}
    packed = np.empty(uv.shape)
    for part, (left, bottom, side) in cells.items():
        own = uv[parts == part]
        fitted = (own - own.min(axis=0)) / np.ptp(own, axis=0).clip(min=1e-9)
        packed[parts == part] = (left, bottom) + side * (_GUTTER + (1 - 2 * _GUTTER) * fitted)
    return packed / (1 + cell, 1), 1 + cell
