"""A trained generator, ready for pictures."""

from pathlib import Path
from typing import Self

import torch
from PIL import Image
from torch import nn

from accelvision_common.config import Device
from accelvision_common.data.images import ImageInput, load_image
from accelvision_common.data.pixels import to_image, to_tensor
from accelvision_common.devices.selection import choose_device
from accelvision_common.errors import require
from accelvision_common.fast.layers import to_device
from cyclegan.config import Direction
from cyclegan.model.spec import GENERATORS, StoredModel
from cyclegan.pixels import in_channels, to_bytes
from cyclegan.translation import Translator


class Predictor:
    """Translates pictures in one direction. Get one from `cyclegan.load`."""

    network: nn.Module
    """The generator, in eval mode. It maps (N, C, H, W) in [-1, 1] to the same."""
    direction: Direction

    def __init__(
        self, model: StoredModel, direction: Direction | None, device: torch.device, fast: bool = True
    ) -> None:
        require(direction in (None, *GENERATORS), f"The direction is AtoB or BtoA, not {direction!r}.")
        self.direction = direction or model.spec.default_direction
        self.network = to_device(model.network(GENERATORS[self.direction]), device, fast)
        self._spec, self._channels = model.spec, model.spec.channels(GENERATORS[self.direction])[0]

    @classmethod
    def load(cls, model: str | Path, direction: Direction | None, device: Device) -> Self:
        return cls(StoredModel.read(model), direction, torch.device(choose_device(device)))

    def __call__(self, image: ImageInput, *, size: int | None = None, tile: int = 1024) -> Image.Image:
        """The translation of a path, PIL image or array, at exactly its size.

        With `size`, the generator sees the picture with its shorter side at that many pixels. A picture with
        more pixels than a square of side `tile` is translated in tiles.
        """
        require(size is None or size >= 1, f"The size must be at least 1, not {size}.")
        picture = seen = in_channels(load_image(image), self._channels)
        if size is not None:
            scale = size / min(picture.size)
            seen = picture.resize(
                (round(picture.width * scale), round(picture.height * scale)), Image.Resampling.BICUBIC
            )
        pixels = to_tensor(seen).to(next(self.network.parameters()).device)
        translated = to_image(to_bytes(Translator(self.network, self._spec, tile)(pixels)))
        return translated.resize(picture.size, Image.Resampling.BICUBIC)
