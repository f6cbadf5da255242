"""Faces from a network that finds their landmarks, and a short fit to those."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

import numpy as np
import torch
from PIL import Image

from accelvision_common.console import say
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.media.arrays import to_tensor
from face3d.detection.base import Detection
from face3d.detection.choice import detector
from face3d.geometry.landmarks import Points
from face3d.geometry.windows import UPRIGHT, Window
from face3d.methods.landmarks.metrics import LandmarkScorer
from face3d.methods.landmarks.search import FaceFinder, portrait_windows
from face3d.predict import FaceReconstructor, Photo


class LandmarkReconstructor(FaceReconstructor):
    """`network` maps windows (N, 3, size, size), RGB in [0, 1], to their landmarks (N, 68, 4)."""

    @property
    def size(self) -> int:
        assert self.spec.landmarks is not None
        return self.spec.landmarks.size

    @property
    def finder(self) -> FaceFinder:
        return FaceFinder(self._outputs, self.size)

    def _outputs(self, crops: Sequence[Image.Image]) -> np.ndarray:
        [[outputs]] = self.run([Prepared([{"image": torch.stack([to_tensor(crop) for crop in crops])}], None)])
        return outputs.cpu().numpy()

    def locate(self, photo: Photo) -> list[Detection]:
        image = photo.image
        if self.options.cropped:
            return [self.finder.settle(image, Window(complex(*image.size) / 2, max(image.size)))]
        if photo.points is not None:
            return [self.finder.settle(image, Window.of(photo.points))]
        proposals = detector(self.options.detector, loose=True)(image) if self.options.detector or _has_opencv() else []
        return self.finder.search(image, [*(Window.of(one.points) for one in proposals), *portrait_windows(image.size)])

    def follow(self, image: Image.Image, landmarks: Sequence[Points]) -> list[Detection]:
        return [] if self.options.cropped else self.finder.follow(image, [Window.of(points) for points in landmarks])

    def own_scorer(self) -> LandmarkScorer:
        return LandmarkScorer(self)

    def onnx_spec(self) -> OnnxSpec:
        size, random = self.size, torch.Generator().manual_seed(0)
        return OnnxSpec(
            examples=[{"crop": torch.rand(batch, 3, size, size, generator=random)} for batch in (2, 1)],
            free_axes={"crop": {0: "batch"}},
            outputs=["landmarks"],
            metadata={
                "crop": f"float32 NCHW, RGB, value / 255; {size} px square, with the face about where `template` is",
                "size": size,
                "template": (size * UPRIGHT[:, :2] + (size - 1) / 2).round(2).tolist(),
                "landmarks": "for each of the 68: x, y, the expected error (all in pixels), and the chance of a face",
            },
        )


@cache
def _has_opencv() -> bool:
    if not (found := find_spec("cv2") is not None):
        say("Without the extra `detect`, only faces that span a third of the photo or more are searched for.")
    return found
