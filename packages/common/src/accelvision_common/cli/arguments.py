"""The arguments of the commands other than `train` and `check`. A task extends those it has more to add to."""

from dataclasses import dataclass
from pathlib import Path

from accelvision_common.config import Device


@dataclass(frozen=True, kw_only=True)
class EvaluateArgs:
    model: str
    """A run folder, one of its checkpoints, a .safetensors file, or hf:OWNER/NAME."""
    data: str
    """A path or hf:OWNER/NAME. Of several splits, test is scored, or else validation."""
    columns: tuple[str, ...] = ()
    """Where a table's columns have other names than ours: pairs such as image=photo."""
    max_samples: int | None = None
    """Score only so many samples."""
    skip_bad: bool = False
    """Leave out the samples that `check` rejects, instead of stopping."""
    device: Device = "auto"
    """auto follows Accelerate's config."""
    fast: bool = True
    """Take faster ways to the same numbers, to rounding."""


@dataclass(frozen=True, kw_only=True)
class PredictArgs:
    model: str
    """A run folder, one of its checkpoints, a .safetensors file, or hf:OWNER/NAME."""
    input: Path
    """A file, a folder that is searched at every depth, or a table."""
    columns: tuple[str, ...] = ()
    """Where a table's columns have other names than ours: pairs such as image=photo."""
    output: Path
    """The folder for the results. Sub-folders of the input are mirrored in it."""
    device: Device = "auto"
    """auto takes an accelerator if there is one."""
    fast: bool = True
    """Take faster ways to the same numbers, to rounding."""


@dataclass(frozen=True, kw_only=True)
class ConvertArgs:
    input: Path
    """An original's checkpoint, or a model of ours."""
    output: Path
    """The suffix sets the format: .safetensors is ours, and .pth the original's."""


@dataclass(frozen=True, kw_only=True)
class ExportArgs:
    model: str
    """A run folder, one of its checkpoints, a .safetensors file, or hf:OWNER/NAME."""
    output: Path
    """The .onnx file to write."""


@dataclass(frozen=True, kw_only=True)
class ReportArgs:
    runs: tuple[Path, ...]
    """Run folders. They may also follow the command directly."""
    output: Path = Path("report.html")
    """The .html file to write."""


@dataclass(frozen=True, kw_only=True)
class DashboardArgs:
    project: str | None = None
    """Default: WANDB_PROJECT, else accelvision-TASK."""
    entity: str | None = None
    """Default: your own."""
