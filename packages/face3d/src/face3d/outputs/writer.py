"""The files that `predict` writes for a photo."""

import os
import re
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import get_args

import numpy as np
from PIL import Image
from scipy.io import savemat

from accelvision_common.inference.sinks import Sink
from accelvision_common.io.atomic import to_json
from face3d.arguments import Format
from face3d.drawing import comparison
from face3d.face import Face
from face3d.geometry.landmarks import Points
from face3d.morphable.face_model import FaceModel
from face3d.outputs.gltf import Animation, head_glb
from face3d.outputs.meshes import coloured_obj, material, textured_obj
from face3d.outputs.texture import Atlas

PATTERNS = SUMMARY, OVERLAY = ("{}.json", "{}.overlay.jpg")


class Writer:
    def __init__(self, model: FaceModel, formats: Collection[Format], texture_size: int) -> None:
        self._formats = set(get_args(Format) if "all" in formats else formats)
        self._model, self._texture_size = model, texture_size

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self._model, self._texture_size)

    def write(self, photo: Image.Image, faces: Sequence[Face], given: Points | None, sink: Sink) -> None:
        """The JSON file comes last, so where it exists, all else does."""
        for number, face in enumerate(faces):
            self._write_face(photo, face, given, replace(sink, stem=f"{sink.stem}.face{number}"))
        contents = {"width": photo.width, "height": photo.height, "faces": [face.to_json() for face in faces]}
        sink.text(SUMMARY, to_json(contents))

    def glb(self, face: Face, photo: Image.Image, animation: Animation) -> bytes:
        return head_glb(face, self._model, self._atlas, self._atlas.paint(face, photo), animation)

    def _write_face(self, photo: Image.Image, face: Face, given: Points | None, sink: Sink) -> None:
        coloured: dict[Format, tuple[str, Points, Points]] = {
            "obj": ("{}.obj", face.posed, face.colours),
            "photo": ("{}.photo.obj", face.vertices, face.colours),
            "neutral": ("{}.neutral.obj", face.neutral, face.albedo),
        }
        for name, (pattern, vertices, colours) in coloured.items():
            if name in self._formats:
                sink.text(pattern, coloured_obj(vertices, colours, face.triangles))
        if "mat" in self._formats:
            fields = face.coefficients | {"lm68": face.alignment.to_crop(face.landmarks).astype(np.float32)}
            with sink.file("{}.mat") as scratch:
                savemat(scratch, {name: values[None] for name, values in fields.items()})
        if "png" in self._formats:
            sink.image("{}.png", comparison(face, given), compress_level=1)
        if self._formats & {"textured", "glb"}:
            self._write_textured(face, self._atlas.paint(face, photo), sink)

    def _write_textured(self, face: Face, texture: Image.Image, sink: Sink) -> None:
        if "textured" in self._formats:
            name, layout = _plain(sink.stem), (face.triangles, self._atlas.uv, self._atlas.uv_triangles)
            sink.image(f"{name}.texture.png", texture, compress_level=1)
            sink.text(f"{name}.mtl", material(f"{name}.texture.png"))
            sink.text("{}.textured.obj", textured_obj(face.shape, *layout, f"{name}.mtl"))
        if "glb" in self._formats:
            with sink.file("{}.glb") as scratch:
                scratch.write_bytes(head_glb(face, self._model, self._atlas, texture))


def _plain(name: str) -> str:
    """A name that an OBJ file can refer to, as the format has no quoting. A changed one stays unique."""
    plain = re.sub(r"^-|[^A-Za-z0-9._-]", "_", name)
    return name if plain == name else f"{plain}-{zlib.crc32(os.fsencode(name)):08x}"
