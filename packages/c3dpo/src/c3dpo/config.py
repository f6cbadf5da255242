"""Every setting of C3DPO, its presets, and the arguments of its commands."""

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.cli import arguments
from accelvision_common.config import FREE, TrainConfig, flag, since
from accelvision_common.errors import require
from accelvision_common.paths import FILE_OR_NAME

Bones = tuple[tuple[int, int], ...]
Intrinsics = tuple[float, float, float, float]
Projection = Literal["orthographic", "perspective", "original_perspective"]
Protocol = Literal["h36m", "pascal3d", "up3d"]
Zeros = Literal["auto", "missing", "valid"]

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
    milestones: tuple[int, ...] = (60, 80)
    """Epochs, counted from 0, at whose start the learning rate drops."""
    gamma: float = 0.1
    """The factor of each drop."""
    epoch_samples: int | None = 1_249_280
    """An epoch is this many samples, with every class equally likely. None makes it one shuffled pass."""


@dataclass(frozen=True, kw_only=True)
class Config(TrainConfig):
    task: ClassVar[str] = "c3dpo"
    lr_groups: ClassVar[tuple[str, ...]] = ("optimizer",)

    batch_size: int | None = 1024
    """Samples per update over all devices."""

    min_confidence: float = 0.5
    """Points with a lower confidence or likelihood are hidden."""
    zeros: Zeros = field(default="auto", metadata=since(2, before="valid"))
    """Points at exactly (0, 0) or (-1, -1). auto takes them as missing, unless the poses are centred on that joint."""
    image_size: tuple[int, int] | None = field(default=None, metadata=since(2, before=None))
    """WIDTH HEIGHT of the pictures, for a detector's coordinates that are normalised to them."""
    min_points: int = 1
    """Samples with fewer visible points are not trained on."""
    skeleton: str | None = field(default=None, metadata=FILE_OR_NAME)
    """h36m, coco17, body25, body25b, or a YAML or JSON file of pairs. Default: the data's own, else an inferred one."""
    max_val_samples: int | None = None
    """Validate on only so many samples. As with --max-samples, they are chosen at random."""
    protocol: Protocol | None = field(default=None, metadata=FREE)
    """How 3D labels of validation and test data are scored. Default: as the data suggests."""

    network: NetworkConfig = field(default_factory=NetworkConfig)
    canonical: CanonicalConfig = field(default_factory=CanonicalConfig)
    normalize: NormalizeConfig = field(default_factory=NormalizeConfig)
    camera: CameraConfig = field(default_factory=CameraConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)

    def validate(self) -> None:
        super().validate()
        self.at_least(1, "network.basis", "canonical.samples", "min_points", "max_val_samples")
        self.at_least(1, "schedule.epochs", "schedule.epoch_samples")
        self.at_least(0, "network.blocks", "canonical.blocks", "canonical.angle", "normalize.root", "schedule.gamma")
        self.at_least(0, "schedule.rigid_epochs")
        self.at_least(0, "augment.turn_angle", "augment.equivariance_angle", "augment.noise")
        self.at_least(0, "loss.reprojection", "loss.canonicalization", "loss.rigidity", "loss.compactness")
        self.at_least(0, "optimizer.lr", "optimizer.momentum", "optimizer.weight_decay", "network.init_std")
        self.at_least(1e-9, "normalize.radius", "normalize.rescale", "loss.huber")
        require_readable(self.min_confidence, self.camera.intrinsics)
        for name, width in {"network.width": self.network.width, "canonical.width": self.canonical.width}.items():
            require(width > 0 and width % 4 == 0, f"{flag(name)} must be a positive multiple of 4, not {width}.")
        require(0 <= self.augment.occlusion <= 1, "--augment.occlusion is a probability from 0 to 1, such as 0.4.")
        require(0 <= self.augment.occluded_share <= 1, "--augment.occluded-share is a share from 0 to 1.")
        require(all(0 <= beta < 1 for beta in self.optimizer.betas), "--optimizer.betas must be from 0 to below 1.")
        camera = self.camera
        require(
            camera.projection != "original_perspective" or camera.depth_offset > max(camera.min_depth, 0),
            "original_perspective learns nothing unless --camera.depth-offset exceeds --camera.min-depth. "
            "Set it to the subjects' distance, or use --camera.projection perspective, which needs neither.",
        )
        require(
            camera.projection != "perspective" or self.normalize.scale != "fixed",
            "The perspective camera takes a sample's distance from its size, so --normalize.scale cannot be fixed.",
        )


