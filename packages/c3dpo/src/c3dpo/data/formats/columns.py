"""Tables with a column for each coordinate, as DeepLabCut and SLEAP write them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from accelvision_common.errors import require
from c3dpo.data.keypoints import UNKNOWN

_NO_COORDINATE, _NO_SCORE = -2, -1  # the columns that `Layout.triples` appends


class Column(NamedTuple):
    number: int
    """From 0."""
    individual: str
    part: str
    axis: str
    """x, y, or the format's word for a confidence."""


class RowIds(NamedTuple):
    """What a row says of itself. Its individuals share it."""

    name: str
    frame: int = UNKNOWN
    tracks: tuple[str, ...] = ()
    """One for each individual. Default: their names."""
    image: str = ""
    clip: str = ""
    time: float = math.nan
    """In the file's unit."""


@dataclass(frozen=True)
class Layout:
    individuals: tuple[str, ...]
    parts: tuple[str, ...]
    columns: tuple[int, ...]
    """Those that are read."""
    slots: NDArray[np.intp]
    """(I, N, 3): where among `columns` each x, y and confidence is."""

    @classmethod
    def of(cls, columns: Iterable[Column], source: object) -> Self:
        found: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        numbers: list[int] = []
        for number, individual, part, axis in columns:
            axes, role = found[individual][part], axis if axis in ("x", "y") else "score"
            require(role not in axes, f"{source}: {part} has two columns of {axis}.")
            axes[role] = len(numbers)
            numbers.append(number)
        parts = {part: slot for slot, part in enumerate(dict.fromkeys(part for own in found.values() for part in own))}
        # Each individual gets every part, so unrelated ones would multiply.
        require(len(found) * len(parts) <= 100 * len(numbers), f"{source}: its individuals share too few body parts.")
        slots = np.tile([_NO_COORDINATE, _NO_COORDINATE, _NO_SCORE], (len(found), len(parts), 1))
        for index, own in enumerate(found.values()):
            for part, axes in own.items():
                require({"x", "y"} <= axes.keys(), f"{source}: {part} needs a column of x and one of y.")
                slots[index, parts[part]] = axes["x"], axes["y"], axes.get("score", _NO_SCORE)
        return cls(tuple(found), tuple(parts), tuple(numbers), slots)

    @property
    def has_scores(self) -> bool:
        return bool((self.slots[..., 2] != _NO_SCORE).any())

    def triples(self, values: NDArray[Any]) -> NDArray[np.float64]:
        """Rows of `columns` (R, C) as x, y and confidence (R * I, N, 3), by row and then by individual."""
        padded = np.column_stack([values, np.full(len(values), np.nan), np.ones(len(values))])
        return padded[:, self.slots].reshape(-1, len(self.parts), 3)
