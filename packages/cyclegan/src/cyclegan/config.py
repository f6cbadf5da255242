"""Every setting of CycleGAN and pix2pix, and its presets."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.config.paths import PATH
from accelvision_common.config.settings import FREE, ImageSettings, TrainConfig
from accelvision_common.errors import require

Direction = Literal["AtoB", "BtoA"]
Norm = Literal["instance", "batch", "none"]
Layout = Literal["auto", "unaligned", "aligned"]
GanMode = Literal["lsgan", "vanilla", "wgangp"]
Initialization = Literal["normal", "xavier", "kaiming", "orthogonal"]
Sizing = Literal["resize_and_crop", "crop", "scale_width", "scale_width_and_crop", "scale_shorter_and_crop", "none"]
Half = Literal["left", "right"]

BUILTIN_FEATURES = "builtin"
SCORING_TRANSFORMER = "facebook/dinov2-small"

_NEEDS_ENCODER = "--loss.perceptual and --loss.structure need the painter's encoder. Use --preset best."


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """The two generators."""

    arch: Literal["resnet", "unet", "guided", "painter"] = "resnet"
    """resnet and unet draw the image anew. guided edits its input, and so learns in minutes. painter also
    adds texture, where a frozen pretrained encoder shows it the things to change."""
    width: int = 64
    """Channels of the first layer; of painter, those at stride 4."""
    blocks: int = 9
    """Residual blocks of resnet and guided; of painter, those at each stride."""
    levels: int = 8
    """Downsampling layers of unet: 7 suits 128 px, and 8 suits 256 px."""
    norm: Norm = "instance"
    """Normalisation layers."""
    dropout: bool = False
    """Dropout of 0.5 in the inner layers of resnet and unet. painter drops channels of the encoder's maps."""
    padding: Literal["reflect", "zeros"] = "reflect"
    """Padding of resnet. The Ascend port's is zeros."""
    upsampling: Literal["transposed", "resize"] = "transposed"
    """How resnet and unet upsample. resize, followed by a convolution, avoids checkerboard patterns."""

    @property
    def stride(self) -> int:
        """The stride of the coarsest feature map. The sides of an input should be multiples of it."""
        return {"resnet": 4, "unet": 1 << self.levels, "guided": 8, "painter": 32}[self.arch]


@dataclass(frozen=True, kw_only=True)
class DiscriminatorConfig:
    """The two discriminators."""

    arch: Literal["patch", "pixel", "projected"] = "patch"
    """patch (PatchGAN) scores overlapping patches, and pixel each pixel alone. projected, which goes with the
    painter, scores the frozen encoder's maps."""
    width: int = 64
    """Channels of the first layer."""
    layers: int = 3
    """Downsampling layers of patch. With 3, a patch is 70 px square."""
    norm: Norm = "instance"
    """Normalisation layers."""

    @property
    def min_side(self) -> int:
        return 3 << self.layers if self.arch == "patch" else 2


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    """The frozen network that the painter and the projected discriminator share."""

    name: str = "resnet18.a1_in1k"
    """A timm model with maps at strides 4 to 32, or facebook/dinov2-small."""
    pretrained: bool = True
    """Start from its published weights."""
    weights: Path | None = field(default=None, metadata=FREE)
    """A local file with those weights."""


