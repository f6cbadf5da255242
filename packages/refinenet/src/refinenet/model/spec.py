"""What a model file records besides its weights, and the network that is built from that."""

from dataclasses import dataclass, field
from typing import Self

from accelvision_common.pretrained import Colour
from accelvision_common.storage.stored_model import Stored
from refinenet.config import Config, DecoderConfig, EncoderConfig, ScoreConfig
from refinenet.data.labels import Labels
from refinenet.model.encoders import input_statistics
from refinenet.model.network import RefineNet

PREFIX = "network."
"""Of the weights' names in a model file."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    encoder: str = EncoderConfig.name
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    labels: Labels = field(default_factory=Labels)
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)
    size: int = 0
    """The shorter side that pictures were brought to in training; 0 if they kept their size."""
    score: ScoreConfig = field(default_factory=ScoreConfig)

    @classmethod
    def of(cls, config: Config, labels: Labels) -> Self:
        mean, std = input_statistics(config.encoder)
        return cls(
            encoder=config.encoder.name,
            decoder=config.decoder,
            labels=labels,
            mean=mean,
            std=std,
            size=config.size,
            score=config.score,
        )

    def build(self) -> RefineNet:
        """The network, with random weights."""
        return RefineNet(EncoderConfig(name=self.encoder, pretrained=False), self.decoder, self.labels.count)


class StoredModel(Stored[ModelSpec]):
    task, spec_type = Config.task, ModelSpec

    def network(self) -> RefineNet:
        """The network with its weights, in eval mode."""
        return self.loaded(self.spec.build, PREFIX)
