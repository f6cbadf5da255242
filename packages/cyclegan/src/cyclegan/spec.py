"""What a model file records besides its weights, and the networks that are built from that."""

from dataclasses import dataclass, field
from typing import Self

from torch import nn

from accelvision_common.errors import require
from accelvision_common.inference.stored_model import BaseStoredModel
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.storage.tensors import under
from cyclegan.config import Config, Direction, DiscriminatorConfig, EncoderConfig, GeneratorConfig, ScoreConfig
from cyclegan.data.transforms import domain_channels
from cyclegan.methods.painter.encoder import Encoder, map_channels
from cyclegan.methods.painter.network import PaintDecoder, Painter
from cyclegan.networks.discriminators import PatchDiscriminator, PixelDiscriminator, ProjectedDiscriminator
from cyclegan.networks.generators import ResnetGenerator, UnetGenerator
from cyclegan.networks.guided import GuidedGenerator

GENERATORS: dict[Direction, str] = {"AtoB": "G_A", "BtoA": "G_B"}
NETWORKS = ("G_A", "G_B", "D_A", "D_B")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    generator: GeneratorConfig = field(default_factory=GeneratorConfig)
    discriminator: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)
    channels_a: int = 3
    channels_b: int = 3
    working_size: int | None = None
    """The side that whole images were squashed to in training, if they were. For the painter, their shorter side."""
    swapped: bool = False
    """Whether domain A is the data's B."""
    default_direction: Direction = "AtoB"
    score_features: str = ScoreConfig.features
    score_size: int = ScoreConfig.size
    mapping_a: PixelMapping = field(default_factory=PixelMapping)
    mapping_b: PixelMapping = field(default_factory=PixelMapping)
    """How each domain's images are read."""
    paired: bool = False
    """Whether it learnt from pairs. The original's discriminators then see the input too."""
    scores_same_names: bool = False
    """Whether `evaluate` by default scores files as pairs if all their names and sizes match. Set by the migration."""
    encoder: str | None = None
    """The painter's."""
    least_scene: float = 0.0
    """The score `scene` that the painter is to keep. 0 asks for none."""

    @classmethod
    def of(cls, config: Config, mapping_a: PixelMapping, mapping_b: PixelMapping) -> Self:
        channels_a, channels_b = domain_channels(config, (mapping_a, mapping_b))
        paints = config.generator.arch == "painter"
        scales = config.preprocess != "crop" if paints else config.preprocess == "resize_and_crop"
        return cls(
            mapping_a=mapping_a,
            mapping_b=mapping_b,
            generator=config.generator,
            discriminator=config.discriminator,
            channels_a=channels_a,
            channels_b=channels_b,
            working_size=config.load_size if scales else None,
            swapped=config.direction == "BtoA",
            default_direction=config.only or "AtoB",
            paired=config.paired,
            encoder=config.encoder.name if paints else None,
            least_scene=config.least_scene if paints else 0.0,
            score_features=config.score.features,
            score_size=config.score.size,
        )

    def channels(self, name: str) -> tuple[int, int]:
        """Channels in and out of G_A or G_B. A discriminator takes its generator's output."""
        return (self.channels_a, self.channels_b) if name.endswith("A") else (self.channels_b, self.channels_a)

    def build(self, name: str) -> nn.Module:
        """One of `NETWORKS`, not yet initialised. Of a painter, it is the part after the encoder."""
        source, target = self.channels(name)
        if self.encoder is not None:
            if name.startswith("D"):
                return ProjectedDiscriminator(self.discriminator, map_channels(self.encoder), target)
            return PaintDecoder(self.generator, map_channels(self.encoder), source, target, self.working_size)
        if name.startswith("D"):
            kind = PatchDiscriminator if self.discriminator.arch == "patch" else PixelDiscriminator
            return kind(self.discriminator, source + target if self.paired else target)
        if self.generator.arch == "guided":
            return GuidedGenerator(self.generator, source, target, self.working_size)
        if self.generator.arch == "unet":
            return UnetGenerator(self.generator, source, target)
        return ResnetGenerator(self.generator, source, target)


class StoredModel(BaseStoredModel[ModelSpec]):
    """A spec with the weights of some or all of its networks."""

    task, spec_type = Config.task, ModelSpec

    @property
    def networks(self) -> list[str]:
        return [name for name in NETWORKS if under(f"{name}.", self.weights)]

    def network(self, name: str) -> nn.Module:
        """The network with its weights, in eval mode."""
        require(
            name in self.networks,
            f"{self.source} holds {', '.join(self.networks)}, and not {name}. G_A translates AtoB, and G_B BtoA.",
        )
        network = self.loaded(lambda: self.spec.build(name), f"{name}.")
        if not isinstance(network, PaintDecoder):
            return network
        settings = EncoderConfig(name=str(self.spec.encoder), pretrained=False)
        return Painter(self.loaded(lambda: Encoder(settings), "encoder."), network).eval()