@dataclass(frozen=True, kw_only=True)
class LossConfig:
    """The losses and their weights."""

    gan: GanMode = "lsgan"
    """The adversarial loss."""
    cycle_a: float = 10.0
    """Weight of the cycle-consistency loss, the L1 error of A to B to A."""
    cycle_b: float = 10.0
    """Weight of the cycle-consistency loss, the L1 error of B to A to B."""
    identity: float = 0.5
    """Weight of the identity loss, relative to the cycle's: a generator's change to an image of its target domain."""
    change: float = 0.0
    """Weight of the L1 distance from a translation to its input. It keeps the scene without a further pass."""
    gradient_penalty: float = 10.0
    """Weight of the gradient penalty under wgangp."""
    l1: float = 100.0
    """With --paired: weight of the L1 distance from a translation to the other image of its pair."""
    perceptual: float = 0.0
    """With --paired, for the painter: weight of the same distance between the encoder's maps."""
    structure: float = 0.0
    """For the painter: weight of keeping edges where the input has them. Unlike the cycle, it needs no way back."""


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """The learning rate over the run. --steps and --epochs stretch all of these lengths alike."""

    policy: Literal["linear", "step", "cosine", "plateau", "warmup"] = "linear"
    """warmup is the Ascend port's for several devices: 21 rising epochs, then linear."""
    constant_epochs: int = 100
    """Epochs at the full learning rate. They are the whole length of cosine."""
    decay_epochs: int = 100
    """Further epochs, over which linear falls to 0."""
    step_epochs: int = 50
    """Epochs between the tenfold drops of step."""
    first_epoch: int = 1
    """Enter the schedule at this epoch, to carry on an original's run with --init."""
    last_epoch: int | None = field(default=None, metadata=FREE)
    """End after this epoch, without stretching the schedule. A run never goes on at a learning rate of 0."""
    scale: float = 1.0
    """A factor on the learning rate throughout."""

    @property
    def epochs(self) -> int:
        # Cosine has reached 0 after the first part. The original goes on, and its learning rate climbs back.
        last = self.constant_epochs + (0 if self.policy == "cosine" else self.decay_epochs)
        if self.last_epoch is not None:
            last = self.last_epoch if self.policy in ("step", "plateau") else min(self.last_epoch, last)
        return last - self.first_epoch + 1


@dataclass(frozen=True, kw_only=True)
class ScoreConfig:
    """How KID and FID are measured. Scores can be compared only where these agree."""

    features: str = "resnet18.a1_in1k"
    """A pretrained timm model, facebook/dinov2-small, or builtin, a small fixed network that needs no download."""
    weights: Path | None = field(default=None, metadata=FREE)
    """A local file with that model's weights."""
    size: int = 256
    """Images are resized to this many pixels square before their features are extracted."""


@dataclass(frozen=True, kw_only=True)
class NamedDomains:
    """The flags that name the folders of the two domains, for `train`, `check` and `evaluate`."""

    part_flags: ClassVar[tuple[str, ...]] = ("domain_a", "domain_b")

    domain_a: tuple[str, ...] = field(default=(), metadata=FREE | PATH)
    """Folders with the images of domain A, in place of --data. Each needs its --domain-b."""
    domain_b: tuple[str, ...] = field(default=(), metadata=FREE | PATH)
    """For each folder of --domain-a, the folder with the images of domain B."""


