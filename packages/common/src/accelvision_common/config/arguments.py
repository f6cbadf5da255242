"""The arguments of the commands other than `train` and `check`. A task extends those it has more to add to."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal

from accelvision_common.config.paths import PATH
from accelvision_common.config.settings import Device, Sources, named_sources, validate_data_flags
from accelvision_common.errors import require


@dataclass(frozen=True, kw_only=True)
class _WritingArgs:
    overwrite: bool = False
    """Replace a file that is in the way, instead of moving it aside or refusing."""


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs(_WritingArgs):
    part_flags: ClassVar[tuple[str, ...]] = ()

    model: str
    """A run folder or its checkpoint, a .safetensors or .onnx file, hf:OWNER/NAME, or an original's checkpoint."""
    data: Sources = field(default=None, metadata=PATH)
    """One or several paths, or hf:OWNER/NAME. Of several splits, test is scored, or else validation."""
    group_by: str | None = None
    """A regular expression whose first group joins samples for the score's interval. Default: the model's."""
    columns: tuple[str, ...] = ()
    """Where a Parquet or Hugging Face dataset has other column names than ours: pairs such as image=photo."""
    max_samples: int | None = None
    """Score only so many samples."""
    output: Path | None = None
    """A folder for scores.json, samples.csv with each sample's scores, and report.html with the worst ones drawn."""
    skip_bad: bool = False
    """Leave out the samples that `check` rejects, instead of stopping."""
    device: Device = "auto"
    """auto follows Accelerate's config."""
    threads: int | None = None
    """The number of CPU threads per process. Default: the machine's cores, shared among its processes."""
    fast: bool = True
    """Use fast paths, which give the same numbers to rounding."""

    def validate(self) -> None:
        """Refuse, before the data is read, what cannot work."""
        validate_data_flags(self)
        require(named_sources(self), "Give the data to score with --data.")
        require(self.max_samples is None or self.max_samples >= 1, "--max-samples must be at least 1.")
        require(self.threads is None or self.threads >= 1, "--threads must be at least 1.")


@dataclass(frozen=True, kw_only=True)
class PredictArgs(_WritingArgs):
    model: str
    """A run folder or its checkpoint, a .safetensors or .onnx file, hf:OWNER/NAME, or an original's checkpoint."""
    input: Path
    """A file such as an image or a video, a folder (searched at every depth), or a Parquet or Hugging Face dataset."""
    columns: tuple[str, ...] = ()
    """Where a Parquet or Hugging Face dataset has other column names than ours: pairs such as image=photo."""
    output: Path
    """The folder for the results. Sub-folders of the input are mirrored in it."""
    max_samples: int | None = None
    """Take only the first so many images."""
    device: Device = "auto"
    """auto takes an accelerator if there is one."""
    batch_size: int | None = None
    """How many inputs of one size the network takes at once. Default: what suits them and the device."""
    precision: Literal["fp32", "bf16", "fp16"] = "fp32"
    """Of the network. The lower ones are faster on a device that has them, and change the results slightly."""
    threads: int | None = None
    """The number of CPU threads per process. Default: the machine's cores, shared among its processes."""
    fast: bool = True
    """Use fast paths, which give the same numbers to rounding."""

    def validate(self) -> None:
        require(self.max_samples is None or self.max_samples >= 1, "--max-samples must be at least 1.")
        require(self.threads is None or self.threads >= 1, "--threads must be at least 1.")
        require(self.batch_size is None or self.batch_size >= 1, "--batch-size must be at least 1.")

    @property
    def max_inputs(self) -> int | None:
        """How many of the files, or of a table's images, are taken."""
        return self.max_samples


@dataclass(frozen=True, kw_only=True)
class ConvertArgs(_WritingArgs):
    input: Path
    """An original's checkpoint, or a model of ours."""
    output: Path
    """The suffix sets the format: .safetensors is ours, and .pth the original's."""


@dataclass(frozen=True, kw_only=True)
class ExportArgs(_WritingArgs):
    model: str
    """A run folder, one of its checkpoints, a .safetensors file, hf:OWNER/NAME, or an original's checkpoint."""
    output: Path
    """The .onnx file to write."""


@dataclass(frozen=True, kw_only=True)
class ReportArgs:
    runs: tuple[Path, ...]
    """Run folders. They may also follow the command directly."""
    output: Path = Path("report.html")
    """The .html file to write."""
    overwrite: bool = False
    """Replace a file that is in the way, instead of moving it aside or refusing."""


@dataclass(frozen=True, kw_only=True)
class DashboardArgs:
    project: str | None = None
    """Default: WANDB_PROJECT, else accelvision-TASK."""
    entity: str | None = None
    """Default: your own."""
