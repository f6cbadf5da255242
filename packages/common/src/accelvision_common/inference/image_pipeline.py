"""Predictors whose items are images, and the forms in which Python programs give those."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from accelvision_common.config.settings import ImageSettings
from accelvision_common.console import say
from accelvision_common.data.samples import Batch
from accelvision_common.devices.allocator import releasing_freed_memory
from accelvision_common.inference.image_reader import ImageReader
from accelvision_common.inference.predictor import Predictor
from accelvision_common.inference.sources import Inputs, Source, find_images_and_clips
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.inference.tiling import Tiling
from accelvision_common.io import limits
from accelvision_common.media.images import ImageInput
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.media.video.clips import Frame

Item = TypeVar("Item")
Result = TypeVar("Result")

PictureInput = ImageInput | Tensor
"""A path, a PIL image, an array (H, W[, C]) or a tensor ([C,] H, W). With a batch axis, the last two are several."""
ImageList = list[Any] | tuple[Any, ...]


class ReadsImages(Predictor[Item, Result]):
    """A predictor whose items are made from images, which it gets from its `reader`."""

    _flags = ImageSettings()

    @classmethod
    def for_command(cls, model: BaseStoredModel[Any], args: Any, device: torch.device) -> Self:
        predictor = super().for_command(model, args, device)
        if isinstance(args, ImageSettings):
            args.validate_images()
            predictor._flags = args
        return predictor

    @property
    def pixel_mapping(self) -> PixelMapping:
        """How the model's training images were read."""
        return getattr(self.spec, "pixel_mapping", PixelMapping())

    @property
    def reader(self) -> ImageReader:
        return ImageReader(self.pixel_mapping, self._flags)

    def read_image(self, source: Source) -> Image.Image:
        """What is odd about a clip's pixels is said once, not for each frame."""
        image = source.content
        is_later = isinstance(image, Frame) and image.index > 0
        return self.reader(image, warn=None if is_later else say, is_clip=source.is_clip)


class PicturePredictor(ReadsImages[Image.Image, Result]):
    """Takes RGB images, or those of the bands in `pixel_mapping`. Its network's input is named `picture`."""

    tiling: Tiling | None = None
    """For inputs that are too large to take at once. `preprocess` pads those to a multiple of its `align`."""

    def __call__(self, image: PictureInput | ImageList) -> Any:
        """The result for an image, or a list of them for several."""
        return self.map_images(image)

    def map_images(self, image: PictureInput | ImageList, finish: Callable[[Result], Any] = lambda x: x) -> Any:
        """For a task's own `__call__`, which may give each result in another form."""
        if not is_several(image):
            return finish(self.predict([self.reader(image)])[0])
        images: list[Any] = list(image)  # type: ignore[arg-type]
        results = self.predict_many(lambda index: self.reader(images[index]), map(self.reader.size, images))
        return [finish(result) for result in results]

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return find_images_and_clips(path, output, columns)

    def read(self, source: Source) -> Image.Image:
        return self.read_image(source)

    def run_batch(self, batch: Batch) -> Tensor:
        if self.tiling is None or not self.tiling.applies(batch["picture"].shape[2:]):
            return super().run_batch(batch)
        tiling = self.tiling.fitted_to(batch["picture"].shape[2:])
        is_huge = batch["picture"].shape[2:].numel() > limits.HUGE_PIXELS
        with releasing_freed_memory() if is_huge else nullcontext():
            outputs = [self.run_tiled(image.to(self.device), tiling) for image in batch["picture"].split(1)]
        return outputs[0] if len(outputs) == 1 else torch.cat(outputs)

    def run_tiled(self, image: Tensor, tiling: Tiling) -> Tensor:
        """The output for one large input (1, C, H, W)."""
        return tiling.run(lambda tile: self.forward({"picture": tile}), image)


def is_several(image: Any) -> bool:
    """Lists of lists are one image's pixels."""
    if isinstance(image, list | tuple):
        return not any(isinstance(entry, list | tuple | int | float) for entry in image[:1])
    return isinstance(image, Tensor | np.ndarray) and image.ndim == 4
