"""A trained generator, ready for images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self, get_args

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.console import say
from accelvision_common.data.samples import Batch, Samples
from accelvision_common.errors import require
from accelvision_common.inference.image_pipeline import ImageList, PictureInput, PicturePredictor
from accelvision_common.inference.predictor import OnnxSpec, Prepared
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.sources import Source
from accelvision_common.inference.tiling import Tiling, scale_to_shorter_side
from accelvision_common.media.arrays import to_image, to_tensor
from accelvision_common.media.multiband import MultibandImage
from accelvision_common.media.pixel_mapping import PixelMapping
from cyclegan.arguments import TILE, EvaluateArgs, PredictArgs, PredictOptions
from cyclegan.config import Direction, Half
from cyclegan.data.samples import ScoredPairs
from cyclegan.methods.painter.network import Painter
from cyclegan.metrics import SampleRanker
from cyclegan.networks.guided import GuidedGenerator
from cyclegan.networks.layers import statistics_of
from cyclegan.original.converter import CycleGANConverter
from cyclegan.pixels import MIN_SIDE, blend, half_of, in_channels, padded, patches, to_bytes, to_signed
from cyclegan.scoring.features import FeatureNetwork
from cyclegan.spec import GENERATORS, ModelSpec, StoredModel

_REACH = 128  # pixels, about that of a generator with nine blocks
_PAINTED_PIXELS, _PAINTED_IMAGES = 2**19, 16  # at once
_NO_FEATURES = "Give a local copy with --feature-weights FILE, or score without it with --features builtin."

Context = tuple[Image.Image, tuple[int, int]]
"""An image in its domain's channels, and its width and height as the generator sees it."""


