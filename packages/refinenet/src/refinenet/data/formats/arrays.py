"""Masks that are saved as arrays: NumPy's .npy, and MATLAB's .mat, of which SBD's are one kind."""

import io
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from accelvision_common.api import BadSample
from accelvision_common.io import limits, read_matlab
from refinenet.segmentation.labels import NO_DATA


def is_array(encoded: bytes) -> bool:
    return encoded.startswith((b"MATLAB", np.lib.format.MAGIC_PREFIX))


def read_array(encoded: bytes, location: str) -> Image.Image:
    try:
        values = _from_matlab(encoded) if encoded.startswith(b"MATLAB") else _from_numpy(encoded)
    except Exception as error:  # NumPy raises many types for a damaged file
        raise BadSample(f"{location}: holds no mask ({error})") from None
    if values.ndim == 3 and values.shape[2] == 3 and values.dtype == np.uint8:
        return Image.fromarray(values)
    return Image.fromarray(whole_numbers(values.squeeze() if values.ndim > 2 else values, location))


def whole_numbers(values: NDArray[Any], location: str) -> NDArray[np.int32]:
    """Convert a mask to int32, with `NO_DATA` for NaN."""
    if values.ndim == 2 and values.size and values.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            whole = (values != 0 if values.dtype.kind == "b" else values).astype(np.int32)
        whole[missing := np.isnan(values)] = NO_DATA
        if ((whole == values) | missing).all():
            return whole
    raise BadSample(f"{location}: a mask must hold one whole number, or one RGB colour, for each pixel")


def _from_numpy(encoded: bytes) -> NDArray[Any]:
    file = io.BytesIO(encoded)
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
    if math.prod(shape) * max(dtype.itemsize, 1) > len(encoded):  # the header decides what NumPy allocates
        raise ValueError(f"it is too short for an array of shape {shape}")
    return np.asarray(np.load(io.BytesIO(encoded), allow_pickle=False))


def _from_matlab(encoded: bytes) -> NDArray[Any]:
    variables = read_matlab(encoded, limits.IMAGE_BYTES)
    if "GTcls" in variables:
        return np.asarray(variables["GTcls"]["Segmentation"][0, 0])
    masks = [name for name, value in variables.items() if value.dtype.kind in "biuf" and min(value.shape[:2]) > 1]
    if len(masks) != 1:
        found = ", ".join(masks or variables) or "nothing"
        raise ValueError(f"it needs one matrix of labels, or SBD's GTcls.Segmentation, and has {found}")
    return variables[masks[0]]
