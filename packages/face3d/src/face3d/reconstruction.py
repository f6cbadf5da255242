"""One reconstructed face, as a predictor returns it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from face3d.data.alignment import Alignment
from face3d.landmarks import Points
from face3d.rendering.geometry import to_pixels
from face3d.rendering.scene import Mesh, Scene

Array = NDArray[Any]


@dataclass(frozen=True)
class Camera:
    """In OpenCV's convention: a point X of `Face.shape` is at the photo's pixel matrix (rotation X + translation)."""

    matrix: Array
    rotation: Array
    translation: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Face:
    """Meshes are (N, 3). Their axes are the face model's unless stated: decimetres, x right, y up, z to the viewer."""

    landmarks: Points
    """(68, 2) in the photo: pixels, y down, centres at whole numbers."""
    vertices: Array
    """The mesh in the photo: x and y as for the landmarks, and z away from the viewer, at the same scale."""
    shape: Array
    """Frontal, with its expression."""
    neutral: Array
    """Frontal, without it."""
    posed: Array
    """As the crop's camera sees it."""
    triangles: Array
    albedo: Array
    colours: Array
    """Both RGB in [0, 1]: each vertex's own colour, and the same under the photo's light."""
    coefficients: dict[str, Array]
    """id, exp, tex, angle, gamma and trans."""
    expressions: dict[str, float]
    """Weights from 0 to 1 by name, if the face model names its expressions."""
    camera: Camera
    alignment: Alignment
    crop: Image.Image
    """What the network saw."""
    render: Image.Image
    """The face drawn in the crop's frame, as RGBA."""

    @classmethod
    def of(cls, scene: Scene, mesh: Mesh, alignment: Alignment, crop: Image.Image, render: Image.Image) -> Self:
        """From a batch of one."""
        neutral = scene.shape(mesh.coefficients.id, torch.zeros_like(mesh.coefficients.exp))
        meshes = {"shape": mesh.shape, "neutral": neutral, "posed": mesh.world}
        meshes |= {"albedo": mesh.albedo.clamp(0, 1), "colours": mesh.colours.clamp(0, 1)}
        arrays = {name: values[0].T.cpu().numpy() for name, values in meshes.items()}
        coefficients = {name: values[0].cpu().numpy() for name, values in mesh.coefficients._asdict().items()}

        focal, centre, half_turn = scene.camera.focal, (scene.camera.size - 1) / 2, np.diag([1.0, -1.0, -1.0])
        camera = Camera(
            matrix=alignment.matrix @ [[focal, 0, centre], [0, focal, centre], [0, 0, 1]],
            rotation=half_turn @ mesh.rotation[0].cpu().numpy(),
            translation=half_turn @ coefficients["trans"] + (0, 0, scene.camera.distance),
        )
        origin = camera.translation[2]
        depths = (mesh.points[0, 2].cpu().numpy() - origin) * camera.matrix[0, 0] / origin
        vertices = np.column_stack([alignment.to_photo(to_pixels(mesh.points)[0].cpu().numpy()), depths])
        return cls(
            landmarks=vertices[scene.model.landmarks, :2],
            vertices=vertices,
            triangles=scene.model.triangles,
            coefficients=coefficients,
            expressions=dict(zip(scene.model.expression_names, coefficients["exp"].tolist(), strict=False)),
            camera=camera,
            alignment=alignment,
            crop=crop,
            render=render,
            **arrays,
        )

    def to_json(self) -> dict[str, Any]:
        """All but the meshes and pictures."""
        return {
            "landmarks": self.landmarks.round(3).tolist(),
            "coefficients": {name: values.tolist() for name, values in self.coefficients.items()},
            "expressions": self.expressions,
            "camera": {name: values.tolist() for name, values in vars(self.camera).items()},
            "crop_to_photo": self.alignment.matrix.tolist(),
        }