class Translator(PicturePredictor[Image.Image]):
    """Translates images in one direction. Get one from `cyclegan.load`.

    `network` is the generator, which maps (N, C, H, W) in [-1, 1] to the same.
    """

    converter = CycleGANConverter(StoredModel)
    options_type = PredictOptions
    output_patterns = ("{}.png",)
    spec: ModelSpec

    @classmethod
    def build(cls, model: StoredModel, options: PredictOptions) -> Self:
        direction = options.direction or model.spec.default_direction
        require(direction in GENERATORS, f"The direction is AtoB or BtoA, not {direction!r}.")
        if model.spec.swapped and direction == "BtoA" and "G_B" not in model.networks:
            direction = "AtoB"  # its training's --direction BtoA, given again
        return cls(model.network(GENERATORS[direction]), model.spec, replace(options, direction=direction))

    @classmethod
    def split_command(cls, args: PredictArgs) -> list[PredictArgs]:
        if args.phase is None:
            return [args]
        names = [args.phase + side for side in ("BA" if args.direction == "BtoA" else "AB")]
        parts = [
            replace(args, input=args.input / name, output=args.output / name, direction=direction, phase=None)
            for name, direction in zip(names, get_args(Direction), strict=True)
            if (args.input / name).expanduser().is_dir()
        ]
        if not parts and (pairs := args.input / args.phase).expanduser().is_dir():
            half: Half = "right" if args.direction == "BtoA" else "left"
            return [replace(args, input=pairs, output=args.output / args.phase, half=half, direction=None, phase=None)]
        require(parts, f"{args.input} has neither {names[0]} nor {names[1]}. Give another --phase, such as train.")
        return parts

    def configure(self, options: PredictOptions) -> None:
        require(options.size is None or options.size >= 1, f"The size must be at least 1, not {options.size}.")
        require(options.aspect_ratio > 0, "--aspect-ratio must be above 0.")
        require(0 <= options.strength <= 1, f"The strength is from 0 to 1, not {options.strength}.")
        self.options, stride = options, self.spec.generator.stride
        self.direction: Direction = options.direction or self.spec.default_direction
        self.tiling = Tiling.of(max(options.tile, 2 * stride, 4 * MIN_SIDE), _REACH, align=stride)
        # Such a generator shrinks its input itself, and needs to see all of it.
        self._sees_whole = self.spec.generator.arch in ("guided", "painter") and self.spec.working_size is not None
        # The painter takes --size itself, so that the image keeps its own detail.
        self._working_size = (options.size,) if self._sees_whole and self.spec.encoder else ()

    @property
    def pixel_mapping(self) -> PixelMapping:
        return self.spec.mapping_a if self.direction == "AtoB" else self.spec.mapping_b

    def __call__(
        self, image: PictureInput | ImageList, *, size: int | None = None, tile: int = TILE, strength: float = 1.0
    ) -> Any:
        """The translation of a path, PIL image, array or tensor, as a PIL image of its size; or a list of them.

        With `size`, the generator sees the image with its shorter side at that many pixels. An image with
        more pixels than a square of side `tile` is translated in tiles. A `strength` below 1 blends in the input.
        """
        return self.with_options(size=size, tile=tile, strength=strength).map_images(image)

    def read(self, source: Source) -> Image.Image:
        return half_of(super().read(source), self.options.half)

    def preprocess(self, item: Image.Image) -> Prepared[Context]:
        seen = image = in_channels(item, self.spec.channels(GENERATORS[self.direction])[0])
        if self.options.size is not None and not self._working_size:
            scale = scale_to_shorter_side(item.size, self.options.size)
            seen = seen.resize((round(item.width * scale), round(item.height * scale)), Image.Resampling.BICUBIC)
        return Prepared([self._input(to_tensor(seen))], (image, seen.size))

    def _input(self, image: Tensor) -> Batch:
        return {"picture": image[None] if self._sees_whole else padded(image[None], self.spec.generator.stride)}

    def images_at_once(self, pixels: int) -> int:
        """The painter's encoder has small maps and large weights, which a batch fetches from memory only once."""
        usual = super().images_at_once(pixels)
        if self.execution.batch_size or not self._working_size:
            return usual
        return max(usual, min(_PAINTED_PIXELS // pixels, _PAINTED_IMAGES))

    def forward(self, batch: Batch) -> Tensor:
        translated: Tensor = self.fast_network(to_signed(batch["picture"]), *self._working_size)
        return translated

    def run_tiled(self, image: Tensor, tiling: Tiling) -> Tensor:
        """In bytes, a quarter of the memory."""
        network = self.fast_network
        if self._sees_whole:
            assert isinstance(network, GuidedGenerator | Painter)
            return network.edit_in_strips(image, tiling.tile**2, *self._working_size)
        with statistics_of(network, to_signed(patches(image, tiling.tile, tiling.align))):
            return tiling.run(lambda tile: network(to_signed(tile)), image, to_bytes)

    def postprocess(self, outputs: Sequence[Tensor], prepared: Prepared[Context]) -> Image.Image:
        image, (width, height) = prepared.context
        translated = to_image(to_bytes(outputs[0][0, :, :height, :width]))
        if translated.size != image.size:
            translated = translated.resize(image.size, Image.Resampling.BICUBIC)
        return translated if self.options.strength == 1 else blend(image, translated, self.options.strength)

    def translate(self, images: Sequence[Tensor]) -> list[Tensor]:
        """Each (C, H, W), uint8 or in [-1, 1], to (C', H, W) in [-1, 1]: not rounded, so that it can be taken back."""
        outputs = self.run([Prepared([self._input(image)], None) for image in images])
        return [to_signed(y[0, :, : x.shape[1], : x.shape[2]]) for x, (y,) in zip(images, outputs, strict=True)]

    def render(self, item: Image.Image, result: Image.Image) -> Image.Image:
        width = max(round(result.width * self.options.aspect_ratio), 1)
        return result if width == result.width else result.resize((width, result.height), Image.Resampling.BICUBIC)

    def write(self, item: Image.Image, result: Image.Image, sink: Sink) -> None:
        sink.image("{}.png", rendered := self.render(item, result), compress_level=1)
        if isinstance(rendered, MultibandImage):
            with sink.file("{}.tif") as scratch:
                rendered.save_bands(scratch)

    def write_frame(self, item: Image.Image, result: Image.Image, sink: Sink) -> None:
        if self.options.frames or isinstance(result, MultibandImage):  # of which a video shows three bands
            self.write(item, result, sink)

    @classmethod
    def scorer(cls, model: StoredModel, args: EvaluateArgs, samples: Samples, device: torch.device) -> SampleRanker:
        assert isinstance(samples, ScoredPairs)
        translators = {
            str(direction): cls.build(model, PredictOptions(direction=direction)).to(device, args.fast).translate
            for direction, name in GENERATORS.items()
            if name in model.networks
        }
        name, size = args.features or model.spec.score_features, args.size or model.spec.score_size
        features = FeatureNetwork(name, size, args.feature_weights, _NO_FEATURES).to(device)
        say(f"KID and FID on the features of {name}, at {size} px")
        return SampleRanker(translators, features, model.spec, samples.domains)

    def onnx_spec(self) -> OnnxSpec:
        channels, stride = self.spec.channels(GENERATORS[self.direction])[0], self.spec.generator.stride
        side, random = max(2 * stride, 32), torch.Generator().manual_seed(0)
        shapes = [(2, channels, side, side + stride), (1, channels, side + 2 * stride, side)]
        return OnnxSpec(
            examples=[{"picture": 2 * torch.rand(shape, generator=random) - 1} for shape in shapes],
            free_axes={"picture": {0: "batch", 2: "height", 3: "width"}},
            outputs=["translation"],
            metadata={
                "direction": self.direction,
                "picture": "float32 NCHW, RGB, grey or `bands`, value / 127.5 - 1",
                "side_multiple": 1 if self.spec.encoder and self._sees_whole else stride,
                "translation": "float32 NCHW in [-1, 1]; round((value + 1) * 127.5) gives 8 bits",
            },
        )
