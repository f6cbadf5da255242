"""Reads MATLAB's .mat files, within a limit on their unpacked size."""

import io
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.io import limits

_COMPRESSED = 15  # the type of a data element


def read_matlab(encoded: bytes, limit: int) -> dict[str, NDArray[Any]]:
    """The file's variables. Raises `ValueError` if it is damaged or unpacks to more than `limit` bytes."""
    from scipy.io import loadmat  # slow to import, and few data sets need it

    if encoded.startswith(b"MATLAB 7.3"):
        raise ValueError("version 7.3 files are not read. Save it with -v7")
    stream: Any = io.BytesIO(encoded)
    try:
        variables = None if _unpacks_beyond(encoded, limit) else loadmat(stream)
    except Exception as error:  # SciPy raises many types for a damaged file
        raise ValueError(f"not a complete MATLAB file ({error})") from None
    if variables is None:
        raise ValueError(f"it unpacks to more than the limit of {limits.size_text(limit)}")
    return {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}


def _unpacks_beyond(matlab: bytes, limit: int) -> bool:
    """Decompress in chunks and count, since SciPy's `whosmat` does not see the arrays inside a struct."""
    tag, position = struct.Struct("<II" if matlab[126:128] == b"IM" else ">II"), 128
    while position + tag.size <= len(matlab) and limit >= 0:
        kind, length = tag.unpack_from(matlab, position)
        position += tag.size + length
        inflater, rest = zlib.decompressobj(), matlab[position - length : position]
        while kind == _COMPRESSED and rest and not inflater.eof and limit >= 0:
            limit -= len(inflater.decompress(rest, 2**24))
            rest = inflater.unconsumed_tail
    return limit < 0
