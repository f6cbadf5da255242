"""From a face's landmarks in a photo to the whole face."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.media.arrays import to_tensor
from face3d.config import Jaw, LossConfig
from face3d.detection.base import Detection
from face3d.drawing import cut_outs
from face3d.face import Face
from face3d.fitting.appearance import fit_appearance
from face3d.fitting.geometry import Fit, GeometryFitter
from face3d.fitting.refinement import refine
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.rendering.coefficients import Coefficients
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec

Size = tuple[int, int]

MAX_SHARING = 32
"""So many images of a person tell all that landmarks can about their identity."""

# A network's errors are smooth, and so no reason to fit loosely. Only beyond this, in decimetres, is it guessing.
_SMOOTH_ERROR = 0.04


class FaceFitter:
    def __init__(
        self, scene: Scene, loss: LossConfig, jaw: Jaw | Literal["auto"], offsets: Tensor | None = None
    ) -> None:
        """`loss` is for refinement. With `jaw` auto, each call takes the convention that suits its landmarks."""
        self.scene, self._loss, self._jaw = scene, loss, jaw
        self._geometry = GeometryFitter(scene, offsets)

    @classmethod
    def of(cls, scene: Scene, spec: ModelSpec) -> Self:
        """For the landmarks of a trained model. Those of a coefficient network are the face model's own."""
        if spec.landmarks is None:
            return cls(scene, spec.loss, "fixed")
        return cls(scene, spec.loss, spec.landmarks.jaw, torch.tensor(spec.landmarks.offsets))

    def face(self, photo: Image.Image, detection: Detection, identity: Tensor | None = None, steps: int = 0) -> Face:
        """With this `identity`, if it is known, and after so many `steps` of fitting the render to the photo."""
        scene, device = self.scene, self.scene.mean_shape.device
        [alignment], fit, jaw = self.geometry([detection], [photo.size], identity)
        crop = alignment.cut(photo)
        pixels, attention = (to_tensor(one)[None].to(device) / 255 for one in (crop, skin_attention(crop)))
        mesh = scene.build(Coefficients(*(part.to(device) for part in fit.coefficients)))
        coefficients, landmarks = fit_appearance(scene, mesh, pixels, attention), fit.landmarks
        if steps:
            output = torch.cat(coefficients, dim=1)
            output = refine(scene, self._loss, output, pixels, attention, mesh.landmarks, steps, identity is not None)
            coefficients = scene.split(output)
            landmarks = self._geometry.landmarks(coefficients, jaw)
        mesh = scene.build(coefficients)._replace(landmarks=landmarks)
        return Face.of(scene, mesh, detection, alignment, crop, cut_outs(scene.render(mesh))[0])

    def shared_identity(self, detections: Sequence[Detection], sizes: Sequence[Size]) -> Tensor:
        return self.geometry(detections, sizes)[1].coefficients.id[0]

    def geometry(
        self, detections: Sequence[Detection], sizes: Sequence[Size], identity: Tensor | None = None
    ) -> tuple[list[Alignment], Fit, Jaw]:
        """Of one person in photos of these `sizes`. Without an `identity` (modes,), the best for them all is found."""
        camera = self.scene.camera
        alignments = [Alignment.of(one.points, size, camera) for one, size in zip(detections, sizes, strict=True)]
        pairs = list(zip(detections, alignments, strict=True))
        targets = torch.tensor(np.stack([alignment.to_crop(one.points) for one, alignment in pairs]))
        errors = torch.tensor(np.stack([_errors_in_crop(*pair) for pair in pairs]))
        deviations = (errors - _SMOOTH_ERROR * camera.face_scale).clamp(min=0)
        jaw = self._geometry.likeliest_jaw(targets) if self._jaw == "auto" else self._jaw
        if identity is None:
            return alignments, self._geometry(targets, jaw, identity="shared", deviations=deviations), jaw
        start = self._geometry.with_identity(targets, identity)
        return alignments, self._geometry(targets, jaw, identity="fixed", start=start, deviations=deviations), jaw


def _errors_in_crop(detection: Detection, alignment: Alignment) -> np.ndarray:
    return np.zeros(len(detection.points)) if detection.errors is None else detection.errors / alignment.matrix[0, 0]
