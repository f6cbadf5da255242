"""Columns with one value for each sample. A column of equal values is stored only once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data import Rows, numbered, rows_by_group

Texts = NDArray[np.object_]


class LazyTexts(Sequence[str]):
    """Strings that are built on demand, since one for each sample would take more memory than the points."""

    def __init__(self, count: int, build: Callable[[int], str]) -> None:
        self._count, self._build = count, build

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, row: Any) -> Any:
        return self._build(row)


def texts(values: Iterable[object]) -> Texts:
    column = np.array([str(value) for value in values], dtype=object)
    return constant_column(column, len(column)) if len(column) > 1 and (column == column[:1]).all() else column


def repeated(text: str, count: int) -> Texts:
    return constant_column(np.array([text], dtype=object), count)


def rows_by_text(column: Texts) -> dict[str, Rows]:
    """The rows of each value, in the order in which the values first occur."""
    members = [np.arange(len(column))] if is_constant(column) else rows_by_group(numbered(column))
    return {column[rows[0]]: rows for rows in members if len(rows)}


def spread_texts(rows_of: Mapping[str, Rows], count: int) -> Texts:
    """The inverse of `rows_by_text`. Other rows are empty."""
    column = np.full(count, "", object)
    for text, rows in rows_of.items():
        if len(rows) == count:
            return repeated(text, count)
        column[rows] = text
    return column


def constant_column(column: NDArray[Any], count: int) -> NDArray[Any]:
    """A read-only view that repeats the first row `count` times."""
    return np.broadcast_to(column[:1].copy(), (count, *column.shape[1:]))


def is_constant(column: NDArray[Any]) -> bool:
    return len(column) > 0 and column.strides[0] == 0


def concatenate_columns(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    first = columns[0][:1]
    if all(is_constant(one) and np.array_equal(one[:1], first, equal_nan=first.dtype.kind == "f") for one in columns):
        return constant_column(first, sum(map(len, columns)))
    return np.concatenate(columns)
