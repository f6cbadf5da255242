"""Faces from a network that gives their coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.config.serialization import to_dict
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.media.arrays import to_tensor
from face3d import refinement
from face3d.detection.base import Detection
from face3d.detection.choice import detector
from face3d.drawing import cut_outs
from face3d.face import Face
from face3d.fitting.skin import skin_attention
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points, flaw
from face3d.metrics import FaceScorer
from face3d.predict import FaceReconstructor, Photo
from face3d.rendering.coefficients import Coefficients

_REALIGNMENTS = 2


class _Crop(NamedTuple):
    detection: Detection | None
    """What it was aligned by, unless the photo is a crop already."""
    alignment: Alignment
    picture: Image.Image


class CoefficientReconstructor(FaceReconstructor):
    """`network` maps aligned crops (N, 3, 224, 224), RGB in [0, 1], to coefficients."""

    def preprocess(self, item: Photo) -> Prepared[tuple[Points | None, list[_Crop]]]:
        crops = self._crops(item)
        return Prepared([{"image": to_tensor(crop.picture)[None]} for crop in crops], (item.points, crops))

    def _crops(self, photo: Photo) -> list[_Crop]:
        if self.options.cropped:
            alignment = Alignment.whole(photo.image.size, self.spec.camera)
            return [_Crop(None, alignment, alignment.cut(photo.image))]
        if photo.points is not None:
            return [self._cut(photo.image, Detection(photo.points))]
        return [self._realigned(photo.image, guess) for guess in detector(self.options.detector)(photo.image)]

    def _cut(self, image: Image.Image, detection: Detection) -> _Crop:
        alignment = Alignment.of(detection.points, image.size, self.spec.camera)
        return _Crop(detection, alignment, alignment.cut(image))

    def _realigned(self, image: Image.Image, detection: Detection) -> _Crop:
        """By the network's own landmarks, which are far better than a detector's box."""
        crop = self._cut(image, detection)
        for _ in range(_REALIGNMENTS):
            if (better := self._measured(crop)) is None:
                break
            crop = self._cut(image, better)
        return crop

    def _measured(self, crop: _Crop) -> Detection | None:
        [[output]] = self.run([Prepared([{"image": to_tensor(crop.picture)[None]}], None)])
        landmarks = crop.alignment.to_photo(self.scene.build(self.scene.split(output)).landmarks[0].cpu().numpy())
        if not np.isfinite(landmarks).all() or flaw(landmarks, crop.alignment.photo_size):
            return None
        return replace(crop.detection, points=landmarks) if crop.detection else Detection(landmarks)

    def locate(self, photo: Photo) -> list[Detection]:
        return [found for found in map(self._measured, self._crops(photo)) if found]

    def postprocess(
        self, outputs: Sequence[Tensor], prepared: Prepared[tuple[Points | None, list[_Crop]]]
    ) -> list[Face]:
        given, crops = prepared.context
        return [self._face(given, *each) for each in zip(outputs, crops, strict=True)]

    def _face(self, given: Points | None, output: Tensor, crop: _Crop) -> Face:
        scene, (detection, alignment, image) = self.scene, crop
        if steps := self.options.refine:
            points = None if given is None else output.new_tensor(alignment.to_crop(given))[None]
            pixels, skin = (to_tensor(one)[None].to(output.device) / 255 for one in (image, skin_attention(image)))
            output = refinement.refine(scene, self.spec.loss, output, pixels, skin, points, steps)
        mesh = scene.build(scene.split(output))
        detection = detection or Detection(alignment.to_photo(mesh.landmarks[0].cpu().numpy()))
        return Face.of(scene, mesh, detection, alignment, image, cut_outs(scene.render(mesh))[0])

    def own_scorer(self) -> FaceScorer:
        return FaceScorer(self.forward, self.scene)

    def onnx_spec(self) -> OnnxSpec:
        spec, size, random = self.spec, self.spec.camera.size, torch.Generator().manual_seed(0)
        return OnnxSpec(
            examples=[{"crop": torch.rand(batch, 3, size, size, generator=random)} for batch in (2, 1)],
            free_axes={"crop": {0: "batch"}},
            outputs=["coefficients"],
            metadata={
                "crop": f"float32 NCHW, RGB, value / 255; {size} px square, aligned by five points",
                "coefficients": dict(zip(Coefficients._fields, spec.modes.widths, strict=True)),
                "expression_names": spec.face_model.expression_names if spec.face_model else (),
                "expression_range": "clamp exp to [0, 1] where the expressions have names",
                "camera": to_dict(spec.camera),
            },
        )
