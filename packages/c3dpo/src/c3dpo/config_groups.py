"""The groups of settings that `Config` is made of."""

import math
from dataclasses import dataclass
from typing import Literal

Intrinsics = tuple[float, float, float, float]
Projection = Literal["orthographic", "perspective", "original_perspective"]

_SHIPPED_ANGLE = 0.3925  # not quite pi / 8


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The factorisation network, which finds a shape and a camera."""

    width: int = 1024
    """Features of each block: a multiple of 4."""
    blocks: int = 6
    """Residual blocks."""
    basis: int = 10
    """Basis shapes. More fit more poses, but leave depth less constrained."""
    rotation: Literal["vector", "axes"] = "vector"
    """How a rotation is predicted: as the original's rotation vector, or as two axes (6D), which is continuous."""
    init_std: float = 0.01
    """Standard deviation of the initial weights of the heads and the basis."""
    separate_views: bool = True
    """Under equivariance, give each of the two views its own batch statistics."""
    freeze_bn: bool = False
    """Keep the BatchNorm statistics of both networks as they are: for --init with little data."""


@dataclass(frozen=True, kw_only=True)
class CanonicalConfig:
    """The canonicalisation network, which keeps a rotation of the camera from being taken for a deformation."""

    use: bool = True
    """Train with it. Prediction never needs it."""
    width: int = 1024
    """Features of each block: a multiple of 4."""
    blocks: int = 6
    """Residual blocks."""
    samples: int = 4
    """Random rotations of each shape."""
    angle: float = math.pi
    """The largest of them, in radians."""


@dataclass(frozen=True, kw_only=True)
class NormalizeConfig:
    """How a sample is normalised. The model stores this, and gives results in the input's units."""

    center: Literal["mean", "root"] = "mean"
    """What goes to the origin: the centroid of the visible points, or the root where it is visible."""
    root: int = 0
    """The root point, counted from 0."""
    scale: Literal["auto", "sample", "fixed"] = "auto"
    """sample scales each to `radius`, and fixed all by `rescale`. auto is fixed only for the original's JSON."""
    radius: float = 1.0
    """Root mean square distance of a sample's visible points from their centroid, under sample."""
    rescale: float = 1.0
    """The factor on all coordinates, under fixed."""


@dataclass(frozen=True, kw_only=True)
class CameraConfig:
    """How a shape becomes a view."""

    projection: Projection = "orthographic"
    """perspective needs the camera matrix. original_perspective is the original's approximation, for its models."""
    intrinsics: Intrinsics | None = None
    """FX FY CX CY in pixels, for samples that have no camera matrix K of their own."""
    fit_translation: bool = False
    """Shift an orthographic shape onto the visible points. Data with missing points needs this."""
    translation: bool = False
    """Let the network predict a translation."""
    flat_translation: bool = False
    """Keep that translation within the image plane."""
    scale: bool = False
    """Let the network predict a scale."""
    depth_offset: float = 0.0
    """The distance at which original_perspective puts a shape."""
    min_depth: float = 0.1
    """original_perspective clamps depths to this; 0 turns that off."""
    keep_visible: bool = True
    """Visible points keep their input position in the result, and only gain a depth."""

    @property
    def is_perspective(self) -> bool:
        return self.projection != "orthographic"


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    """Augmentation of training samples."""

    turn: bool = True
    """Rotate each sample in the image plane."""
    turn_angle: float = _SHIPPED_ANGLE
    """The largest such rotation, in radians either way."""
    equivariance: bool = True
    """Predict the shape from a second view, rotated further, and the camera from the first."""
    equivariance_angle: float = _SHIPPED_ANGLE
    """The largest such rotation, in radians either way."""
    occlusion: float = 0.0
    """Hide points from the network, but not from the loss. A sample's probability per point is drawn from 0 to this."""
    occluded_share: float = 0.7
    """The share of the samples that occlusion applies to."""
    noise: float = 0.0
    """Standard deviation of Gaussian noise on the network's input, as a share of the sample's radius."""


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


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """The optimiser."""

    kind: Literal["sgd", "adagrad", "adam", "adamw"] = "sgd"
    """The algorithm."""
    lr: float = 0.001
    """Learning rate."""
    momentum: float = 0.9
    """Of sgd."""
    betas: tuple[float, float] = (0.9, 0.999)
    """Of adam and adamw."""
    weight_decay: float = 0.0005
    """On every parameter."""


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """The learning rate over the run. --steps and --epochs stretch all of these lengths alike."""

    policy: Literal["multistep", "linear"] = "multistep"
    """multistep drops at the milestones. linear warms up, holds, and falls to 0."""
    epochs: int = 90
    """The recipe's length."""
    rigid_epochs: int = 0
    """Further epochs at the start, in which only the camera learns, on a rigid shape. Left out with --init."""
    rigid_steps: int = 0
    """The steps that this start keeps in a short run, of which it takes up to a quarter."""
    milestones: tuple[int, ...] = (60, 80)
    """Epochs, counted from 0, at whose start the learning rate drops."""
    gamma: float = 0.1
    """The factor of each drop."""
    epoch_samples: int | None = 1_249_280
    """An epoch is this many samples, with every class equally likely. None makes it one shuffled pass."""


@dataclass(frozen=True, kw_only=True)
class RegressorConfig:
    """The network that best ends with. It finds depth directly, and learns that from the factorisation's shapes."""

    use: bool = False
    """Train it in a last stage, after which it is the model."""
    width: int = 256
    """Features of each block."""
    blocks: int = 6
    """Gated residual blocks."""
    epochs: int = 900
    """The length of its stage, beside --schedule.epochs for the factorisation."""
    batch_size: int = 256
    """Of its stage, unless --batch-size is set."""


@dataclass(frozen=True, kw_only=True)
class SynthesisConfig:
    """The views that the regressor is trained on. Sizes are the largest standard deviation that a sample draws."""

    neighbours: bool = True
    """Correct the shapes by neighbouring frames and simultaneous cameras, where the data has them."""
    by_take: bool = True
    """Seek cameras within a take, and check their names or motion. Otherwise any clips that fit two cameras count."""
    max_shapes: int | None = None
    """Take only about so many frames of videos, in whole stretches: correcting them takes time."""
    symmetry: bool = True
    """Mirror poses, where the points' names tell left from right."""
    bone_lengths: float = 0.2
    """Change of each bone's length, as a share of it."""
    joint_shift: float = 0.15
    """Shift of the trunk's joints, as a share of the shape's radius."""
    limb_swap: float = 0.35
    """The probability that a limb takes its pose from another sample."""
    swing: float = 0.5
    """Rotation of a limb about its root, in radians. The other joints bend by `bend`."""
    bend: float = 0.12
    """Rotation at every joint, of all that hangs on it, in radians."""
    orbit: float = 0.4
    """The share of the views for which the camera moves anywhere around the subject."""
    tilt: float = 0.15
    """Rotation of the camera about each axis, in radians."""
    perspective: float = 0.2
    """The shape's radius over its distance, in the nearest views."""
    noise: float = 0.04
    """Noise on the points, as a share of the shape's radius."""
