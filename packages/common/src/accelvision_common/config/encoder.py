"""Settings of a pretrained encoder. `nn.encoders` builds the encoder from either class.

A task subclasses one of them, to change a default or a help text, or to add settings:

- `EncoderConfig` gives the flags --encoder.name, --encoder.pretrained and --encoder.weights.
- `NetworkWithEncoder` gives --network.encoder, --network.pretrained and --network.weights.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """The network that turns an image into features."""

    flag_group: ClassVar[str] = "encoder"

    name: str = "resnet18.a1_in1k"
    """A timm model with feature maps at strides 4 to 32, a plain vision transformer, or facebook/dinov2-small."""
    pretrained: bool = True
    """Start the encoder from its published weights instead of random ones."""
    weights: Path | None = None
    """A local file with the published weights."""


@dataclass(frozen=True, kw_only=True)
class NetworkWithEncoder:
    """The same settings, for a task that keeps them in its `network` group."""

    flag_group: ClassVar[str] = "network"

    encoder: str = EncoderConfig.name
    """A timm model."""
    pretrained: bool = True
    """Start the encoder from its published weights instead of random ones."""
    weights: Path | None = None
    """A local file with the published weights."""

    @property
    def name(self) -> str:
        return self.encoder


EncoderSettings = EncoderConfig | NetworkWithEncoder


def offline_advice(config: EncoderSettings) -> str:
    """What to tell the user when the published weights cannot be downloaded."""
    group = config.flag_group
    return f"Give a local copy with --{group}.weights FILE, or start from random weights with --{group}.no-pretrained."
