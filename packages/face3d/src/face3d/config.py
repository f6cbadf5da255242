"""Every training setting of face3d, and its presets."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.api import TrainConfig
from accelvision_common.config import FREE, ImageSettings, NamedParts, NetworkWithEncoder, or_name
from accelvision_common.errors import require
from accelvision_common.lazy import resolve
from face3d.methods import METHODS
from face3d.methods.landmarks.config import LandmarkConfig

YAxis = Literal["auto", "up", "down"]
Jaw = Literal["outline", "fixed"]
"""Whether jaw landmarks follow the visible outline, as in 300-W, or are fixed points on the head."""

ICT = Path("ict")
"""The value of --face-model that downloads ICT-FaceKit on first use."""


@dataclass(frozen=True, kw_only=True)
class NetworkConfig(NetworkWithEncoder):
    """The network that turns a crop into coefficients, or into landmarks."""

    encoder: str = "resnet50.tv_in1k"
    """A timm model."""
    levels: Literal[1, 2, 3, 4] = 4
    """How many of the encoder's four stages are used."""
    shrink: int = 1
    """Downsample the crop by this factor first. 2 quarters the encoder's work."""
    normalize: bool = False
    """Normalise colours as in the encoder's pretraining. The original does not."""
    head: Literal["pooled", "random", "spatial", "landmarks"] = "pooled"
    """pooled starts at the mean face, and random does not. spatial keeps the features' positions, and learns faster.
    landmarks predicts the 68 points instead of coefficients, and the face model is then fitted to them."""
    freeze_bn: bool = False
    """Freeze BatchNorm's statistics, for batches too small to estimate them."""


@dataclass(frozen=True, kw_only=True)
class CameraConfig:
    """The pinhole camera that sees the crop. Distances are in decimetres."""

    size: int = 224
    """The side of the crop, in pixels."""
    focal: float = 1015.0
    """Focal length, in pixels."""
    distance: float = 10.0
    """The distance from the camera to the face model's origin."""
    near: float = 5.0
    """The near clipping plane."""
    far: float = 15.0
    """The far clipping plane."""

    @property
    def face_scale(self) -> float:
        """Pixels per decimetre in an aligned crop. The original uses 102, although its camera gives 101.5."""
        return 102 * self.focal / self.distance / 101.5

    def validate(self) -> None:
        require(self.size >= 32, f"--camera.size must be at least 32, not {self.size}.")
        require(self.focal > 0, "--camera.focal must be above 0.")
        require(
            0 < self.near < self.distance < self.far,
            "The face would not be drawn: 0 < --camera.near < --camera.distance < --camera.far must hold.",
        )


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The weights of the losses, which are logged under the same names."""

    color: float = 1.92
    """The photometric loss: the colour distance between the render and the image, on skin."""
    feat: float = 0.2
    """The identity loss, which needs --arcface."""
    lm: float = 1.6e-3
    """The squared distance of the landmarks from their labels."""
    reg: float = 3e-4
    """The L2 prior on the coefficients, which the next three factors scale."""
    reg_id: float = 1.0
    """Factor on the identity coefficients."""
    reg_exp: float = 0.8
    """Factor on the expression coefficients."""
    reg_tex: float = 0.017
    """Factor on the albedo coefficients."""
    centring: float = 0.0
    """The distance of a batch's mean identity from the mean face. It keeps the labels' bias out of the shapes."""
    gamma: float = 10.0
    """The light's deviation from white."""
    reflc: float = 5.0
    """The variance of the skin's albedo."""
    lm_emphasis: float = 20.0
    """The weight of the nose's ridge and the inner lips, relative to the other landmarks."""
    inner_face: bool = True
    """Compare colours on the inner face only, without ears and neck."""
    align_by_labels: bool = False
    """Align the render for ArcFace by the image's labels, instead of by its own landmarks."""


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    """Augmentation of the aligned crop."""

    shift: int = 10
    """The largest shift along each axis, in pixels."""
    scale: float = 0.1
    """The largest relative change in size."""
    rotation: float = 10.0
    """The largest rotation, in degrees."""
    flip: bool = True
    """Flip half of the crops horizontally."""
    exposure: float = 0.0
    """The largest relative change in brightness and in contrast. The tint changes by a quarter of it."""
    margin: int = 0
    """Pixels of the image around the crop that augmentation can bring into view, instead of black."""
    resample: Literal["bicubic", "bilinear", "nearest"] = "bicubic"
    """Interpolation. bilinear takes half the time. nearest is fastest, and suits a network that shrinks its input."""


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """The learning rate schedule. --steps and --epochs scale all these lengths by the same factor."""

    policy: Literal["step", "cosine", "linear", "plateau", "warmup"] = "step"
    """warmup rises over the first twentieth of the run, then falls to 0. The others change once an epoch."""
    epochs: int = 20
    """The length of the schedule, in epochs."""
    step_epochs: int = 10
    """The number of epochs after which the step policy divides the learning rate by 5."""
    first_epoch: int = 1
    """Start the schedule at this epoch, to continue an original's run with --init."""

    @property
    def remaining_epochs(self) -> int:
        return self.epochs - self.first_epoch + 1


