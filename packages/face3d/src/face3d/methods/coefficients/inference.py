"""Inference with a network that maps aligned crops (N, 3, 224, 224), RGB in [0, 1], to coefficients."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from accelvision_common.api import Prepared, to_array
from accelvision_common.inference import Array, Arrays, Network
from face3d.detection.base import Detection
from face3d.detection.choice import detector
from face3d.face import Face, FaceInput
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import Points, invalid_reason
from face3d.predict import FacePipeline

_REALIGNMENTS = 2


class _Crop(NamedTuple):
    image: Image.Image
    alignment: Alignment
    detection: Detection | None
    """The points that it was aligned by, or None if the input was already a crop."""

    @property
    def inputs(self) -> Arrays:
        return {FacePipeline.input_name: to_array(self.image)[None]}


class CoefficientPipeline(FacePipeline):
    def preprocess(self, item: FaceInput) -> Prepared[tuple[Points | None, list[_Crop]]]:
        crops = self._crops(item.image, item.detections)
        return Prepared([crop.inputs for crop in crops], (item.points, crops))

    def postprocess(self, outputs: Sequence[Array], context: tuple[Points | None, list[_Crop]]) -> list[Face]:
        given, crops = context
        return [
            self.fitter.face_from_coefficients(output, *crop, given, self.options.refine)
            for output, crop in zip(outputs, crops, strict=True)
        ]

    def locate(self, item: FaceInput, network: Network) -> list[Detection]:
        crops = self._crops(item.image, self.detect(item, network))
        return [found for crop in crops if (found := self._predict_landmarks(crop, network))]

    def detect(self, item: FaceInput, network: Network) -> list[Detection]:
        """The last pass gives the coefficients, so a face only needs points to be aligned by."""
        if self.options.cropped:
            return []
        if item.points is not None:
            return [Detection(item.points)]
        return [self._realign(item.image, one, network) for one in detector(self.options.detector)(item.image)]

    def _realign(self, image: Image.Image, detection: Detection, network: Network) -> Detection:
        """Replace a detector's rough points by the network's own landmarks."""
        for _ in range(_REALIGNMENTS):
            [crop] = self._crops(image, [detection])
            if (better := self._predict_landmarks(crop, network)) is None:
                break
            detection = better
        return detection

    def _crops(self, image: Image.Image, detections: Sequence[Detection]) -> list[_Crop]:
        if self.options.cropped:
            whole = Alignment.whole(image.size, self.spec.camera)
            return [_Crop(whole.cut(image), whole, None)]
        alignments = [Alignment.of(one.points, image.size, self.spec.camera) for one in detections]
        return [
            _Crop(alignment.cut(image), alignment, one) for alignment, one in zip(alignments, detections, strict=True)
        ]

    def _predict_landmarks(self, crop: _Crop, network: Network) -> Detection | None:
        """None if the predicted landmarks cannot be those of a face in this image."""
        landmarks = crop.alignment.to_image(self.fitter.landmarks_of(network([crop.inputs])[0]))
        if not np.isfinite(landmarks).all() or invalid_reason(landmarks, crop.alignment.image_size):
            return None
        return replace(crop.detection, points=landmarks) if crop.detection else Detection(landmarks)
