"""Reads compressed files, within the limit on their unpacked size."""

import gzip
import math
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from accelvision_common.errors import UserError, require
from accelvision_common.io import limits


def read_npz(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an .npz file. Object arrays are refused, since loading them could run code."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            # Use the sizes in the arrays' headers, since NumPy allocates by those.
            require_unpacks(path, sum(_array_bytes(archive.open(name), f"{path}: {name[:-4]}") for name in members))
            return {name[:-4]: npy.read_array(archive.open(name)) for name in members}
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a complete .npz file ({error}).") from None


def _array_bytes(file: IO[bytes], name: str) -> int:
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    require(not dtype.hasobject, f"{name} holds Python objects, which could run code. Save it as numbers or strings.")
    return int(math.prod(shape) * dtype.itemsize)


def open_gzip(path: Path) -> gzip.GzipFile:
    """Open a .gz file, after checking that it is complete and within the limit."""
    try:
        with gzip.open(path) as file:
            # Seeking decompresses in chunks. The length that the file declares may be wrong.
            require_unpacks(path, file.seek(limits.UNPACKED_BYTES + 1))
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a complete gzip file ({error}).") from None
    return gzip.open(path)


def require_unpacks(path: Path, size: int) -> None:
    """Refuse a file whose unpacked `size`, in bytes, is above the limit."""
    limit = limits.UNPACKED_BYTES
    require(size <= limit, f"{path} unpacks to more than the limit of {limits.size_text(limit)}.")
