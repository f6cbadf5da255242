"""The files that `predict` writes for a photo."""

import os
import re
import zlib
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image
from scipy.io import savemat

from accelvision_common.atomic import replacing, to_json, write_text
from accelvision_common.data.images import BadSample
from face3d.config import Format
from face3d.drawing import comparison, overlay
from face3d.landmarks import Points
from face3d.meshes.files import coloured_obj, material, textured_glb, textured_obj
from face3d.meshes.texture import Atlas, normals_of
from face3d.morphable.face_model import FaceModel
from face3d.reconstruction import Face

PATTERNS = ("{}.json", "{}.overlay.jpg")


class Writer:
    def __init__(self, model: FaceModel, formats: Collection[Format], texture_size: int, inputs: Path) -> None:
        self._formats = set(get_args(Format) if "all" in formats else formats)
        self._model, self._texture_size, self._inputs = model, texture_size, inputs.resolve()

    @cached_property
    def _atlas(self) -> Atlas:
        return Atlas(self._model, self._texture_size)

    def write(self, photo: Image.Image, faces: Sequence[Face], given: Points | None, paths: Sequence[Path]) -> None:
        """`paths` follow `PATTERNS`. The JSON file comes last, so where it exists, all else does."""
        summary, picture = paths
        for number, face in enumerate(faces):
            self._write_face(photo, face, given, summary.with_name(f"{summary.stem}.face{number}"))
        with replacing(picture) as scratch:
            overlay(photo, faces).save(scratch, quality=90)
        contents = {"width": photo.width, "height": photo.height, "faces": [face.to_json() for face in faces]}
        write_text(summary, to_json(contents))

    def _write_face(self, photo: Image.Image, face: Face, given: Points | None, stem: Path) -> None:
        coloured: dict[Format, tuple[str, Points, Points]] = {
            "obj": (".obj", face.posed, face.colours),
            "photo": (".photo.obj", face.vertices, face.colours),
            "neutral": (".neutral.obj", face.neutral, face.albedo),
        }
        for name, (suffix, vertices, colours) in coloured.items():
            if name in self._formats:
                write_text(Path(f"{stem}{suffix}"), coloured_obj(vertices, colours, face.triangles))
        if "mat" in self._formats:
            fields = face.coefficients | {"lm68": face.alignment.to_crop(face.landmarks).astype(np.float32)}
            with replacing(Path(f"{stem}.mat")) as scratch:
                savemat(scratch, {name: values[None] for name, values in fields.items()})
        if "png" in self._formats:
            self._save(comparison(face, given), Path(f"{stem}.png"))
        if self._formats & {"textured", "glb"}:
            self._write_textured(face, self._atlas.paint(face, photo), stem)

    def _write_textured(self, face: Face, texture: Image.Image, stem: Path) -> None:
        layout = (face.triangles, self._atlas.uv, self._atlas.uv_triangles)
        if "textured" in self._formats:
            name = _plain(stem.name)
            self._save(texture, stem.with_name(f"{name}.texture.png"))
            write_text(stem.with_name(f"{name}.mtl"), material(f"{name}.texture.png"))
            write_text(Path(f"{stem}.textured.obj"), textured_obj(face.shape, *layout, f"{name}.mtl"))
        if "glb" in self._formats:
            with replacing(Path(f"{stem}.glb")) as scratch:
                scratch.write_bytes(textured_glb(face.shape, normals_of(face.shape, face.triangles), *layout, texture))

    def _save(self, picture: Image.Image, path: Path) -> None:
        # How many faces a photo has is not known when the other outputs are compared with the inputs.
        if path.exists() and self._inputs in (path.resolve(), path.resolve().parent):
            raise BadSample(f"{path}: is an input and would be overwritten. Choose another --output")
        with replacing(path) as scratch:
            picture.save(scratch, compress_level=1)


def _plain(name: str) -> str:
    """A name that an OBJ file can refer to, as the format has no quoting. A changed one stays unique."""
    plain = re.sub(r"^-|[^A-Za-z0-9._-]", "_", name)
    return name if plain == name else f"{plain}-{zlib.crc32(os.fsencode(name)):08x}"
