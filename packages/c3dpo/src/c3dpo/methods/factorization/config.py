"""The settings of the factorisation."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The factorisation network, which predicts a shape and a camera."""

    width: int = 1024
    """Number of features in each block: a multiple of 4."""
    blocks: int = 6
    """Number of residual blocks."""
    basis: int = 10
    """Number of basis shapes. More of them fit more poses, but constrain depth less."""
    rotation: Literal["vector", "axes"] = "vector"
    """How a rotation is predicted: as the original's rotation vector, or as two axes (6D), which is continuous."""
    init_std: float = 0.01
    """Standard deviation of the initial weights of the heads and the basis."""
    separate_views: bool = True
    """Under equivariance, give each of the two views its own batch statistics."""
    freeze_bn: bool = False
    """Freeze the BatchNorm statistics of both networks. This suits --init with little data."""


@dataclass(frozen=True, kw_only=True)
class CanonicalConfig:
    """The canonicalisation network, which stops a camera rotation from being modelled as a deformation."""

    use: bool = True
    """Train with this network. Prediction never needs it."""
    width: int = 1024
    """Number of features in each block: a multiple of 4."""
    blocks: int = 6
    """Number of residual blocks."""
    samples: int = 4
    """Number of random rotations of each shape."""
    angle: float = math.pi
    """The largest angle of those rotations, in radians."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The losses and their weights."""

    reprojection: float = 1.0
    """Weight of the distance from the projected shape to the visible points."""
    canonicalization: float = 1.0
    """Weight of the canonicalisation network's error."""
    rigidity: float = 0.0
    """Weight of the change in the skeleton's proportions from sample to sample."""
    compactness: float = 0.0
    """Weight of the shape's radius. Of shapes that fit a view equally well, it prefers the shallower."""
    depth: float = 1.0
    """Weight of the distance to the labelled depth, under --labels-3d."""
    huber: float = 0.01
    """The distance, in normalised units, at which the Huber penalty changes from quadratic to linear."""
    average: Literal["points", "samples"] = "points"
    """What has equal weight in the reprojection loss: every visible point, or every sample."""
