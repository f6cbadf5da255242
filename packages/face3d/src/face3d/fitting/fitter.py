"""Builds a whole `Face` from its landmarks, or from a network's coefficients."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import to_tensor
from accelvision_common.inference import Array
from face3d.config import Jaw, LossConfig
from face3d.detection.base import Detection
from face3d.drawing import to_rgba
from face3d.face import Camera, Face, fit_error
from face3d.fitting.appearance import fit_appearance
from face3d.fitting.geometry import Fit, GeometryFitter
from face3d.fitting.refinement import refine
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.geometry import to_pixels
from face3d.rendering.scene import Mesh, Scene

Size = tuple[int, int]

MAX_IDENTITY_VIEWS = 32
"""More images of a person than this do not improve an identity that is fitted to landmarks."""

# In decimetres. A network's errors below this are correlated between landmarks, so they do not loosen the fit.
_CORRELATED_ERROR = 0.04


class FaceFitter:
    def __init__(
        self, scene: Scene, loss: LossConfig, jaw: Jaw | Literal["auto"], offsets: Sequence[Sequence[float]] = ()
    ) -> None:
        """`loss` is used for refinement. If `jaw` is auto, each call takes the convention that fits its landmarks."""
        self.scene, self._loss, self._jaw = scene, loss, jaw
        self._geometry = GeometryFitter(scene, torch.tensor(offsets) if offsets else None)

    def face(self, image: Image.Image, detection: Detection, identity: Array | None = None, steps: int = 0) -> Face:
        """Fit a face to 68 landmarks, keeping `identity` if it is given, and then refine it for `steps` steps."""
        scene = self.scene
        [alignment], fit, jaw = self.geometry([detection], [image.size], identity)
        crop = alignment.cut(image)
        pixels, attention = self._pixels_and_attention(crop)
        mesh = scene.build(Coefficients(*(part.to(scene.device) for part in fit.coefficients)))
        coefficients, landmarks = fit_appearance(scene, mesh, pixels, attention), fit.landmarks
        if steps:
            output = torch.cat(coefficients, dim=1)
            output = refine(scene, self._loss, output, pixels, attention, mesh.landmarks, steps, identity is not None)
            coefficients = scene.split(output)
            landmarks = self._geometry.landmarks(coefficients, jaw)
        return self._to_face(scene.build(coefficients)._replace(landmarks=landmarks), crop, alignment, detection)

    def face_from_coefficients(
        self,
        output: Array,
        crop: Image.Image,
        alignment: Alignment,
        detection: Detection | None,
        given: Points | None,
        steps: int,
    ) -> Face:
        """The face of a network's `output` (1, width), refined towards the crop and any `given` points."""
        scene, values = self.scene, self._to_device(output)
        if steps:
            points = None if given is None else self._to_device(alignment.to_crop(given))[None]
            values = refine(scene, self._loss, values, *self._pixels_and_attention(crop), points, steps)
        return self._to_face(scene.build(scene.split(values)), crop, alignment, detection)

    def landmarks_of(self, output: Array) -> Points:
        """The landmarks (68, 2), in the crop, of a network's coefficients (1, width)."""
        return self.scene.build(self.scene.split(self._to_device(output))).landmarks[0].cpu().numpy()

    def shared_identity(self, detections: Sequence[Detection], sizes: Sequence[Size]) -> Array:
        return self.geometry(detections, sizes)[1].coefficients.id[0].numpy()

    def geometry(
        self, detections: Sequence[Detection], sizes: Sequence[Size], identity: Array | None = None
    ) -> tuple[list[Alignment], Fit, Jaw]:
        """Fit one person's faces in images of these `sizes`. Without an `identity` (modes,), one is fitted to all."""
        camera = self.scene.camera
        alignments = [Alignment.of(one.points, size, camera) for one, size in zip(detections, sizes, strict=True)]
        pairs = list(zip(detections, alignments, strict=True))
        targets = torch.tensor(np.stack([alignment.to_crop(one.points) for one, alignment in pairs]))
        errors = torch.tensor(np.stack([_errors_in_crop(*pair) for pair in pairs]))
        deviations = (errors - _CORRELATED_ERROR * camera.face_scale).clamp(min=0)
        jaw = self._geometry.likeliest_jaw(targets) if self._jaw == "auto" else self._jaw
        if identity is None:
            return alignments, self._geometry(targets, jaw, identity="shared", deviations=deviations), jaw
        start = self._geometry.with_identity(targets, torch.tensor(identity))
        return alignments, self._geometry(targets, jaw, identity="fixed", start=start, deviations=deviations), jaw

    def _to_device(self, values: Array) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.scene.device)

    def _pixels_and_attention(self, crop: Image.Image) -> tuple[Tensor, Tensor]:
        pixels, attention = (to_tensor(one)[None].to(self.scene.device) / 255 for one in (crop, skin_attention(crop)))
        return pixels, attention

    def _to_face(self, mesh: Mesh, crop: Image.Image, alignment: Alignment, detection: Detection | None) -> Face:
        """`mesh` is a batch of one."""
        scene = self.scene
        neutral = scene.shape(mesh.coefficients.id, torch.zeros_like(mesh.coefficients.exp))
        meshes = {"shape": mesh.shape, "neutral": neutral, "posed": mesh.world}
        meshes |= {"albedo": mesh.albedo.clamp(0, 1), "colours": mesh.colours.clamp(0, 1)}
        coefficients = {name: values[0].cpu().numpy() for name, values in mesh.coefficients._asdict().items()}

        focal, centre, half_turn = scene.camera.focal, (scene.camera.size - 1) / 2, np.diag([1.0, -1.0, -1.0])
        camera = Camera(
            matrix=alignment.matrix @ [[focal, 0, centre], [0, focal, centre], [0, 0, 1]],
            rotation=half_turn @ mesh.rotation[0].cpu().numpy(),
            translation=half_turn @ coefficients["trans"] + (0, 0, scene.camera.distance),
        )
        distance = camera.translation[2]
        depths = (mesh.points[0, 2].cpu().numpy() - distance) * camera.matrix[0, 0] / distance
        landmarks = alignment.to_image(mesh.landmarks[0].cpu().numpy())
        detection = detection or Detection(landmarks)
        return Face(
            landmarks=landmarks,
            confidence=detection.confidence,
            fit_error=fit_error(landmarks, detection, camera.matrix[0, 0] / distance),
            vertices=np.column_stack([alignment.to_image(to_pixels(mesh.points)[0].cpu().numpy()), depths]),
            triangles=scene.model.triangles,
            coefficients=coefficients,
            expressions=dict(zip(scene.model.expression_names, coefficients["exp"].tolist(), strict=False)),
            camera=camera,
            alignment=alignment,
            crop=crop,
            render=to_rgba(scene.render(mesh))[0],
            **{name: values[0].T.cpu().numpy() for name, values in meshes.items()},
        )


def _errors_in_crop(detection: Detection, alignment: Alignment) -> Array:
    return np.zeros(len(detection.points)) if detection.errors is None else detection.errors / alignment.matrix[0, 0]
