"""Masks that are saved as arrays: NumPy's .npy, and MATLAB's .mat, of which SBD's are one kind."""

import io
import math
import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.data import limits
from accelvision_common.data.images import BadSample

_MATLAB_COMPRESSED = 15  # the type of a data element


def is_array(encoded: bytes) -> bool:
    return encoded.startswith((b"MATLAB", np.lib.format.MAGIC_PREFIX))


def read_array(encoded: bytes, location: str) -> Image.Image:
    try:
        values = _from_matlab(encoded) if encoded.startswith(b"MATLAB") else _from_numpy(encoded)
    except Exception as error:  # SciPy and NumPy raise many types for a damaged file
        raise BadSample(f"{location}: holds no mask ({error})") from None
    if values.ndim == 3 and values.shape[2] == 3 and values.dtype == np.uint8:
        return Image.fromarray(values)
    return Image.fromarray(whole_numbers(values.squeeze() if values.ndim > 2 else values, location))


def whole_numbers(values: NDArray[Any], location: str) -> NDArray[np.int32]:
    if values.ndim == 2 and values.size and values.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            whole = (values != 0 if values.dtype.kind == "b" else values).astype(np.int32)
        if (whole == values).all():
            return whole
    raise BadSample(f"{location}: a mask holds one whole number, or one RGB colour, for each pixel")


def _from_numpy(encoded: bytes) -> NDArray[Any]:
    file = io.BytesIO(encoded)
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(encoded):  # the header decides what NumPy allocates
        raise ValueError(f"it is too short for an array of shape {shape}")
    return np.asarray(np.load(io.BytesIO(encoded), allow_pickle=False))


def _from_matlab(encoded: bytes) -> NDArray[Any]:
    from scipy.io import loadmat  # slow to import, and few data sets need it

    if encoded.startswith(b"MATLAB 7.3"):
        raise ValueError("version 7.3 files are not read. Save it with -v7")
    if _unpacks_beyond(encoded, limits.PICTURE_BYTES):
        raise ValueError(f"it unpacks to more than the limit of {limits.size_text(limits.PICTURE_BYTES)}")
    stream: Any = io.BytesIO(encoded)
    variables = {name: value for name, value in loadmat(stream).items() if isinstance(value, np.ndarray)}
    if "GTcls" in variables:
        return np.asarray(variables["GTcls"]["Segmentation"][0, 0])
    masks = [name for name, value in variables.items() if value.dtype.kind in "biuf" and min(value.shape[:2]) > 1]
    if len(masks) != 1:
        found = ", ".join(masks or variables) or "nothing"
        raise ValueError(f"it needs one matrix of labels, or SBD's GTcls.Segmentation, and has {found}")
    return variables[masks[0]]


def _unpacks_beyond(matlab: bytes, limit: int) -> bool:
    """Measured in pieces, since SciPy's `whosmat` does not see the arrays within a struct."""
    tag, position = struct.Struct("<II" if matlab[126:128] == b"IM" else ">II"), 128
    while position + tag.size <= len(matlab) and limit >= 0:
        kind, length = tag.unpack_from(matlab, position)
        position += tag.size + length
        inflater, rest = zlib.decompressobj(), matlab[position - length : position]
        while kind == _MATLAB_COMPRESSED and rest and not inflater.eof and limit >= 0:
            limit -= len(inflater.decompress(rest, 2**24))
            rest = inflater.unconsumed_tail
    return limit < 0
