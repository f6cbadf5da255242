"""Pose, normals, light and projection. World axes: x right, y up, z towards the viewer, in decimetres."""

import math

import torch
from torch import Tensor

from face3d.config import CameraConfig

_AMBIENT = 0.8  # so that coefficients of zero are a plain white light
_BAND_0, _BAND_1, _BAND_2 = math.sqrt(math.pi) / 2, math.sqrt(math.pi), 0.75 * math.sqrt(10 * math.pi / 3)


def rotation_matrices(angles: Tensor) -> Tensor:
    """Rz Ry Rx (B, 3, 3), for column vectors, from radians (B, 3) about x, y and z."""
    (sx, sy, sz), (cx, cy, cz) = angles.sin().unbind(1), angles.cos().unbind(1)
    rows = [
        [cz * cy, cz * sy * sx - sz * cx, cz * sy * cx + sz * sx],
        [sz * cy, sz * sy * sx + cz * cx, sz * sy * cx - cz * sx],
        [-sy, cy * sx, cy * cx],
    ]
    return torch.stack([torch.stack(row, dim=1) for row in rows], dim=1)


def euler_angles(rotations: Tensor) -> Tensor:
    """The inverse of `rotation_matrices`, with the angle about y within a quarter turn."""
    about_x = rotations[:, 2, 1].atan2(rotations[:, 2, 2])
    about_z = rotations[:, 1, 0].atan2(rotations[:, 0, 0])
    return torch.stack([about_x, -rotations[:, 2, 0].clamp(-1, 1).asin(), about_z], dim=1)


def vertex_normals(shape: Tensor, triangles: Tensor) -> Tensor:
    """Unit vectors (B, 3, N). Each of a vertex's triangles has the same weight, whatever its area."""
    corners = [corner.contiguous().expand(len(shape), 3, -1) for corner in triangles.unbind(1)]
    a, b, c = (shape.gather(2, corner) for corner in corners)
    (ux, uy, uz), (vx, vy, vz) = (a - b).unbind(1), (b - c).unbind(1)
    facing = _unit(torch.stack([uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx], dim=1))
    total = torch.zeros_like(shape)
    for corner in corners:
        total = total.scatter_add(2, corner, facing)
    return _unit(total)


def _unit(vectors: Tensor) -> Tensor:
    return vectors * (vectors * vectors).sum(dim=1, keepdim=True).clamp(min=1e-24).rsqrt()


def irradiance(normals: Tensor, lighting: Tensor) -> Tensor:
    """RGB (B, 3, N) under nine spherical harmonics for each colour, `lighting` (B, 27)."""
    return lighting.reshape(-1, 3, 9) @ harmonics(normals) + _AMBIENT * _BAND_0


def harmonics(normals: Tensor) -> Tensor:
    """The first nine spherical harmonics (B, 9, N) of the normals."""
    x, y, z = normals.unbind(1)
    constant = torch.full_like(x, _BAND_0)
    linear = [-_BAND_1 * y, _BAND_1 * z, -_BAND_1 * x]
    quadratic = [x * y, -y * z, (3 * z * z - 1) / math.sqrt(12), -x * z, (x * x - y * y) / 2]
    return torch.stack([constant, *linear, *(_BAND_2 * term for term in quadratic)], dim=1)


def project(world: Tensor, camera: CameraConfig) -> Tensor:
    """(x z, y z, z) (B, 3, N): the pixel (x, y) of the crop, and the depth z from the camera."""
    x, y, z = world.unbind(1)
    depth, centre = camera.distance - z, (camera.size - 1) / 2
    return torch.stack([centre * depth + camera.focal * x, centre * depth - camera.focal * y, depth], dim=1)


def to_pixels(points: Tensor) -> Tensor:
    """Pixel positions (B, N, 2) from the result of `project`."""
    return (points[:, :2] / points[:, 2:]).transpose(1, 2)
