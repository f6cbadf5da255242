"""The arguments of the commands other than `train` and `check`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from accelvision_common.config import arguments
from accelvision_common.errors import require
from c3dpo.config import Intrinsics, Protocol, Zeros, require_camera_group, validate_reading

Format = Literal["npz", "png", "csv", "trc", "glb", "mp4"]
SkeletonName = Literal["h36m", "coco17", "body25", "body25b", "halpe26", "mediapipe33"]

ANIMATIONS: tuple[Format, ...] = ("trc", "glb", "mp4")


@dataclass(frozen=True, kw_only=True)
class _ReadingArgs:
    min_confidence: float | None = None
    """Points with a lower confidence or likelihood are hidden. Default: as in training."""
    zeros: Zeros = "auto"
    """How to read points at exactly (0, 0) or (-1, -1). auto hides them, unless the poses are centred on that joint."""
    image_size: tuple[int, int] | None = None
    """WIDTH HEIGHT of the images, for a detector's coordinates that are normalised to them."""
    intrinsics: Intrinsics | None = None
    """FX FY CX CY in pixels, for a perspective model and samples that have no camera matrix K."""
    skeleton: SkeletonName | None = None
    """The order of the input's joints, if it does not name them. They are then mapped to the model's joints."""


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs(_ReadingArgs, arguments.EvaluateArgs):
    protocol: Protocol | None = None
    """How 3D labels are scored. Default: h36m or pascal3d for entries with their info, else up3d."""
    cameras: str | None = None
    """A regular expression. Files whose names differ only in its first group are simultaneous views of one take."""

    def validate(self) -> None:
        super().validate()
        require_camera_group(self.cameras)
        validate_reading(self.min_confidence, self.intrinsics)


@dataclass(frozen=True, kw_only=True)
class PredictOptions(_ReadingArgs):
    mirror: bool = False
    """Negate the depth. An orthographic model may have learned the mirror image of every shape."""
    max_samples: int | None = None
    """Read at most this many samples from the start of each file."""
    fps: float | None = None
    """The video's frame rate. It turns on tracking, repair and smoothing. A file's own timestamps take precedence."""
    smoothing: float = 6.0
    """The cutoff frequency of smoothing, in Hz. Depth uses half of it, and 0 turns smoothing off."""
    max_gap: float = 0.25
    """Interpolate points and frames that are missing for at most this many seconds."""
    steady_bones: bool = True
    """Keep the length of each bone constant within a track."""
    subject_size: float | None = None
    """For TRC and GLB, in metres: a person's height (1.7 by default), or another subject's length (1 by default)."""
    formats: tuple[Format, ...] | None = None
    """What to write. trc, glb and mp4 need --fps or timestamps. Default: npz and png, and with --fps all."""

    @property
    def written(self) -> tuple[Format, ...]:
        default: tuple[Format, ...] = ("npz", "png", "csv", *ANIMATIONS) if self.fps else ("npz", "png")
        return default if self.formats is None else tuple(dict.fromkeys(self.formats))

    @property
    def animations(self) -> list[Format]:
        return [name for name in self.written if name in ANIMATIONS]

    def validate_options(self) -> None:
        validate_reading(self.min_confidence, self.intrinsics)
        require(self.fps is None or 0 < self.fps < math.inf, "--fps must be above 0.")
        require(self.subject_size is None or 0 < self.subject_size < math.inf, "--subject-size must be above 0.")
        require(0 <= self.smoothing < math.inf, "--smoothing is a frequency in Hz, or 0 for none.")
        require(0 <= self.max_gap < math.inf, "--max-gap is a time in seconds, or 0 to fill no gaps.")
        known = get_args(SkeletonName)
        require(self.skeleton in (None, *known), f"The skeleton {self.skeleton!r} is not one of {', '.join(known)}.")
        require(self.written, "--formats needs at least one of npz, png, csv, trc, glb and mp4.")


@dataclass(frozen=True, kw_only=True)
class PredictArgs(PredictOptions, arguments.PredictArgs):
    @property
    def max_inputs(self) -> None:
        """--max-samples limits the samples of each file, and not the number of files."""
        return None


@dataclass(frozen=True, kw_only=True)
class ConvertArgs(arguments.ConvertArgs):
    settings: Path | None = None
    """The original's YAML file for this checkpoint. Default: the expconfig.yaml beside it."""
    radius: float | None = None
    """Make the model scale each sample to this root mean square radius, so that it accepts pixels."""
    mirror: bool = False
    """Make the model always negate its depth, as `predict --mirror` does."""
