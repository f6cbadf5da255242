"""OBJ and GLB. Vertices are (N, 3), colours RGB in [0, 1], and triangles (T, 3) count from 0."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Array = NDArray[Any]

_METRES = 0.1  # in a decimetre; glTF fixes its unit


def coloured_obj(vertices: Array, colours: Array, triangles: Array) -> str:
    """`v x y z r g b`, with colours in 8-bit steps as the original writes them."""
    rows = np.column_stack([vertices, np.floor(255 * colours) / 255])
    return _lines("v %.6f %.6f %.6f %.6f %.6f %.6f", rows) + _faces(triangles.astype(np.int64).tobytes())


@lru_cache(maxsize=1)
def _faces(triangles: bytes) -> str:
    """They are the same for every photo."""
    return _lines("f %d %d %d", np.frombuffer(triangles, np.int64).reshape(-1, 3) + 1)


def textured_obj(vertices: Array, triangles: Array, uv: Array, uv_triangles: Array, material_file: str) -> str:
    """The vertices keep the face model's order, which mesh libraries would give up at the texture's seams."""
    corners = np.stack([triangles, uv_triangles], axis=2).reshape(-1, 6) + 1
    geometry = _lines("v %.6f %.6f %.6f", vertices) + _lines("vt %.6f %.6f", uv)
    return f"mtllib {material_file}\n{geometry}usemtl face\n{_lines('f %d/%d %d/%d %d/%d', corners)}"


def material(texture_file: str) -> str:
    return f"newmtl face\nKd 1 1 1\nKs 0 0 0\nmap_Kd {texture_file}\n"


def _lines(pattern: str, rows: Array) -> str:
    return (f"{pattern}\n" * len(rows)) % tuple(rows.ravel().tolist())


def coloured_glb(vertices: Array, colours: Array, triangles: Array) -> bytes:
    import trimesh  # slow to import

    linear = colours.clip(0, 1) ** 2.2  # as glTF takes vertex colours
    levels = np.rint(255 * np.nan_to_num(linear)).astype(np.uint8)
    return _glb(trimesh.Trimesh(_METRES * np.nan_to_num(vertices), triangles, vertex_colors=levels, process=False))


def textured_glb(
    vertices: Array, normals: Array, triangles: Array, uv: Array, uv_triangles: Array, texture: Image.Image
) -> bytes:
    import trimesh  # slow to import

    # glTF has one index for a corner, so a vertex on a seam is there once for each side.
    pairs, corners = np.unique(triangles.astype(np.int64) * len(uv) + uv_triangles, return_inverse=True)
    of_vertex, of_uv = np.divmod(pairs, len(uv))
    skin = trimesh.visual.material.PBRMaterial(
        baseColorTexture=texture, metallicFactor=0.0, roughnessFactor=0.8, doubleSided=True
    )
    mesh = trimesh.Trimesh(
        _METRES * vertices[of_vertex],
        corners.reshape(-1, 3),
        vertex_normals=normals[of_vertex],
        visual=trimesh.visual.TextureVisuals(uv=uv[of_uv], material=skin),
        process=False,
    )
    return _glb(mesh)


def _glb(mesh: Any) -> bytes:
    return bytes(mesh.export(file_type="glb"))
