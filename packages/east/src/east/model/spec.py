"""What a model file records besides its weights, and the network that is built from that."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from accelvision_common.config import since
from accelvision_common.data.pixel_mapping import PixelMapping
from accelvision_common.storage.stored_model import BaseStoredModel
from east.config import VGG, Config, DecodeConfig, DetectArgs, LabelConfig, NetworkConfig, require_scale, require_side
from east.model.network import Network
from east.resize import ResizeRule

PREFIX = "network."
"""Starts the name of each weight in a model file."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    encoder: str = VGG
    levels: Literal[3, 4] = 4
    width: float = 1.0
    shrink: float = LabelConfig.shrink
    """The margin around the cores that the network was taught, which decoding adds back where it finds no ends."""
    resize: ResizeRule = field(default_factory=ResizeRule)
    decode: DecodeConfig = field(default_factory=DecodeConfig)
    pixel_mapping: PixelMapping = field(default=PixelMapping(), metadata=since(2, before=PixelMapping(version=1)))

    @classmethod
    def of(cls, config: Config, resize: ResizeRule, pixel_mapping: PixelMapping) -> Self:
        return cls(
            pixel_mapping=pixel_mapping,
            encoder=config.network.encoder,
            levels=config.network.levels,
            width=config.network.width,
            shrink=config.labels.shrink,
            resize=resize,
            decode=config.decode,
        )

    @property
    def architecture(self) -> tuple[str, int, float]:
        """What two networks must share to exchange weights. After a dot, timm's names tell only the weights."""
        return self.encoder.partition(".")[0], self.levels, self.width

    @property
    def network_flags(self) -> str:
        return f"--network.encoder {self.encoder} --network.levels {self.levels} --network.width {self.width:g}"

    def overridden(self, args: DetectArgs) -> Self:
        require_side("--size", args.size)
        require_scale("--scale", args.scale)
        resize = self.resize if args.scale is None else replace(self.resize, mode="scale", scale=args.scale, size=0)
        names = ("pixel_threshold", "side_threshold", "end_threshold", "min_confidence")
        decode = replace(self.decode, **{name: value for name in names if (value := getattr(args, name)) is not None})
        if args.plain_decoding:
            decode = replace(decode, recover=False, split=False)
        decode.validate()
        return replace(self, resize=replace(resize, size=args.size or resize.size), decode=decode)

    def build(self) -> Network:
        """With random weights."""
        return Network(NetworkConfig(encoder=self.encoder, levels=self.levels, width=self.width, pretrained=False))


class StoredModel(BaseStoredModel[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self) -> Network:
        """The network with its weights, in eval mode."""
        return self.loaded(self.spec.build, PREFIX)
