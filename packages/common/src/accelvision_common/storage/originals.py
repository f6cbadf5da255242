"""The originals' checkpoints, which are pickles."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from accelvision_common.errors import UserError, require
from accelvision_common.storage.outputs import Outputs

SUFFIXES = (".pth", ".pt", ".tar")

_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
# Trainers often store a score as a NumPy scalar. NumPy 1 pickled those under another module name.
_PLAIN_DATA: list[Any] = [
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("bool", "int32", "int64", "float16", "float32", "float64")),
]


def read_pickle(path: Path) -> Any:
    """Load tensors and plain data. Nothing in the file is executed."""
    require(path.is_file(), f"The checkpoint {path} does not exist.")
    try:
        with torch.serialization.safe_globals(_PLAIN_DATA), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns about old file formats
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(
            f"{path} is not a checkpoint of plain tensors. If it holds Python objects, loading could run code; "
            "if you trust it, save its state_dict() alone and convert that."
        ) from None
    except Exception as error:  # torch raises many types for a truncated file
        cause = str(error).partition(". ")[0] or type(error).__name__
        raise UserError(f"{path} is not a complete PyTorch checkpoint ({cause}). Copy it again.") from None


def plain_state_dict(state: Any, path: Path) -> dict[str, Tensor]:
    """A state dict in float32, without the prefixes that DataParallel, DDP and torch.compile add."""
    require(
        isinstance(state, Mapping) and state and all(isinstance(value, Tensor) for value in state.values()),
        f"{path} does not hold a state dict of tensors.",
    )
    return {_unwrapped(key): value.float() if value.is_floating_point() else value for key, value in state.items()}


def _unwrapped(key: str) -> str:
    while key.startswith(("module.", "_orig_mod.")):
        key = key.partition(".")[2]
    return key


def write_pickle(path: Path, contents: Any, overwrite: bool = False) -> None:
    """Write a checkpoint for an original to load."""
    with Outputs(overwrite=overwrite).writing(path) as scratch, scratch.open("wb") as file:
        torch.save(contents, file)


def converts_to_ours(source: Path, target: Path) -> bool:
    """The direction of a conversion, from the suffix of its output."""
    require(
        target.suffix in (".safetensors", *SUFFIXES),
        f"--output must end in .safetensors (ours) or .pth (the original's), but is {target.name}.",
    )
    require(source.resolve() != target.resolve(), "--output is the input itself. Choose another file.")
    return target.suffix == ".safetensors"