@dataclass(frozen=True, kw_only=True)
class Config(NamedDomains, ImageSettings, TrainConfig):
    task: ClassVar[str] = "cyclegan"

    batch_size: int | None = 1
    """Images of each domain per update, over all devices."""

    layout: Layout = field(default="auto", metadata=FREE)
    """unaligned has trainA and trainB; aligned has train, with A and B side by side in each image."""
    direction: Direction = "AtoB"
    """BtoA swaps the two domains."""
    paired: bool = False
    """Learn from pairs: the halves of images side by side, or the files of equal name in A and B."""
    only: Direction | None = None
    """Train one direction alone, which takes --paired or the painter."""
    freedom: float = 0.3
    """How much the painter may change without pairs. Below 0.5 it repaints things and leaves the rest, at 0.5 all
    colours may change, and at 1 the whole image is rebuilt."""
    channels_a: Literal[1, 3] = 3
    """1 makes domain A grey."""
    channels_b: Literal[1, 3] = 3
    """1 makes domain B grey."""
    preprocess: Sizing = "resize_and_crop"
    """How a training image gets its size. scale_shorter_and_crop brings its shorter side to --load-size."""
    load_size: int = 286
    """The side, or the width, that images are resized to."""
    crop_size: int = 256
    """The side of the random crop."""
    zoom: float = 1.0
    """Enlarge or reduce each crop by a random factor of up to this."""
    flip: bool = True
    """Flip half of the training images horizontally."""
    shuffle: bool = True
    """Without it, images come in order of their names, each A with the B at the same index."""

    lr: float = 2e-4
    """Learning rate of Adam."""
    discriminator_lr: float | None = None
    """The discriminators' learning rate, if it differs."""
    beta1: float = 0.5
    """Momentum of Adam."""
    pool_size: int = 50
    """The image pool: past fakes that each process keeps for a discriminator; 0 shows it only the newest."""
    init_type: Initialization = "normal"
    """How convolution weights are initialised."""
    init_gain: float = 0.02
    """The gain of that initialisation. kaiming has its own."""

    generator: GeneratorConfig = field(default_factory=GeneratorConfig)
    discriminator: DiscriminatorConfig = field(default_factory=DiscriminatorConfig)
    encoder: EncoderConfig = field(default_factory=EncoderConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    schedule: ScheduleConfig = field(default_factory=ScheduleConfig)
    score: ScoreConfig = field(default_factory=ScoreConfig)

    @property
    def crops(self) -> bool:
        return self.preprocess.endswith("crop")

    @property
    def least_scene(self) -> float:
        """The correlation with its input's layout that the painter's translation is to keep. 0 asks for none."""
        return 0.0 if self.paired else round(min(1 - self.freedom / 4, 1.75 * (1 - self.freedom)), 4)

    @property
    def edits_locally(self) -> bool:
        """Whether the painter is to find the things that differ, and leave the rest alone."""
        return not self.paired and self.freedom < 0.5

    @property
    def compares_domains(self) -> bool:
        """Whether a loss needs both domains to have the same channels."""
        return bool(self.loss.identity or self.loss.change) and not self.paired and self.generator.arch != "painter"

    def validate(self) -> None:
        super().validate()
        self._validate_objective()
        self.validate_images()
        self.at_least(1, "generator.width", "discriminator.width", "discriminator.layers")
        self.at_least(1, "schedule.step_epochs", "schedule.first_epoch")
        self.at_least(2, "generator.levels")
        self.at_least(16, "load_size", "crop_size", "score.size")
        self.at_least(0, "lr", "discriminator_lr", "pool_size", "init_gain", "generator.blocks")
        self.at_least(0, "schedule.constant_epochs", "schedule.decay_epochs", "schedule.scale")
        self.at_least(0, "loss.cycle_a", "loss.cycle_b", "loss.identity", "loss.change", "loss.gradient_penalty")
        require(0 <= self.beta1 < 1, "--beta1 must be from 0 to below 1.")
        require(
            self.schedule.epochs >= 1, "--schedule.first-epoch lies past the schedule's end, so nothing would train."
        )
        require(
            self.channels_a == self.channels_b or not self.compares_domains,
            "A grey and a colour domain cannot be compared pixel by pixel. Pass --loss.identity 0 --loss.change 0.",
        )
        require(
            self.preprocess != "resize_and_crop" or self.load_size >= self.crop_size,
            f"--load-size {self.load_size} is less than --crop-size {self.crop_size}. Give both.",
        )
        require(
            not self.crops or self.crop_size % self.generator.stride == 0,
            f"This generator needs a --crop-size that is a multiple of {self.generator.stride}, not {self.crop_size}.",
        )
        require(
            not self.crops or self.crop_size >= self.discriminator.min_side,
            f"This discriminator needs a --crop-size of at least {self.discriminator.min_side}. "
            "Raise that, or lower --discriminator.layers.",
        )

    def _validate_objective(self) -> None:
        paints = self.generator.arch == "painter"
        self.at_least(0, "loss.l1", "loss.perceptual", "loss.structure")
        self.at_least(1, "zoom")
        require(0 <= self.freedom <= 1, "--freedom is from 0 to 1.")
        require(
            paints == (self.discriminator.arch == "projected"),
            "--generator.arch painter and --discriminator.arch projected go together. --preset best has both.",
        )
        require(
            self.only is None or self.paired or paints,
            "This generator learns through the cycle, which needs both directions. For --only, use --preset best, "
            "or --paired.",
        )
        require(paints or not (self.loss.perceptual or self.loss.structure), _NEEDS_ENCODER)
        if paints:
            require(
                self.preprocess in ("scale_shorter_and_crop", "crop"),
                "The painter takes --preprocess scale_shorter_and_crop, or crop to keep every image's own scale.",
            )
            require(
                self.only is None or self.paired or not (self.loss.cycle_a or self.loss.cycle_b),
                "The cycle needs both directions. With --only, leave --loss.cycle-a and --loss.cycle-b at 0.",
            )
            require(self.loss.gan != "wgangp", "The painter takes --loss.gan vanilla or lsgan.")
            require(
                self.encoder.name != self.score.features,
                f"{self.encoder.name} is trained against, so it cannot also score. Give other --score.features.",
            )


_QUICK = Config(
    preset="quick",
    steps=3000,
    batch_size=4,
    ema=0.995,
    load_size=72,
    crop_size=64,
    lr=1e-3,
    pool_size=0,
    init_type="kaiming",
    generator=GeneratorConfig(arch="guided", width=16, blocks=2),
    discriminator=DiscriminatorConfig(width=16),
    loss=LossConfig(cycle_a=2.0, cycle_b=2.0, identity=0.0, change=0.5),
    score=ScoreConfig(size=64),
    log_every=100,
    eval_every=1000,
    save_every=500,
)

# recipe.py derives the rest.
_BEST = Config(
    preset="best",
    batch_size=4,
    ema=0.99,
    preprocess="scale_shorter_and_crop",
    load_size=128,
    crop_size=96,
    lr=1e-3,
    discriminator_lr=2e-3,
    pool_size=0,
    generator=GeneratorConfig(arch="painter", width=48, blocks=0, norm="none"),
    discriminator=DiscriminatorConfig(arch="projected", norm="none"),
    loss=LossConfig(gan="vanilla", cycle_a=0.0, cycle_b=0.0, identity=0.0, l1=20.0),
    schedule=ScheduleConfig(constant_epochs=50, decay_epochs=50),
    score=ScoreConfig(features=SCORING_TRANSFORMER, size=128),
    log_every=100,
)

_PIX2PIX = Config(
    preset="pix2pix",
    paired=True,
    only="AtoB",
    pool_size=0,
    generator=GeneratorConfig(arch="unet", norm="batch", dropout=True),
    discriminator=DiscriminatorConfig(norm="batch"),
    loss=LossConfig(gan="vanilla", cycle_a=0.0, cycle_b=0.0, identity=0.0),
)

_ASCEND = Config(preset="ascend", lr=1e-4, generator=GeneratorConfig(padding="zeros"))

PRESETS: dict[str, Config] = {
    "demo": replace(
        _QUICK,
        preset="demo",
        steps=400,
        ema=0.98,
        load_size=36,
        crop_size=32,
        discriminator=DiscriminatorConfig(width=16, layers=2, norm="none"),
        score=ScoreConfig(features=BUILTIN_FEATURES, size=32),
        log_every=20,
        eval_every=100,
        save_every=100,
    ),
    "best": _BEST,
    "quick": _QUICK,
    "paper": Config(),
    "pix2pix": _PIX2PIX,
    "ascend": _ASCEND,
    "ascend-8p": replace(
        _ASCEND, preset="ascend-8p", batch_size=8, pool_size=16, schedule=ScheduleConfig(policy="warmup", scale=4.0)
    ),
}
