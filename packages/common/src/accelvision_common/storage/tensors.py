"""Tensors in safetensors files."""

import re
import stat
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from accelvision_common.errors import UserError


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    # safetensors refuses channels-last tensors and those that share memory, so each is copied.
    copies = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    path.touch()
    mode = stat.S_IMODE(path.stat().st_mode)
    try:
        save_file(copies, path, metadata)
    except SafetensorError as error:  # how it reports a full disk
        raise OSError(str(error)) from None
    path.chmod(mode)  # it ignores the umask, and writes files that only their owner can read


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors, on the CPU, and the metadata."""
    try:
        with path.open("rb") as opened, safe_open(_as_utf8(path, opened.fileno()), "pt") as file:
            # Cloned, since a tensor that maps the file would hold it open and be aligned differently.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise UserError(f"{path} is not a complete safetensors file ({error}). Copy it again.") from None


def _as_utf8(path: Path, descriptor: int) -> str:
    """safetensors opens only paths that are valid UTF-8."""
    return f"/dev/fd/{descriptor}" if re.search("[\udc80-\udcff]", str(path)) else str(path)


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}
