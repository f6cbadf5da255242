"""A trained detector, ready for pictures."""

from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import nn

from accelvision_common.config import Device
from accelvision_common.data.images import ImageInput, load_image
from accelvision_common.devices.selection import choose_device
from accelvision_common.fast.layers import to_device
from east.config import DetectArgs
from east.detection import Detections, Detector
from east.drawing import rectify
from east.model.spec import StoredModel


class Predictor:
    """Finds text in pictures. Get one from `east.load`."""

    network: nn.Module
    """In eval mode. It maps RGB (N, 3, H, W) in [0, 1], with sides that are multiples of 32, to (N, 7, H/4, W/4)."""

    def __init__(self, model: StoredModel, device: torch.device, fast: bool = True) -> None:
        self.network, self._spec = to_device(model.network(), device, fast), model.spec

    @classmethod
    def load(cls, model: str | Path, device: Device) -> Self:
        return cls(StoredModel.read(model), torch.device(choose_device(device)))

    def __call__(
        self,
        image: ImageInput,
        *,
        size: int | None = None,
        scale: float | None = None,
        min_confidence: float | None = None,
    ) -> Detections:
        """The `quads` and `confidences` of the text in a path, PIL image or array.

        The model's own resize rule and thresholds apply, but for those given here, which mean what the flags of
        `east predict` do.
        """
        spec = self._spec.overridden(DetectArgs(size=size, scale=scale, min_confidence=min_confidence))
        return Detector(self.network, spec)(load_image(image))

    def crops(self, image: ImageInput, detections: Detections) -> list[Image.Image]:
        """Each detection cut out of the picture and rectified, as a text recogniser takes it."""
        picture = load_image(image)
        return [rectify(picture, quad) for quad in detections.quads]
