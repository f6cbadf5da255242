"""Predictors whose items are pictures, and the forms in which Python programs give those."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.data.images import ImageFile, ImageInput, load_image
from accelvision_common.data.samples import Batch
from accelvision_common.errors import require
from accelvision_common.inference.batching import Size
from accelvision_common.inference.predictor import Predictor
from accelvision_common.inference.sources import Inputs, Source, find_pictures
from accelvision_common.inference.tiling import Tiling

Result = TypeVar("Result")

PictureInput = ImageInput | Tensor
"""A path, a PIL image, an array (H, W[, C]) or a tensor ([C,] H, W). With a batch axis, the last two are several."""
PictureList = list[Any] | tuple[Any, ...]

_CHANNELS = (1, 3, 4)


class PicturePredictor(Predictor[Image.Image, Result]):
    """Takes RGB pictures. Its network's input is named `picture`."""

    tiling: Tiling | None = None
    """For inputs that are too large to take at once. `preprocess` pads those to a multiple of its `align`."""

    def __call__(self, image: PictureInput | PictureList) -> Any:
        """The result for a picture, or a list of them for several."""
        return self.map_pictures(image)

    def map_pictures(self, image: PictureInput | PictureList, finish: Callable[[Result], Any] = lambda x: x) -> Any:
        """For a task's own `__call__`, which may give each result in another form."""
        if not is_several(image):
            return finish(self.predict([load_picture(image)])[0])
        pictures: list[Any] = list(image)  # type: ignore[arg-type]
        results = self.predict_many(lambda index: load_picture(pictures[index]), map(picture_size, pictures))
        return [finish(result) for result in results]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return find_pictures(path, output, columns)

    def read(self, source: Source) -> Image.Image:
        return load_picture(source.content)

    def run_batch(self, batch: Batch) -> Tensor:
        if self.tiling is None or not self.tiling.applies(batch["picture"].shape[2:]):
            return super().run_batch(batch)
        outputs = [self.run_tiled(picture.to(self.device), self.tiling) for picture in batch["picture"].split(1)]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def run_tiled(self, picture: Tensor, tiling: Tiling) -> Tensor:
        """The output for one large input (1, C, H, W)."""
        return tiling.run(lambda tile: self.forward({"picture": tile}), picture)


def is_several(image: Any) -> bool:
    """Lists of lists are one picture's pixels."""
    if isinstance(image, list | tuple):
        return not any(isinstance(entry, list | tuple | int | float) for entry in image[:1])
    return isinstance(image, Tensor | np.ndarray) and image.ndim == 4


def load_picture(image: Any) -> Image.Image:
    """RGB from a `PictureInput` or an `ImageFile`."""
    if isinstance(image, ImageFile):
        return image.rgb()
    if isinstance(image, Tensor):
        require(
            image.ndim == 2 or (image.ndim == 3 and _channels_last(image).shape[2] in _CHANNELS),
            f"A picture is a tensor of shape (H, W) or (channels, H, W), not {tuple(image.shape)}.",
        )
        pixels = _channels_last(image.detach().cpu())
        return load_image((pixels.float() if pixels.is_floating_point() else pixels).numpy())
    return load_image(image)


def picture_size(image: Any) -> Size | None:
    if isinstance(image, str | Path):
        return ImageFile(Path(image).name, Path(image)).peek_size()
    if isinstance(image, Image.Image):
        return image.size
    shape = _channels_last(image).shape if isinstance(image, Tensor) else np.shape(image)
    return (shape[1], shape[0]) if len(shape) > 1 else None


def _channels_last(pixels: Tensor) -> Tensor:
    """A tensor that reads as an array (H, W, C) is taken as one."""
    return pixels.permute(1, 2, 0) if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS else pixels
