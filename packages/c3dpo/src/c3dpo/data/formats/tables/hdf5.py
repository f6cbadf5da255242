"""Reads HDF5 files within the memory limits, and never follows links to other files."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.errors import UserError, require
from accelvision_common.io import require_unpacks

_OBJECT_BYTES = 200  # the most memory that an element takes as a Python string or a sample's identifiers


@contextmanager
def open_file(path: Path) -> Iterator[Any]:
    """Yields the root group. Errors that h5py and NumPy raise within the block are reported with the file's name."""
    import h5py  # slow to import

    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, IndexError, TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise UserError(f"{path} is not a whole HDF5 file of DeepLabCut or SLEAP ({error}).") from None


def member(group: Any, name: str) -> Any:
    """A group or dataset that is stored in this very file, or None."""
    import h5py

    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def groups(group: Any) -> dict[str, Any]:
    return {name: found for name in group if isinstance(found := member(group, name), Mapping)}


def dataset(group: Any, name: str, path: Path) -> Any:
    """A dataset that is safe to read whole."""
    found = member(group, name)
    require(getattr(found, "shape", None) is not None, f"{path} has no array named {name}.")
    require(not (found.is_virtual or found.external), f"{path}: {name} is stored in other files, which are not read.")
    each = max(found.dtype.itemsize, 8) + (_OBJECT_BYTES if found.ndim == 1 else 0)
    require_unpacks(path, math.prod(max(side, 1) for side in found.shape) * each)
    return found


def floats(array: Any, name: str, path: Path) -> NDArray[np.float64]:
    require(array.dtype.kind in "fiu", f"{path}: {name} is not an array of numbers.")
    return np.asarray(array, np.float64)


def text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
