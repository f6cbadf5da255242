"""Every setting of EAST, its presets, and the arguments of its commands."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.cli import arguments
from accelvision_common.config import PictureSettings, TrainConfig, flag
from accelvision_common.errors import require

ResizeMode = Literal["squash", "fit", "scale"]
Resampling = Literal["nearest", "bilinear"]

VGG = "vgg"
CELL = 4
"""Input pixels along each side of an output cell."""
GRID = 32
"""The sides of a network's input are multiples of this."""
TILE = 1536


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The network."""

    encoder: str = VGG
    """vgg, the original's, which starts from random weights; or a timm model such as resnet18.a1_in1k."""
    pretrained: bool = True
    """Start a timm encoder from its published weights."""
    weights: Path | None = None
    """A local file with those weights."""
    levels: Literal[3, 4] = 4
    """Feature maps that are merged. 3 stops at stride 16: faster, and enough for text up to about 100 px high."""
    width: float = 1.0
    """A factor on the channels of the vgg network."""
    freeze_stem: bool = False
    """Freeze the first two convolutions."""
    freeze_bn: bool = False
    """Freeze BatchNorm's statistics, as suits fine-tuning on very small batches."""


@dataclass(frozen=True, kw_only=True)
class ResizeConfig:
    """How a picture gets its size, in training and in prediction alike."""

    mode: ResizeMode = "squash"
    """squash: both sides become the size. fit: the longer one does. scale: by a factor, and to the size at least."""
    scale: float | None = None
    """The factor of scale. Default: the one that brings the training data's median text to --resize.text-height."""
    text_height: float = 22.0
    """In pixels of the network's input."""
    resampling: Resampling = "nearest"
    """How pixels are interpolated."""


@dataclass(frozen=True, kw_only=True)
class AugmentConfig:
    """Augmentation of training pictures, after resizing. The defaults change nothing."""

    crop: int | None = None
    """Train on squares of this side, rather than on whole pictures."""
    on_text: float = 0.8
    """Share of the crops that are placed on text. The others fall anywhere."""
    zoom: float = 1.0
    """Enlarge or reduce by up to this factor."""
    stretch: float = 1.0
    """Change the aspect ratio by up to this factor."""
    rotation: float = 0.0
    """Rotate by up to this many degrees either way."""
    rotated: float = 0.3
    """Share of the samples that are rotated."""
    colour: float = 0.0
    """Share of the samples whose channels are shuffled and perhaps inverted, with new contrast and brightness."""


@dataclass(frozen=True, kw_only=True)
class LabelConfig:
    """How quads become the network's targets. Lengths are shares of the text's height."""

    shrink: float = 0.2
    """The margin between a quad and its core, the cells that count as text."""
    end_length: float = 0.6
    """How far from an end of a quad the cells reach that predict its corners."""
    favour_small: bool = False
    """Weigh the cells of small quads more, give ends to near-square ones, and mask those too thin for a core."""
    as_original: bool = False
    """Reproduce two labelling bugs of the original: margins from the wrong edge, and stale ends in overlaps."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The loss and its weights."""

    kind: Literal["original", "logits"] = "original"
    """original balances classes within each batch. logits does not depend on it, and learns from blank pictures."""
    inside: float = 4.0
    """Weight of the text score."""
    code: float = 1.0
    """Weight of the scores that mark the two ends."""
    offsets: float = 1.0
    """Weight of the corner offsets."""


@dataclass(frozen=True, kw_only=True)
class DecodeConfig:
    """How maps become quads. The default thresholds are the original's."""

    pixel_threshold: float = 0.9
    """A cell is text from this score."""
    side_threshold: float = 0.9
    """A text cell votes for corners from this score."""
    end_threshold: float = 0.1
    """It votes for the head when its end score is below this, and for the tail when it is as near to 1."""
    min_confidence: float = 0.0
    """Quads of less confidence are dropped."""
    recover: bool = True
    """Give a quad to regions whose head or tail was not found."""
    split: bool = True
    """Split regions that hold several heads and tails."""

    def validate(self, prefix: str = "") -> None:
        for name in ("pixel_threshold", "side_threshold", "min_confidence"):
            require(0 <= getattr(self, name) <= 1, f"{flag(prefix + name)} must be from 0 to 1.")
        require(0 <= self.end_threshold <= 0.5, f"{flag(prefix + 'end_threshold')} must be from 0 to 0.5.")


