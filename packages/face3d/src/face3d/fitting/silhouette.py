"""The vertices that jaw labels mean, where those follow the face's outline (Zhu et al., 2015).

On the far side of a turned head the cheek hides the jaw, and people label the cheek's edge instead. So each jaw
landmark may march along a level line towards the middle of the face, as far as the vertex that sticks out most.
"""

import numpy as np
from torch import Tensor

from face3d.geometry.landmarks import JAW
from face3d.morphable.face_model import Array, FaceModel

_CHIN = 8
_STATIONS = 24  # along each line
_INNERMOST = 0.45  # of a landmark's distance from the middle, which keeps its line off the nose and the lips
_BAND = 0.03  # decimetres above and below


def marching_lines(model: FaceModel) -> Array:
    """(17, stations) vertices. Each line starts with its landmark's own."""
    on_face = np.unique(model.triangles[model.face_triangles])
    x, y, z = model.mean_shape[on_face].T
    middle = model.mean_shape[model.landmarks[_CHIN], 0]
    lines = np.repeat(model.landmarks[: JAW.stop, None], _STATIONS, axis=1)
    for number in set(JAW) - {_CHIN}:
        own_x, own_y, own_z = model.mean_shape[model.landmarks[number]]
        is_beside = (x - middle) / (own_x - middle) > _INNERMOST
        ahead = np.flatnonzero(is_beside & (np.abs(y - own_y) < _BAND) & (z > own_z))
        if len(ahead):
            spread = np.linspace(0, len(ahead) - 1, _STATIONS - 1).round().astype(int)
            lines[number, 1:] = on_face[ahead[np.argsort(z[ahead], kind="stable")[spread]]]
    return lines


def outermost(stations: Tensor, normals: Tensor) -> Tensor:
    """For each line (B, 17), which of its `stations` (B, 17, stations, 2) lies furthest along its normal."""
    return (stations * normals[:, :, None]).sum(dim=3).argmax(dim=2)