@dataclass(frozen=True, kw_only=True)
class Config(NamedParts, ImageSettings, TrainConfig):
    task: ClassVar[str] = "face3d"
    method_settings: ClassVar[Mapping[str, Collection[str]]] = {name: one.settings for name, one in METHODS.items()}

    batch_size: int | None = 32
    """Images per update over all devices."""

    # Like the data, these two files may move, because a resumed run compares their content.
    face_model: Path | None = field(default=None, metadata=FREE | or_name(str(ICT)))
    """ict, which is downloaded; an ICT-FaceKit folder; a face model of ours; BFM_model_front.mat; raw Basel files."""
    arcface: Path | None = field(default=None, metadata=FREE)
    """ArcFace weights (backbone.pth of an IResNet). They turn the identity loss on."""

    data_root: Path | None = field(default=None, metadata=FREE)
    """The folder that a list file's paths are relative to. Default: the nearest one above it that has the files."""
    y_axis: YAxis = "auto"
    """The labels' y axis. auto is up in files, as in the original, and down in Parquet and Hugging Face datasets."""
    shuffle: bool = True
    """Shuffle the images. Otherwise they come in the order of their names."""
    lr: float = 1e-4
    """Learning rate of Adam."""

    network: NetworkConfig = field(default_factory=NetworkConfig)
    camera: CameraConfig = field(default_factory=CameraConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    landmarks: LandmarkConfig = field(default_factory=LandmarkConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)

    def validate(self) -> None:
        super().validate()
        self.validate_images()
        self.camera.validate()
        if validate_method := METHODS[self.method].validate:
            resolve(validate_method)(self)
        require(self.camera.size >= 16 * self.network.shrink, "--network.shrink must leave at least 16 pixels.")
        self.at_least(1, "network.shrink", "schedule.step_epochs", "schedule.first_epoch")
        self.at_least(0, "lr", "augment.shift", "augment.rotation", "augment.margin", "loss.lm_emphasis")
        self.at_least(0, "loss.color", "loss.feat", "loss.lm", "loss.gamma", "loss.reflc")
        self.at_least(0, "loss.reg", "loss.reg_id", "loss.reg_exp", "loss.reg_tex", "loss.centring")
        require(0 <= self.augment.scale < 1, "--augment.scale must be a fraction from 0 to below 1, such as 0.1.")
        require(0 <= self.augment.exposure < 1, "--augment.exposure must be a fraction from 0 to below 1, such as 0.2.")
        require(
            self.schedule.remaining_epochs >= 1,
            "--schedule.first-epoch is after --schedule.epochs, so nothing would train.",
        )

    @property
    def method(self) -> str:
        return "landmarks" if self.network.head == "landmarks" else "coefficients"


_QUICK = Config(
    preset="quick",
    steps=1400,
    batch_size=8,
    lr=1e-3,
    network=NetworkConfig(encoder="resnet18.a1_in1k", levels=3, shrink=2, normalize=True, head="spatial"),
    loss=LossConfig(color=3.0, lm=3e-3, lm_emphasis=1.0, reg_id=0.5, reg_exp=20.0, centring=3e-3, reflc=1.0),
    augment=AugmentConfig(shift=12, scale=0.12, rotation=15.0, exposure=0.15, margin=32, resample="nearest"),
    schedule=ScheduleConfig(policy="warmup"),
    eval_every=350,
    save_every=350,
)

# methods/landmarks/recipe.py derives the other settings.
_BEST = Config(
    preset="best",
    batch_size=16,
    lr=2e-3,
    network=NetworkConfig(encoder="resnet18.a1_in1k", levels=3, normalize=True, head="landmarks"),
    loss=replace(_QUICK.loss, lm=3e-2, reg_exp=1.0, centring=0.0),  # for --refine, which must not move the landmarks
    augment=AugmentConfig(shift=9, scale=0.1, rotation=10.0, exposure=0.35, resample="bilinear"),
    schedule=ScheduleConfig(policy="warmup", epochs=80),
    log_every=100,
)

PRESETS: dict[str, Config] = {
    "demo": replace(
        _QUICK,
        preset="demo",
        steps=150,
        lr=2e-3,
        network=replace(_QUICK.network, encoder="resnet10t", pretrained=False, levels=2, shrink=4),
        loss=replace(_QUICK.loss, reg_exp=2.0, centring=0.0),
        augment=replace(_QUICK.augment, shift=6, scale=0.05, rotation=8.0, exposure=0.0),
        log_every=10,
        eval_every=50,
        save_every=50,
    ),
    "best": _BEST,
    "quick": _QUICK,
    "paper": Config(sync_bn=True, log_every=100, eval_every=5000, save_every=5000),
}
