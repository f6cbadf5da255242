"""Pipelines whose items are images."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from accelvision_common.config.settings import ImageSettings
from accelvision_common.console import say
from accelvision_common.devices.allocator import releasing_freed_memory
from accelvision_common.inference.backends.base import MAIN, Array, Arrays, Backend
from accelvision_common.inference.image_reader import ImageReader
from accelvision_common.inference.pipeline import Assets, Item, Pipeline, Result
from accelvision_common.inference.sources import Inputs, Source, find_images_and_clips
from accelvision_common.inference.tiling import Tiling
from accelvision_common.io import limits
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.media.video.clips import Frame


class ImagePipeline(Pipeline[Item, Result]):
    """Takes images and videos. `preprocess` gives pixels (N, C, H, W) from 0 to 255, under `input_name`.

    Its items are PIL images, unless a subclass extends `read`. Options that extend `ImageSettings` override how the
    model reads pixel values.
    """

    input_name: ClassVar[str] = "picture"
    """The name of the exported graph's input."""
    tiling: Tiling | None = None
    """How to split inputs that are too large to run at once. `preprocess` must pad them to a multiple of `align`."""

    def __init__(self, spec: Any, options: Any = None, assets: Assets = dict) -> None:
        super().__init__(spec, options, assets)
        if isinstance(self.options, ImageSettings):
            self.options.validate_images()

    @property
    def pixel_mapping(self) -> PixelMapping:
        """How the model's training images were read."""
        return getattr(self.spec, "pixel_mapping", PixelMapping())

    @property
    def reader(self) -> ImageReader:
        flags = self.options if isinstance(self.options, ImageSettings) else ImageSettings()
        return ImageReader(self.pixel_mapping, flags)

    def find_inputs(self, path: Path, output: Path, columns: Sequence[str]) -> Inputs:
        return find_images_and_clips(path, output, columns)

    def read(self, source: Source) -> Any:
        """Warnings about a clip's pixels are given for its first frame only."""
        is_later_frame = isinstance(source.content, Frame) and source.content.index > 0
        return self.reader(source.content, warn=None if is_later_frame else say, is_clip=source.is_clip)

    def normalize(self, pixels: Array) -> Array:
        """The graph's float32 input. It is made tile by tile, so that a huge image can stay in uint8."""
        return np.divide(pixels, 255, dtype=np.float32)

    def run_batch(self, batch: Arrays, backend: Backend) -> Array:
        pixels = batch[self.input_name]
        if self.tiling is None or not self.tiling.applies(pixels.shape[2:]):
            return self.run_whole(pixels, backend)
        tiling = self.tiling.fitted_to(pixels.shape[2:])
        with releasing_freed_memory() if math.prod(pixels.shape[2:]) > limits.HUGE_PIXELS else nullcontext():
            outputs = [self.run_tiled(image[None], tiling, backend) for image in pixels]
        return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)

    def run_whole(self, pixels: Array, backend: Backend) -> Array:
        return backend.run(MAIN, {self.input_name: self.normalize(pixels)})[0]

    def run_tiled(self, pixels: Array, tiling: Tiling, backend: Backend) -> Array:
        """The output for one large input (1, C, H, W)."""
        return tiling.run(lambda tile: self.run_whole(tile, backend), pixels)
