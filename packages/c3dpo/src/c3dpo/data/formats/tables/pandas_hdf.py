"""A frame of numbers that pandas wrote with `to_hdf`, in its fixed or its table format.

`pandas.read_hdf` is not used: PyTables unpickles a file's attributes as it opens it, which could run code.
"""

import pickle
import pickletools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.errors import UserError, require
from c3dpo.data.formats.tables.hdf5 import dataset, floats, text

Label = tuple[str, ...]
"""The label of a row or a column, with one string for each level."""

# What lists and tuples of strings and integers need, in the protocol that PyTables writes. None of it calls anything.
_PLAIN_OPCODES = frozenset(
    {"MARK", "LIST", "TUPLE", "APPEND", "UNICODE", "STRING", "INT", "LONG", "PUT", "GET", "STOP"}
)


@dataclass(frozen=True)
class DataFrame:
    columns: list[Label]
    values: NDArray[np.float64]
    """(R, C)"""
    index: Callable[[int, int], list[Label]]
    """Returns the labels of the rows from a start to before a stop."""


def read_frame(group: Any, path: Path) -> DataFrame:
    if text(group.attrs["pandas_type"]) == "frame_table":
        table = dataset(group, "table", path)
        records = table[()]
        columns = _labels(_unpickled(group.attrs["non_index_axes"], path)[0][1], path)
        names = [name for name in records.dtype.names or () if name.startswith("values_block_")]
        blocks = [(_labels(_unpickled(table.attrs[f"{name}_kind"], path), path), records[name]) for name in names]
        levels = [records["index"].copy()]
    else:
        columns, levels = _zipped(_levels(group, "axis0", path)), _levels(group, "axis1", path)
        blocks = [
            (_zipped(_levels(group, f"block{block}_items", path)), dataset(group, f"block{block}_values", path))
            for block in range(int(group.attrs["nblocks"]))
        ]
    slots = {label: slot for slot, label in enumerate(columns)}
    require(len(slots) == len(columns), f"{path} has several columns of one name.")
    shapes = [(len(levels[0]), len(labels)) for labels, _ in blocks]
    require(
        [values.shape for _, values in blocks] == shapes and sum(width for _, width in shapes) == len(columns),
        f"{path} has no rows, or its columns are not all numbers.",
    )
    whole = np.full((len(levels[0]), len(columns)), np.nan)
    for labels, values in blocks:  # pandas keeps the columns of each type together
        whole[:, [slots[label] for label in labels]] = floats(values, "the table", path)
    return DataFrame(columns, whole, lambda start, stop: _zipped([level[start:stop] for level in levels]))


def _levels(group: Any, axis: str, path: Path) -> list[NDArray[Any]]:
    """An index of the fixed format, as an array for each of its levels."""
    if text(group.attrs[f"{axis}_variety"]) != "multi":
        return [dataset(group, axis, path)[()]]
    return [
        dataset(group, f"{axis}_level{level}", path)[()][dataset(group, f"{axis}_label{level}", path)[()]]
        for level in range(int(group.attrs[f"{axis}_nlevels"]))
    ]


def _zipped(levels: Sequence[NDArray[Any]]) -> list[Label]:
    return list(zip(*(map(text, level.tolist()) for level in levels), strict=True))


def _labels(listed: Any, path: Path) -> list[Label]:
    labels = [label if isinstance(label, tuple) else (label,) for label in listed]
    require(all(isinstance(part, str | int) for label in labels for part in label), f"{path} has nested column names.")
    return [tuple(map(str, label)) for label in labels]


def _unpickled(attribute: Any, path: Path) -> Any:
    pickled = attribute.encode() if isinstance(attribute, str) else bytes(memoryview(attribute))
    for opcode, argument, _ in pickletools.genops(pickled):
        # The unpickler allocates room for the largest number that is PUT.
        is_plain = opcode.name in _PLAIN_OPCODES and (opcode.name != "PUT" or int(argument or 0) < len(pickled))
        require(is_plain, f"{path} holds Python objects, which could run code. Save it as CSV.")
    try:
        return pickle.loads(pickled, encoding="utf-8")
    except (pickle.UnpicklingError, AttributeError):
        raise UserError(f"{path}: its column names are damaged.") from None
