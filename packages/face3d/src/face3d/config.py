"""Every training setting of face3d, and its presets."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.config.paths import or_name
from accelvision_common.config.settings import FREE, ImageSettings, NamedParts, TrainConfig
from accelvision_common.errors import require

YAxis = Literal["auto", "up", "down"]
Jaw = Literal["outline", "fixed"]
"""Whether jaw landmarks follow the visible outline, as in 300-W, or stay at their places on the head."""

ICT = Path("ict")
"""As --face-model: ICT-FaceKit, fetched on first use."""


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The network that turns a crop into coefficients, or into landmarks."""

    encoder: str = "resnet50.tv_in1k"
    """A timm model."""
    pretrained: bool = True
    """Start the encoder from its published weights."""
    weights: Path | None = None
    """A local file with those weights."""
    levels: Literal[1, 2, 3, 4] = 4
    """How many of the encoder's four stages are used."""
    shrink: int = 1
    """Downsample the crop by this factor first. 2 quarters the encoder's work."""
    normalize: bool = False
    """Normalise colours as in the encoder's pretraining. The original does not."""
    head: Literal["pooled", "random", "spatial", "landmarks"] = "pooled"
    """pooled starts at the mean face, and random does not. spatial keeps where features lie, and learns sooner.
    landmarks gives no coefficients: it finds the 68 points, to which the face model is then fitted."""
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
    """From the camera to the face model's origin."""
    near: float = 5.0
    """The near clipping plane."""
    far: float = 15.0
    """The far clipping plane."""

    @property
    def face_scale(self) -> float:
        """Pixels to a decimetre in an aligned crop. The original rounds its camera's 101.5 up."""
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
    """The weights of the losses, under the names that they are logged by."""

    color: float = 1.92
    """The photometric loss: how far the render's colours are from the photo's, on skin."""
    feat: float = 0.2
    """The identity loss, which needs --arcface."""
    lm: float = 1.6e-3
    """The squared distance of the landmarks from their labels."""
    reg: float = 3e-4
    """The prior: the squares of the coefficients, with the next three factors."""
    reg_id: float = 1.0
    """Factor on the identity coefficients."""
    reg_exp: float = 0.8
    """Factor on the expression coefficients."""
    reg_tex: float = 0.017
    """Factor on the albedo coefficients."""
    centring: float = 0.0
    """How far a batch's mean identity is from the mean face. It keeps the labels' own bias out of every face."""
    gamma: float = 10.0
    """How far the light is from white."""
    reflc: float = 5.0
    """How far the skin's albedo is from uniform."""
    lm_emphasis: float = 20.0
    """How much more the ridge of the nose and the inner lips count than other landmarks."""
    inner_face: bool = True
    """Compare colours on the inner face only, without ears and neck."""
    align_by_labels: bool = False
    """Crop the render for ArcFace by the photo's labels, rather than by its own landmarks."""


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
    """Pixels of the photo around the crop that augmentation can bring into view, instead of black."""
    resample: Literal["bicubic", "bilinear", "nearest"] = "bicubic"
    """Interpolation. bilinear takes half the time. nearest is fastest, and suits a network that shrinks its input."""


@dataclass(frozen=True, kw_only=True)
class LandmarkConfig:
    """For --network.head landmarks. From occlusion on, each is the chance that a training crop gets or is that."""

    size: int = 128
    """The side of the network's crop, in pixels. It is 2 dm of the face, turned upright."""
    frozen_levels: int = 0
    """How many of the encoder's first stages are not trained."""
    jaw: Jaw = "outline"
    """Whether the jaw's labels follow the visible outline, as in 300-W, or are fixed places on the head."""
    renders: int = 300
    """How many different renders are made."""
    occlusion: float = 0.3
    """Something in front of the face. A third as many get glasses."""
    background: float = 0.15
    """Other surroundings."""
    light: float = 0.4
    """Uneven light and shadows."""
    blur: float = 0.25
    """Blur, low resolution or noise."""
    border: float = 0.08
    """The photo's edge, across the face."""
    render: float = 0.2
    """A render of the face model in the photo's colours, with another pose, expression and shape."""
    loose: float = 0.2
    """Placed as roughly as a detector places it."""
    negative: float = 0.08
    """No face, for the confidence to learn from."""

    def validate(self) -> None:
        require(self.size >= 32 and self.size % 32 == 0, "--landmarks.size must be a multiple of 32.")
        require(self.renders >= 1, "--landmarks.renders must be at least 1.")
        for name in ("occlusion", "background", "light", "blur", "border", "render", "loose", "negative"):
            require(0 <= getattr(self, name) <= 1, f"--landmarks.{name} is a chance from 0 to 1.")


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """The learning rate over the run. --steps and --epochs stretch these lengths alike."""

    policy: Literal["step", "cosine", "linear", "plateau", "warmup"] = "step"
    """warmup rises over the first twentieth of the run, then falls to 0. The others change once an epoch."""
    epochs: int = 20
    """The recipe's length."""
    step_epochs: int = 10
    """Epochs between the fivefold drops of step."""
    first_epoch: int = 1
    """Enter the schedule at this epoch, to carry on an original's run with --init."""

    @property
    def remaining_epochs(self) -> int:
        return self.epochs - self.first_epoch + 1