def require_readable(min_confidence: float | None, intrinsics: Intrinsics | None) -> None:
    require(min_confidence is None or 0 <= min_confidence <= 1, "--min-confidence must be from 0 to 1.")
    require(
        intrinsics is None or (all(map(math.isfinite, intrinsics)) and min(intrinsics[:2]) > 0),
        "The intrinsics are FX FY CX CY in pixels, and the focal lengths must be above 0.",
    )


_QUICK = Config(
    preset="quick",
    steps=20000,
    batch_size=256,
    min_points=3,
    network=NetworkConfig(width=256, blocks=2, basis=40, rotation="axes", separate_views=False),
    canonical=CanonicalConfig(width=256, blocks=2, samples=1),
    camera=CameraConfig(fit_translation=True),
    augment=AugmentConfig(occlusion=0.4),
    loss=LossConfig(canonicalization=0.5, rigidity=3.0, compactness=0.05),
    optimizer=OptimizerConfig(kind="adamw", lr=0.003, weight_decay=0.02),
    schedule=ScheduleConfig(policy="linear", rigid_epochs=2),
    log_every=200,
    eval_every=2500,
    save_every=2500,
)

PRESETS: dict[str, Config] = {
    "demo": replace(
        _QUICK,
        preset="demo",
        steps=2500,
        batch_size=128,
        network=replace(_QUICK.network, width=128, basis=12),
        canonical=replace(_QUICK.canonical, width=128),
        schedule=ScheduleConfig(policy="linear", rigid_epochs=10),
        log_every=100,
        eval_every=500,
        save_every=500,
    ),
    "quick": _QUICK,
    "paper": Config(),
    "pascal3d": Config(
        preset="pascal3d",
        normalize=NormalizeConfig(rescale=0.01),
        camera=CameraConfig(fit_translation=True),
        schedule=ScheduleConfig(epochs=60, milestones=(20, 40), epoch_samples=4_997_120),
    ),
    "up3d": Config(
        preset="up3d",
        batch_size=256,
        network=NetworkConfig(basis=50),
        camera=CameraConfig(fit_translation=True),
        augment=AugmentConfig(turn_angle=3.14),
        schedule=ScheduleConfig(epochs=70, milestones=(50, 60), epoch_samples=2_700_032),  # 10,547 full batches
    ),
}


@dataclass(frozen=True, kw_only=True)
class _ReadingArgs:
    min_confidence: float | None = None
    """Points with a lower confidence or likelihood are hidden. Default: as in training."""
    zeros: Zeros = "auto"
    """Points at exactly (0, 0) or (-1, -1). auto takes them as missing, unless the poses are centred on that joint."""
    image_size: tuple[int, int] | None = None
    """WIDTH HEIGHT of the pictures, for a detector's coordinates that are normalised to them."""
    intrinsics: Intrinsics | None = None
    """FX FY CX CY in pixels, for a perspective model and samples that have no camera matrix K."""


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs(_ReadingArgs, arguments.EvaluateArgs):
    protocol: Protocol | None = None
    """How 3D labels are scored. Default: h36m or pascal3d for entries with their info, else up3d."""

    def validate(self) -> None:
        require_readable(self.min_confidence, self.intrinsics)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(_ReadingArgs):
    mirror: bool = False
    """Mirror depth. An orthographic model may have learnt every shape's mirror image: the views are the same."""
    max_samples: int | None = None
    """Take only the first so many samples of each file."""


@dataclass(frozen=True, kw_only=True)
class PredictArgs(PredictOptions, arguments.PredictArgs):
    @property
    def max_inputs(self) -> None:
        return None


@dataclass(frozen=True, kw_only=True)
class ConvertArgs(arguments.ConvertArgs):
    settings: Path | None = None
    """The original's YAML file for this checkpoint. Default: the expconfig.yaml beside it."""
    radius: float | None = None
    """Have the model scale each sample to this root mean square radius, so that it takes pixels."""
