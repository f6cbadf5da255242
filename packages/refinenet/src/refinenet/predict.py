"""A trained network, ready for pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from accelvision_common.config import Device
from accelvision_common.data.images import ImageInput, load_image
from accelvision_common.devices.selection import choose_device
from accelvision_common.fast.layers import to_device
from refinenet.config import TILE, ViewArgs
from refinenet.model.spec import StoredModel
from refinenet.segmentation import Segmenter


class Predictor:
    """Gives each pixel of a picture a class. Get one from `refinenet.load`."""

    network: nn.Module
    """In eval mode. It maps normalised RGB (N, 3, H, W) to logits (N, classes, H / 4, W / 4)."""
    class_names: tuple[str, ...]

    def __init__(self, model: StoredModel, device: torch.device, fast: bool = True) -> None:
        self.network, self.class_names = to_device(model.network(), device, fast), model.spec.labels.names
        self._spec = model.spec

    @classmethod
    def load(cls, model: str | Path, device: Device) -> Self:
        return cls(StoredModel.read(model), torch.device(choose_device(device)))

    def __call__(
        self,
        image: ImageInput,
        *,
        size: int | None = None,
        scales: Sequence[float] | None = None,
        flip: bool = False,
        tile: int = TILE,
    ) -> NDArray[np.int64]:
        """The classes (H, W) of a path, PIL image or array, at exactly its size.

        The network sees the picture with its shorter side at `size` pixels: by default as in training, and with 0
        as it is. Predictions are averaged over `scales` and, with `flip`, the mirror image. A picture with more
        pixels than a square of side `tile` is taken in tiles.
        """
        view = ViewArgs(size=size, scales=None if scales is None else tuple(scales), flip=flip, tile=tile)
        pixels = torch.from_numpy(np.array(load_image(image))).to(next(self.network.parameters()).device)
        return Segmenter(self.network, self._spec, view)(pixels.permute(2, 0, 1)).cpu().numpy()