@dataclass(frozen=True, kw_only=True)
class Config(NamedParts, ImageSettings, TrainConfig):
    task: ClassVar[str] = "face3d"

    batch_size: int | None = 32
    """Photos per update over all devices."""

    # Like the data, these two may move: a resumed run compares their content.
    face_model: Path | None = field(default=None, metadata=FREE | or_name(str(ICT)))
    """ict, which is downloaded; an ICT-FaceKit folder; a face model of ours; BFM_model_front.mat; raw Basel files."""
    arcface: Path | None = field(default=None, metadata=FREE)
    """ArcFace weights (backbone.pth of an IResNet). They turn the identity loss on."""

    data_root: Path | None = field(default=None, metadata=FREE)
    """What the lines of a list file are relative to. Default: the nearest folder above it that has them."""
    y_axis: YAxis = "auto"
    """The labels' y axis. auto is up in files, as in the original, and down in Parquet and Hugging Face datasets."""
    shuffle: bool = True
    """Without it, photos come in order of their names."""
    lr: float = 1e-4
    """Learning rate of Adam."""

    network: NetworkConfig = field(default_factory=NetworkConfig)
    camera: CameraConfig = field(default_factory=CameraConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    landmarks: LandmarkConfig = LandmarkConfig()
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)

    def validate(self) -> None:
        super().validate()
        self._validate_landmarks()
        self.validate_images()
        self.camera.validate()
        self.at_least(1, "network.shrink", "schedule.step_epochs", "schedule.first_epoch")
        self.at_least(0, "lr", "augment.shift", "augment.rotation", "augment.margin", "loss.lm_emphasis")
        self.at_least(0, "loss.color", "loss.feat", "loss.lm", "loss.gamma", "loss.reflc")
        self.at_least(0, "loss.reg", "loss.reg_id", "loss.reg_exp", "loss.reg_tex", "loss.centring")
        require(0 <= self.augment.scale < 1, "--augment.scale is a share from 0 to below 1, such as 0.1.")
        require(0 <= self.augment.exposure < 1, "--augment.exposure is a share from 0 to below 1, such as 0.2.")
        require(self.camera.size >= 16 * self.network.shrink, "--network.shrink must leave at least 16 pixels.")
        require(
            self.schedule.remaining_epochs >= 1,
            "--schedule.first-epoch lies past --schedule.epochs, so nothing would train.",
        )

    def _validate_landmarks(self) -> None:
        network, landmarks = self.network, self.landmarks
        if network.head != "landmarks":
            require(landmarks == LandmarkConfig(), "The --landmarks settings need --network.head landmarks.")
            return
        landmarks.validate()
        require(network.levels >= 2, "--network.head landmarks needs --network.levels of at least 2.")
        require(network.shrink == 1, "--network.head landmarks takes its size from --landmarks.size, and no shrink.")
        require(0 <= landmarks.frozen_levels <= network.levels, "--landmarks.frozen-levels is from 0 to the levels.")
        require(self.arcface is None, "--network.head landmarks has no identity loss, and so no use for --arcface.")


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

# recipe.py derives the rest.
_BEST = Config(
    preset="best",
    batch_size=16,
    lr=2e-3,
    network=NetworkConfig(encoder="resnet18.a1_in1k", levels=3, normalize=True, head="landmarks"),
    loss=replace(_QUICK.loss, lm=3e-2, reg_exp=1.0, centring=0.0),  # for --refine, in which the landmarks must hold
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
