"""ICT-FaceKit (Li et al., 2020): a folder of complete meshes. Only the face and the fronts of the eyes are kept."""

import json
from pathlib import Path

import numpy as np

from accelvision_common.errors import UserError, require
from accelvision_common.io import read_text
from face3d.morphable.face_model import Array, FaceModel

NEUTRAL = "generic_neutral_mesh.obj"

# Ranges of the kit's vertices.
_FACE, _INNER_FACE = range(9409), range(6706)
_SCLERAS = (range(21451, 22221), range(23021, 23791))
_EYE_FRONT = 8.25  # centimetres along z, behind which the lids always hide an eyeball
_SCALE, _OFFSET = 0.1, (0.0, -0.047, -0.772)  # to decimetres, with the five points on the alignment's template


def read_ict(folder: Path) -> FaceModel:
    names, landmarks = _read_index(folder / "vertex_indices.json")
    identities = sorted(folder.glob("identity[0-9]*.obj"))
    require(identities, f"{folder} has no identity000.obj.")
    neutral = _read_vectors(folder / NEUTRAL, "v", 3)
    uv = _read_vectors(folder / NEUTRAL, "vt", 2)
    polygons = _read_polygons(folder / NEUTRAL, len(neutral), len(uv))

    def within(part: range, polygon: Array) -> bool:
        return bool(part.start <= polygon[:, 0].min() and polygon[:, 0].max() < part.stop)

    face = [polygon for polygon in polygons if within(_FACE, polygon)]
    eyes = [
        polygon
        for polygon in polygons
        if any(within(sclera, polygon) for sclera in _SCLERAS) and (neutral[polygon[:, 0], 2] > _EYE_FRONT).all()
    ]
    require(face, f"{folder / NEUTRAL} has no polygons.")
    fans = [(polygon, [0, k - 1, k]) for polygon in (*face, *eyes) for k in range(2, len(polygon))]
    corners = np.array([polygon[fan] for polygon, fan in fans])  # (T, 3, vertex and uv)
    kept, triangles = np.unique(corners[..., 0], return_inverse=True)
    require(np.isin(landmarks, kept).all(), f"A landmark of {folder / 'vertex_indices.json'} is not on the face.")

    def offsets(path: Path) -> Array:
        mesh = _read_vectors(path, "v", 3)
        require(len(mesh) == len(neutral), f"{path} has {len(mesh)} vertices, and {NEUTRAL} has {len(neutral)}.")
        return np.asarray(_SCALE * (mesh - neutral)[kept], np.float16)

    arrays = {
        "mean_shape": _SCALE * neutral[kept] + _OFFSET,
        "id_basis": np.stack([offsets(path) for path in identities], axis=2),
        "exp_basis": np.stack([offsets(folder / f"{name}.obj") for name in names], axis=2),
        "triangles": triangles.reshape(-1, 3),
        "face_triangles": np.array([within(_INNER_FACE, polygon) or not within(_FACE, polygon) for polygon, _ in fans]),
        "landmarks": np.searchsorted(kept, landmarks),
    }
    if corners[..., 1].min() >= 0:
        used, uv_triangles = np.unique(corners[..., 1], return_inverse=True)
        arrays |= {"uv": uv[used], "uv_triangles": uv_triangles.reshape(-1, 3)}
    return FaceModel.of(arrays, folder, names, "MIT, (c) 2020 USC Institute for Creative Technologies")


def _read_index(path: Path) -> tuple[tuple[str, ...], Array]:
    try:
        index = json.loads(read_text(path))
        names, landmarks = tuple(map(str, index["expressions"])), np.array(index["idx_to_landmark_verts"], np.int64)
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} must be JSON with the lists expressions and idx_to_landmark_verts.") from None
    require(names, f"{path} lists no expressions.")
    return names, landmarks


# Mesh libraries split and merge vertices as they load, and a mode needs them in the file's own order.
def _statements(path: Path, keyword: str) -> list[str]:
    starts = (f"{keyword} ", f"{keyword}\t")
    return [line[len(keyword) :] for line in read_text(path).split("\n") if line.startswith(starts)]


def _read_vectors(path: Path, keyword: str, width: int) -> Array:
    lines = _statements(path, keyword)
    try:
        return np.loadtxt(lines, usecols=range(width), ndmin=2) if lines else np.empty((0, width))
    except ValueError as error:
        raise UserError(f"{path} has a `{keyword}` line that is not {width} numbers ({error}).") from None


def _read_polygons(path: Path, vertex_count: int, uv_count: int) -> list[Array]:
    """Each polygon is (corners, 2): the index of a vertex, and that of its texture coordinate or -1."""
    polygons = []
    for line in _statements(path, "f"):
        try:
            polygon = np.array([[int(part or 0) - 1 for part in f"{word}/".split("/")[:2]] for word in line.split()])
            is_valid = len(polygon) >= 3 and ((polygon >= (0, -1)) & (polygon < (vertex_count, uv_count))).all()
        except ValueError:
            is_valid = False
        require(is_valid, f"{path} has a polygon that cannot be read: f {line.strip()[:60]}")
        polygons.append(polygon)
    return polygons
