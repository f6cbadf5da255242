"""What a model file records besides its weights, and the network that is built from that."""

from dataclasses import dataclass, field
from typing import Self

from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.media.pixel_mapping import PixelMapping
from refinenet.config import Config, DecoderConfig, EncoderConfig, ScoreConfig
from refinenet.segmentation.labels import Labels
from refinenet.methods.refinenet.encoders import input_statistics
from refinenet.model import DetailNet, RefineNet, build_network

PREFIX = "network."
"""Of the weights' names in a model file."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    encoder: str = EncoderConfig.name
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    labels: Labels = field(default_factory=Labels)
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    """Of each band that the network takes."""
    size: int = 0
    """The shorter side that images were brought to in training; 0 if they kept their size."""
    score: ScoreConfig = field(default_factory=ScoreConfig)
    pixel_mapping: PixelMapping = field(default_factory=PixelMapping)

    @classmethod
    def of(cls, config: Config, labels: Labels, pixel_mapping: PixelMapping) -> Self:
        mean, std = input_statistics(config.encoder, pixel_mapping.channels)
        return cls(
            pixel_mapping=pixel_mapping,
            encoder=config.encoder.name,
            decoder=config.decoder,
            labels=labels,
            mean=mean,
            std=std,
            size=config.size,
            score=config.score,
        )

    def build(self) -> RefineNet | DetailNet:
        """The network, with random weights."""
        encoder = EncoderConfig(name=self.encoder, pretrained=False)
        return build_network(encoder, self.decoder, self.labels.count, self.pixel_mapping.channels)


class StoredModel(BaseStoredModel[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self) -> RefineNet | DetailNet:
        """The network with its weights, in eval mode."""
        return self.loaded(self.spec.build, PREFIX)
