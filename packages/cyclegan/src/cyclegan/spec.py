"""The settings that a model file records besides its weights. This module imports no torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from accelvision_common.errors import require
from accelvision_common.lazy import resolve
from accelvision_common.media import PixelMapping
from cyclegan.config import Config, Direction, ScoreConfig, method_name
from cyclegan.methods import METHODS
from cyclegan.networks.config import DiscriminatorConfig, GeneratorConfig

if TYPE_CHECKING:
    from cyclegan.networks.factory import NetworkFactory

GENERATORS: dict[Direction, str] = {"AtoB": "G_A", "BtoA": "G_B"}
NETWORKS = ("G_A", "G_B", "D_A", "D_B")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    generator: GeneratorConfig = field(default_factory=GeneratorConfig)
    discriminator: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)
    channels_a: int = 3
    channels_b: int = 3
    working_size: int | None = None
    """The side in pixels that whole images were resized to in training, if any. For the painter, the shorter side."""
    swapped: bool = False
    """Whether domain A is the data's B."""
    default_direction: Direction = "AtoB"
    score_features: str = ScoreConfig.features
    score_size: int = ScoreConfig.size
    mapping_a: PixelMapping = field(default_factory=PixelMapping)
    mapping_b: PixelMapping = field(default_factory=PixelMapping)
    """How each domain's images are read."""
    paired: bool = False
    """Whether the model was trained on pairs."""
    scores_same_names: bool = False
    """Whether `evaluate` by default scores files as pairs if all their names and sizes match. Set by the migration."""
    encoder: str | None = None
    """The name of the painter's encoder."""
    least_scene: float = 0.0
    """The lowest `scene` score of the painter that is not penalised. 0 turns the penalty off."""

    @classmethod
    def of(cls, config: Config, mapping_a: PixelMapping, mapping_b: PixelMapping) -> Self:
        channels_a, channels_b = domain_channels(config, (mapping_a, mapping_b))
        return cls(
            mapping_a=mapping_a,
            mapping_b=mapping_b,
            generator=config.generator,
            discriminator=config.discriminator,
            channels_a=channels_a,
            channels_b=channels_b,
            working_size=config.load_size if config.preprocess == "resize_and_crop" else None,
            swapped=config.direction == "BtoA",
            default_direction=config.only or "AtoB",
            paired=config.paired,
            score_features=config.score.features,
            score_size=config.score.size,
        )

    def channels(self, name: str) -> tuple[int, int]:
        """The input and output channels of the generator whose name ends in the same letter as `name`."""
        return (self.channels_a, self.channels_b) if name.endswith("A") else (self.channels_b, self.channels_a)

    @property
    def method(self) -> str:
        return method_name(self.generator, self.paired)

    @property
    def factory(self) -> "NetworkFactory":
        factory: NetworkFactory = resolve(METHODS[self.method].networks)(self)
        return factory

    @property
    def edits_at_working_size(self) -> bool:
        """Whether the generator shrinks its whole input, and applies the edit that it predicts to the full image."""
        return self.working_size is not None and self.generator.arch not in ("resnet", "unet")


def domain_channels(config: Config, mappings: Sequence[PixelMapping]) -> tuple[int, int]:
    """The channels of A and B: 1 for a domain that is made grey, and otherwise the number of bands that are read."""
    a, b = (
        1 if asked == 1 else mapping.channels
        for asked, mapping in zip((config.channels_a, config.channels_b), mappings, strict=True)
    )
    require(
        a == b or not config.compares_domains,
        f"Domains of {a} and {b} bands cannot be compared pixel by pixel. Pass --loss.identity 0 --loss.change 0, "
        "or choose the bands with --bands.",
    )
    return a, b
