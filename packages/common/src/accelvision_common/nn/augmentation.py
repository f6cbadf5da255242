"""Augmentation of uint8 tensors (C, H, W). Every parameter is drawn from the sample's own generator."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

_CHANCE = 0.5  # per distortion, so that the network also sees unchanged images


@dataclass(frozen=True, kw_only=True)
class Distortions:
    """Optional distortions. A disabled one draws no random number, so it does not affect the others."""

    vertical_flip: bool = False
    rotation: float = 0.0
    """The largest angle in either direction, in degrees."""
    blur: float = 0.0
    """The largest standard deviation of a Gaussian blur, in pixels."""
    noise: float = 0.0
    """The largest standard deviation of Gaussian noise, for pixel values in [0, 1]."""

    def __call__(
        self, image: Tensor, labels: Tensor, rng: np.random.Generator, fill: tuple[int, ...], void: int
    ) -> tuple[Tensor, Tensor]:
        """Distort an image and its label map (H, W). Corners exposed by a rotation get `fill` and `void`."""
        if self.vertical_flip and rng.random() < _CHANCE:
            image, labels = image.flip(-2), labels.flip(-2)
        if self.rotation and rng.random() < _CHANCE:
            angle = rng.uniform(-self.rotation, self.rotation)
            image = transforms.rotate(image, angle, InterpolationMode.BILINEAR, fill=list(fill))
            labels = transforms.rotate(labels[None], angle, InterpolationMode.NEAREST, fill=[void])[0]
        return self.degrade(image, rng), labels

    def degrade(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        """Apply only the blur and the noise, which leave the labels valid."""
        if self.blur and rng.random() < _CHANCE:
            sigma = self.blur * rng.uniform(0.2, 1)
            radius = min(math.ceil(3 * sigma), min(image.shape[1:]) - 1)
            image = transforms.gaussian_blur(image, 2 * [2 * radius + 1], 2 * [sigma])
        if self.noise and rng.random() < _CHANCE:  # torchvision's noise would use the global generator
            noise = torch.from_numpy(rng.standard_normal(tuple(image.shape), np.float32))
            image = (image + noise * (255 * self.noise * rng.random())).round().clamp(0, 255).byte()
        return image
