"""A procedural head, so that the demo needs no download. It is too simple for real images."""

import numpy as np
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

from face3d.geometry.landmarks import MEAN_FACE
from face3d.morphable.face_model import Array, FaceModel

# The surface is a distance from a vertical axis, for each azimuth and height.
_AXIS_Z = -0.45
_AZIMUTHS = 1.85 * np.sinh(np.linspace(-1.7, 1.7, 57)) / np.sinh(1.7)  # radians, densest around the nose
_HEIGHTS = np.concatenate([np.linspace(-1.15, -0.55, 13), np.linspace(-0.525, 0.575, 45), np.linspace(0.62, 1.1, 9)])
_LIP_LINE = -0.3875
# Points of the left half that define the surface between the landmarks.
# fmt: off
_RELIEF = (
    (-0.12, 0.12, 0.24), (-0.13, -0.03, 0.33), (-0.23, -0.08, 0.23), (-0.40, 0.02, 0.17), (-0.42, -0.30, 0.08),
    (-0.58, 0.10, -0.03), (-0.30, 0.41, 0.17), (0, -0.58, 0.27), (0, -0.73, 0.29), (-0.24, -0.62, 0.17),
    (0, 0.50, 0.30), (0, 0.78, 0.24), (-0.35, 0.78, 0.13), (-0.66, 0.65, -0.45), (-0.70, 0.20, -0.68),
    (0, 1.00, 0.06), (-0.46, 1.00, -0.45), (0, 1.10, -0.14), (-0.26, 1.10, -0.45), (-0.58, -0.40, -0.64),
    (0, -1.00, -0.02), (0, -1.15, -0.08), (-0.46, -0.85, -0.50), (-0.46, -1.15, -0.50), (-0.30, -1.00, -0.16),
)
# fmt: on


def generate_head() -> FaceModel:
    shape = _surface()
    grid = np.arange(len(shape)).reshape(len(_HEIGHTS), len(_AZIMUTHS))
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    triangles = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3)
    expressions = _expressions(shape)
    mean_albedo, albedo_basis = _albedo(shape)
    inner = (shape[:, 2] > -0.35) & (shape[:, 1] > -0.9) & (shape[:, 1] < 0.8)
    arrays = {
        "mean_shape": shape,
        "id_basis": np.stack(_identities(shape), axis=2).astype(np.float16),
        "exp_basis": np.stack(list(expressions.values()), axis=2).astype(np.float16),
        "mean_albedo": mean_albedo,
        "albedo_basis": albedo_basis.astype(np.float16),
        "triangles": triangles,
        "face_triangles": inner[triangles].all(axis=1),
        "landmarks": cdist(MEAN_FACE, shape).argmin(axis=1),
    }
    return FaceModel.of(arrays, "the generated head", tuple(expressions))


def _surface() -> Array:
    x, y, z = np.unique(np.concatenate([MEAN_FACE, _RELIEF, np.multiply(_RELIEF, (-1, 1, 1))]) + 0.0, axis=0).T
    known = np.column_stack([np.arctan2(x, z - _AXIS_Z), y])
    azimuth, height = (axis.ravel() for axis in np.meshgrid(_AZIMUTHS, _HEIGHTS))
    radius = RBFInterpolator(known, np.hypot(x, z - _AXIS_Z), smoothing=1e-4)(np.column_stack([azimuth, height]))
    return np.column_stack([radius * np.sin(azimuth), height, _AXIS_Z + radius * np.cos(azimuth)])


def _around(shape: Array, x: float, y: float, width: float, height: float) -> Array:
    """(N, 1): 1 at a place on the face and at its mirror image, 1/e on the ellipse of these radii, and 0 far away."""
    return np.asarray(np.exp(-(((np.abs(shape[:, :1]) - x) / width) ** 2) - ((shape[:, 1:2] - y) / height) ** 2))


def _identities(shape: Array) -> list[Array]:
    outwards = shape * (1, 0, 0)
    return [
        0.06 * outwards,
        shape * (0, 0.05, 0),
        0.12 * outwards * _around(shape, 0.5, -0.6, 0.5, 0.35),  # the jaw's width
        0.08 * outwards * _around(shape, 0.3, 0.3, 0.25, 0.2),  # the distance between the eyes
        0.12 * outwards * _around(shape, 0.15, -0.38, 0.2, 0.12),  # the mouth's width
        _around(shape, 0, -0.03, 0.14, 0.18) * (0, -0.01, 0.05),  # the nose
        _around(shape, 0, -0.85, 0.35, 0.25) * (0, -0.04, 0.03),  # the chin
    ]


def _expressions(shape: Array) -> dict[str, Array]:
    lower_lip = (shape[:, 1:2] < _LIP_LINE) * _around(shape, 0, _LIP_LINE, 0.24, 0.3)
    jaw = np.maximum(lower_lip, _around(shape, 0, -0.85, 0.5, 0.25))
    corners = _around(shape, 0.27, -0.37, 0.16, 0.14)
    return {
        "jawOpen": jaw * (0, -0.13, -0.03),
        "mouthSmile": corners * (shape * (0.25, 0, 0) + (0, 0.08, -0.03)),
        "browUp": _around(shape, 0.3, 0.55, 0.35, 0.13) * (0, 0.07, 0),
    }


def _albedo(shape: Array) -> tuple[Array, Array]:
    def patch(x: float, y: float, width: float, height: float, on: Array = shape) -> Array:
        return np.asarray((4 * _around(on, x, y, width, height) - 1).clip(0, 1))

    arched = shape + 1.3 * (np.abs(shape[:, :1]) - 0.33) ** 2 * (0, 1, 0)
    above_hairline = shape[:, 1:2] - 0.8 + 0.6 * shape[:, :1] ** 2 - 1.5 * (shape[:, 2:] + 0.4).clip(max=0)
    hairline = (12 * above_hairline).clip(0, 1)
    layers = {  # from the bottom layer up
        "lips": (patch(0, _LIP_LINE, 0.24, 0.085), (180, 95, 95)),
        "mouth": (patch(0, _LIP_LINE, 0.22, 0.02), (70, 25, 30)),
        "white": (patch(0.31, 0.295, 0.135, 0.047), (235, 230, 225)),
        "iris": (patch(0.31, 0.295, 0.05, 0.05), (55, 55, 60)),
        "hair": (np.maximum(patch(0.33, 0.51, 0.22, 0.035, arched), hairline), (80, 58, 42)),
    }
    mean, visible = np.full_like(shape, (195, 148, 125)), {"skin": np.ones((len(shape), 1))}
    for name, (cover, colour) in layers.items():
        mean += cover * (colour - mean)
        visible = {below: fraction * (1 - cover) for below, fraction in visible.items()} | {name: cover}
    modes = [
        (visible["skin"] + 0.7 * visible["lips"]) * (26, 25, 23),
        visible["skin"] * (6, -3, -5),
        visible["hair"] * (26, 20, 12),
        visible["lips"] * (14, -8, -4),
    ]
    return mean, np.stack(modes, axis=2)
