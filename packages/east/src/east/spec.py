"""What a model file records besides its weights, and the network that is built from that."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from accelvision_common.errors import require
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.media.pixel_mapping import PixelMapping
from east.arguments import DetectArgs
from east.config import (
    VGG,
    Config,
    DecodeConfig,
    Head,
    LabelConfig,
    NetworkConfig,
    require_scale,
    require_side,
)
from east.geometry.resize import ResizeRule
from east.methods.ends.network import Network
from east.methods.kernel.network import KernelNetwork

PREFIX = "network."
"""Starts the name of each weight in a model file."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    head: Head = "ends"
    encoder: str = VGG
    levels: Literal[3, 4] = 4
    width: float = 1.0
    shrink: float = LabelConfig.shrink
    """The margin around the cores that the network was taught, which decoding adds back where it finds no ends."""
    resize: ResizeRule = field(default_factory=ResizeRule)
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    pixel_mapping: PixelMapping = field(default_factory=PixelMapping)

    @classmethod
    def of(cls, config: Config, resize: ResizeRule, pixel_mapping: PixelMapping) -> Self:
        return cls(
            pixel_mapping=pixel_mapping,
            head=config.network.head,
            encoder=config.network.encoder,
            levels=config.network.levels,
            width=config.network.width,
            shrink=config.labels.shrink,
            resize=resize,
            decode=config.decode,
        )

    @property
    def architecture(self) -> tuple[str, str, int, float]:
        """What two networks must share to exchange weights. After a dot, timm's names tell only the weights."""
        return self.head, self.encoder.partition(".")[0], self.levels, self.width

    @property
    def network_flags(self) -> str:
        encoder = f"--network.encoder {self.encoder} --network.levels {self.levels} --network.width {self.width:g}"
        return f"{encoder} --network.head {self.head}"

    def overridden(self, args: DetectArgs) -> Self:
        require_side("--size", args.size)
        require_scale("--scale", args.scale)
        require(self.head == "kernel" or args.shape != "polygon", "--shape polygon needs a model with a kernel head.")
        resize = self.resize if args.scale is None else self.resize.at_scale(args.scale)
        if args.size and resize.max_size:
            resize = replace(resize, max_size=max(resize.max_size, args.size))
        names = ("pixel_threshold", "side_threshold", "end_threshold", "min_confidence", "shape")
        decode = replace(self.decode, **{name: value for name in names if (value := getattr(args, name)) is not None})
        if args.plain_decoding:
            decode = replace(decode, recover=False, split=False)
        decode.validate()
        return replace(self, resize=replace(resize, size=args.size or resize.size), decode=decode)

    def build(self) -> Network | KernelNetwork:
        """With random weights."""
        config = NetworkConfig(encoder=self.encoder, levels=self.levels, width=self.width, pretrained=False)
        return KernelNetwork(config) if self.head == "kernel" else Network(config)


class StoredModel(BaseStoredModel[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self) -> Network | KernelNetwork:
        """The network with its weights, in eval mode."""
        return self.loaded(self.spec.build, PREFIX)