@dataclass(frozen=True, kw_only=True)
class Config(PictureSettings, TrainConfig):
    task: ClassVar[str] = "east"

    batch_size: int | None = None
    """Samples per update over all devices. Default: 32, 16, 8, 4 and 4 at the five sizes."""

    sizes: tuple[int, ...] = (256, 384, 512, 640, 736)
    """The picture size of each stage. Each stage starts a new optimiser and schedule."""
    size: int | None = None
    """Run one stage alone, at this size."""
    stage_epochs: int = 60
    """The length of each stage. --steps and --epochs stretch all stages alike."""

    optimizer: Literal["adam", "adamw"] = "adam"
    """adam adds the weight decay to the gradient; adamw applies it to the weights."""
    lr: float = 5e-4
    """The peak learning rate."""
    weight_decay: float = 5e-4
    """Applies to all weights."""
    schedule: Literal["cosine_by_epoch", "cosine"] = "cosine_by_epoch"
    """The learning rate falls to 0 over each stage: once an epoch, or at every step."""
    warmup: float = 0.0
    """Share of each stage over which the learning rate rises from 0."""
    tune_thresholds: bool = True
    """Choose the thresholds of --decode anew at each validation, for the best F there."""

    network: NetworkConfig = field(default_factory=NetworkConfig)
    resize: ResizeConfig = field(default_factory=ResizeConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    labels: LabelConfig = field(default_factory=LabelConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    decode: DecodeConfig = field(default_factory=DecodeConfig)

    @property
    def stage_sizes(self) -> tuple[int, ...]:
        return self.sizes if self.size is None else (self.size,)

    def validate(self) -> None:
        super().validate()
        self.validate_pictures()
        self.at_least(1, "stage_epochs", "augment.zoom", "augment.stretch")
        self.at_least(CELL, "resize.text_height")
        self.at_least(0, "lr", "weight_decay", "augment.rotation", "loss.inside", "loss.code", "loss.offsets")
        require(0 < self.network.width <= 4, "--network.width is a factor above 0 and up to 4, such as 0.5.")
        require(self.network.width == 1 or self.network.encoder == VGG, "--network.width is for the vgg encoder alone.")
        require(self.stage_sizes, "--sizes needs at least one size.")
        for size in self.stage_sizes:
            require_side("--sizes" if self.size is None else "--size", size)
        require_side("--augment.crop", self.augment.crop)
        require_scale("--resize.scale", self.resize.scale)
        for name in ("on_text", "rotated", "colour"):
            require(0 <= getattr(self.augment, name) <= 1, f"{flag('augment.' + name)} is a share from 0 to 1.")
        require(0 <= self.warmup < 1, "--warmup is a share from 0 to below 1, such as 0.05.")
        require(0 <= self.labels.shrink < 0.5, "--labels.shrink must be from 0 to below 0.5, or no core is left.")
        require(
            self.labels.end_length > self.labels.shrink,
            "--labels.end-length must exceed --labels.shrink, or no cell of a core lies at an end.",
        )
        require(
            self.resize.mode != "scale" or self.augment.crop,
            "Under --resize.mode scale, pictures differ in size. Give --augment.crop as well, such as 256.",
        )
        require(
            self.resize.mode == "scale" or self.resize.scale is None,
            f"--resize.scale has no meaning under --resize.mode {self.resize.mode}. Pass --resize.mode scale.",
        )
        self.decode.validate("decode.")


def require_side(name: str, side: int | None) -> None:
    require(
        side is None or (side >= 2 * GRID and side % GRID == 0),
        f"{name} takes multiples of {GRID} from {2 * GRID} up, such as 256 or 736, not {side}.",
    )


def require_scale(name: str, scale: float | None) -> None:
    require(scale is None or 0 < scale <= 16, f"{name} is a factor above 0 and up to 16, not {scale}.")


_QUICK = Config(
    preset="quick",
    steps=2200,
    batch_size=6,
    ema=0.99,
    clip_norm=5.0,
    sizes=(256,),
    optimizer="adamw",
    lr=2e-3,
    weight_decay=0.05,
    schedule="cosine",
    warmup=0.04,
    network=NetworkConfig(encoder="resnet18.a1_in1k", levels=3),
    resize=ResizeConfig(mode="scale", resampling="bilinear"),
    augment=AugmentConfig(crop=128, zoom=1.35, stretch=1.2, rotation=60.0, rotated=0.25, colour=0.7),
    labels=LabelConfig(shrink=0.25, end_length=0.8, favour_small=True),
    loss=LossConfig(kind="logits", inside=6.0, code=0.5),
    decode=DecodeConfig(pixel_threshold=0.5, min_confidence=0.7),
    eval_every=550,
    save_every=550,
)

PRESETS: dict[str, Config] = {
    "demo": replace(
        _QUICK,
        preset="demo",
        steps=120,
        batch_size=8,
        ema=0.9,
        sizes=(160,),
        lr=4e-3,
        network=NetworkConfig(encoder="resnet10t", pretrained=False, levels=3),
        resize=ResizeConfig(mode="fit", resampling="bilinear"),
        augment=AugmentConfig(crop=96, zoom=1.15),
        log_every=20,
        eval_every=20,
        save_every=60,
    ),
    "quick": _QUICK,
    "paper": Config(),
}


@dataclass(frozen=True, kw_only=True)
class DetectArgs:
    """Overrides of what is stored with the model."""

    size: int | None = None
    """The size in the model's resize rule."""
    scale: float | None = None
    """Resize pictures by this factor, in place of the model's rule."""
    tile: int = TILE
    """Pictures that, once resized, have more pixels than a square of this side are processed in tiles."""
    pixel_threshold: float | None = None
    """A cell is text from this score. Default: as tuned in training."""
    side_threshold: float | None = None
    """A text cell votes for corners from this score. Default: as tuned in training."""
    end_threshold: float | None = None
    """How near to 0 or 1 a voter's end score must be. Default: as tuned in training."""
    min_confidence: float | None = None
    """Quads of less confidence are dropped. Default: as tuned in training."""
    plain_decoding: bool = False
    """Neither recover nor split regions, as in the original."""


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs(DetectArgs, PictureSettings, arguments.EvaluateArgs):
    pass


@dataclass(frozen=True, kw_only=True)
class PredictOptions(DetectArgs):
    crops: bool = False
    """Also write each line, rectified, into the folder NAME.crops."""
    zip: bool = False
    """Also write submission.zip, which holds the res_NAME.txt files as the ICDAR server takes them."""


@dataclass(frozen=True, kw_only=True)
class PredictArgs(PredictOptions, PictureSettings, arguments.PredictArgs):
    pass


@dataclass(frozen=True, kw_only=True)
class ConvertArgs(arguments.ConvertArgs):
    size: int | None = None
    """The size that a .pth file was trained at. Default: the one in its name, as in 3T512_latest.pth, else 736."""
    module_prefix: bool = False
    """Start the names in a .pth file with `module.`, as a run of the original on several devices does."""
