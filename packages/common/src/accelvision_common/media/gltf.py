"""Packs arrays into a GLB file, with pygltflib."""

from typing import Any

import numpy as np
import pygltflib as gltf
from numpy.typing import NDArray

_COMPONENTS = {
    "uint8": gltf.UNSIGNED_BYTE,
    "uint16": gltf.UNSIGNED_SHORT,
    "uint32": gltf.UNSIGNED_INT,
    "float32": gltf.FLOAT,
}
_TYPES = {(): gltf.SCALAR, (2,): gltf.VEC2, (3,): gltf.VEC3, (4,): gltf.VEC4, (4, 4): gltf.MAT4}
_ALIGNMENT = 4  # bytes


class GlbBuilder:
    """Builds a glTF document with one scene. Each method returns the index of what it adds."""

    def __init__(self) -> None:
        self.document = gltf.GLTF2(scene=0, scenes=[gltf.Scene()], asset=gltf.Asset(generator="accelvision"))
        self._blob = bytearray()

    def node(self, node: gltf.Node, root: bool = False) -> int:
        index = len(self.document.nodes)
        self.document.nodes.append(node)
        if root:
            self.document.scenes[0].nodes.append(index)
        return index

    def view(self, data: bytes, target: int | None = None) -> int:
        """Add raw bytes. `target` is ARRAY_BUFFER for vertices and ELEMENT_ARRAY_BUFFER for indices."""
        views = self.document.bufferViews
        views.append(gltf.BufferView(buffer=0, byteOffset=len(self._blob), byteLength=len(data), target=target))
        self._blob += data + bytes(-len(data) % _ALIGNMENT)
        return len(views) - 1

    def accessor(self, array: NDArray[Any], target: int | None = None, bounds: bool = False) -> int:
        """Add scalars (N,), vectors (N, 2 to 4) or matrices (N, 4, 4). Positions and key times need `bounds`."""
        rows = array.reshape(len(array), -1)
        by_column = array.swapaxes(1, 2) if array.ndim == 3 else array
        accessor = gltf.Accessor(
            bufferView=self.view(np.ascontiguousarray(by_column).tobytes(), target),
            componentType=_COMPONENTS[array.dtype.name],
            type=_TYPES[array.shape[1:]],
            count=len(array),
            min=rows.min(0).tolist() if bounds else None,
            max=rows.max(0).tolist() if bounds else None,
        )
        self.document.accessors.append(accessor)
        return len(self.document.accessors) - 1

    def to_bytes(self) -> bytes:
        self.document.buffers = [gltf.Buffer(byteLength=len(self._blob))]
        self.document.set_binary_blob(bytes(self._blob))
        return b"".join(self.document.save_to_bytes())
