"""One reconstructed face, as a predictor returns it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from face3d.detection.base import Detection
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import COUNT, JAW, Points, five_points
from face3d.rendering.geometry import to_pixels
from face3d.rendering.scene import Mesh, Scene

Array = NDArray[Any]

_EYE_DISTANCE = 0.9  # decimetres between the outer corners
_MAX_FIT_ERROR = 6.0
_ROUGHNESS = 3  # how many times further off a detector's five points may be than good landmarks


@dataclass(frozen=True)
class Camera:
    """In OpenCV's convention: a point X of `Face.shape` is at the photo's pixel matrix (rotation X + translation)."""

    matrix: Array
    rotation: Array
    translation: Array


class HeadPose(NamedTuple):
    """In degrees from looking straight at the camera."""

    yaw: float
    """Towards the image's right."""
    pitch: float
    """Upwards."""
    roll: float
    """Clockwise in the image."""

    @classmethod
    def of(cls, angle: Array) -> Self:
        """From the coefficients of that name."""
        about_x, about_y, about_z = np.degrees(angle).tolist()
        return cls(about_y, -about_x, -about_z)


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
    confidence: float
    """From 0 to 1, that it is a face at all."""
    fit_error: float
    """An estimate of how far off the inner landmarks are, as a percentage of the distance across the eyes."""
    camera: Camera
    alignment: Alignment
    crop: Image.Image
    """What the network saw."""
    render: Image.Image
    """The face drawn in the crop's frame, as RGBA."""

    @property
    def pose(self) -> HeadPose:
        return HeadPose.of(self.coefficients["angle"])

    @property
    def bad_fit(self) -> bool:
        return is_bad_fit(self.fit_error)

    @classmethod
    def of(
        cls,
        scene: Scene,
        mesh: Mesh,
        detection: Detection,
        alignment: Alignment,
        crop: Image.Image,
        render: Image.Image,
    ) -> Self:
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
        landmarks = alignment.to_photo(mesh.landmarks[0].cpu().numpy())
        return cls(
            landmarks=landmarks,
            confidence=detection.confidence,
            fit_error=fit_error(landmarks, detection, camera.matrix[0, 0] / origin),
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
        """All but the meshes and images."""
        return {
            "landmarks": self.landmarks.round(3).tolist(),
            "confidence": round(self.confidence, 4),
            "fit_error": round(self.fit_error, 2),
            "bad_fit": self.bad_fit,
            "pose": {name: round(degrees, 2) for name, degrees in self.pose._asdict().items()},
            "coefficients": {name: values.tolist() for name, values in self.coefficients.items()},
            "expressions": self.expressions,
            "camera": {name: values.tolist() for name, values in vars(self.camera).items()},
            "crop_to_photo": self.alignment.matrix.tolist(),
        }


def fit_error(landmarks: Points, detection: Detection, scale: float) -> float:
    """From how far a mesh's `landmarks` are from the detection's, and how sure that is. `scale` is pixels to a dm."""
    if len(detection.points) == COUNT:
        misses = np.linalg.norm(landmarks - detection.points, axis=1)
        pixels = np.hypot(misses, 0 if detection.errors is None else detection.errors)[JAW.stop :].mean()
    else:
        pixels = np.linalg.norm(five_points(landmarks) - detection.points, axis=1).mean() / _ROUGHNESS
    return float(100 * pixels / (_EYE_DISTANCE * scale))


def is_bad_fit(error: float) -> bool:
    return not error <= _MAX_FIT_ERROR  # which NaN is not, either
