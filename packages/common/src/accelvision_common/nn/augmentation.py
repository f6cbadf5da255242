"""Augmentation of uint8 tensors (C, H, W). Every parameter is drawn from the sample's own generator."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

_CHANCE = 0.5  # of each distortion, so that the network also sees images as they are


@dataclass(frozen=True, kw_only=True)
class Distortions:
    """One that is off draws no random number, so it changes nothing about the others."""

    vertical_flip: bool = False
    rotation: float = 0.0
    """The largest angle, in degrees either way."""
    blur: float = 0.0
    """The largest deviation of a Gaussian blur, in pixels."""
    noise: float = 0.0
    """The largest deviation of Gaussian noise, as a share of white."""

    def __call__(
        self, image: Tensor, labels: Tensor, rng: np.random.Generator, fill: tuple[int, ...], void: int
    ) -> tuple[Tensor, Tensor]:
        """The image and its label map (H, W). What a rotation brings into view has `fill` and `void`."""
        if self.vertical_flip and rng.random() < _CHANCE:
            image, labels = image.flip(-2), labels.flip(-2)
        if self.rotation and rng.random() < _CHANCE:
            angle = rng.uniform(-self.rotation, self.rotation)
            image = transforms.rotate(image, angle, InterpolationMode.BILINEAR, fill=list(fill))
            labels = transforms.rotate(labels[None], angle, InterpolationMode.NEAREST, fill=[void])[0]
        return self.degrade(image, rng), labels

    def degrade(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        """Only the blur and the noise, which move no label."""
        if self.blur and rng.random() < _CHANCE:
            sigma = self.blur * rng.uniform(0.2, 1)
            reach = min(math.ceil(3 * sigma), min(image.shape[1:]) - 1)
            image = transforms.gaussian_blur(image, 2 * [2 * reach + 1], 2 * [sigma])
        if self.noise and rng.random() < _CHANCE:  # torchvision's own would draw from the global generator
            noise = torch.from_numpy(rng.standard_normal(tuple(image.shape), np.float32))
            image = (image + noise * (255 * self.noise * rng.random())).round().clamp(0, 255).byte()
        return image
