"""CSV files of coordinates, as tools write them and as spreadsheets save them again."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from accelvision_common.errors import UserError
from accelvision_common.io import read_lines
from c3dpo.data.formats.tables.columns import BLOCK_VALUES, Block, Layout, RowIds, to_samples
from c3dpo.keypoints.reading import Reading
from c3dpo.keypoints.records import Keypoints

Row = tuple[int, list[str]]
"""A line number and its cells."""

HEAD_LINES = 1000
"""The header must be within this many lines."""

_MISSING = frozenset({"", "nan", "na", "n/a", "#n/a", "null", "none"})
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|std):?", re.IGNORECASE)
_MAX_FOOTERS = 3  # rows


def read_rows(path: Path, delimiter: str) -> Iterator[Row]:
    """Yields all rows except blank ones and comments."""
    reader = csv.reader(read_lines(path), delimiter=delimiter, skipinitialspace=True)
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if any(cells) and not cells[0].startswith("#"):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}, is not valid CSV: {error}.") from None


def cell_at(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


@dataclass(frozen=True)
class Sheet:
    """A CSV file whose header has been parsed."""

    path: Path
    layout: Layout
    width: int
    """The number of columns in the header."""
    rows: Callable[[], Iterator[Row]]
    """Returns a new iterator over the rows below the header."""
    identify: Callable[[list[str]], RowIds]

    def read(self, reading: Reading) -> Keypoints:
        rows = self._without_summaries(reading)
        size = max(BLOCK_VALUES // self.width, 1)
        blocks = map(self._block, iter(lambda: list(islice(rows, size)), []))
        keypoints = to_samples(blocks, self.layout, f"{self.path}, line", reading)
        if keypoints is None:
            raise UserError(f"{self.path} has a header, but no frames.")
        last = len(keypoints) - len(self.layout.individuals)
        if self._ends_in_sums(keypoints):
            self._note_summaries([int(keypoints.positions[last])], reading)
            return keypoints.select(np.arange(last))
        return keypoints

    def _without_summaries(self, reading: Reading) -> Iterator[Row]:
        """Skips rows with a label such as `Total`, and the last few rows if only they name no frame or image."""
        skipped, unnamed, is_named = list[int](), list[Row](), None
        labels = [column for column in range(self.width) if column == 0 or column not in self.layout.columns]
        for line, cells in self.rows():
            if any(_SUMMARY.fullmatch(cell_at(cells, column)) for column in labels):
                skipped.append(line)
                continue
            ids = self.identify(cells)
            named = ids.name[:1].isdigit() or bool(ids.image) or math.isfinite(ids.time)
            is_named = named if is_named is None else is_named
            unnamed.append((line, cells))
            if len(unnamed) > _MAX_FOOTERS:
                is_named = False
            if named or not is_named:
                yield from unnamed
                unnamed.clear()
        self._note_summaries(sorted([*skipped, *(line for line, _ in unnamed)]), reading)

    def _ends_in_sums(self, keypoints: Keypoints) -> bool:
        """Whether the last row holds the sums of the others, without any label."""
        rows = keypoints.points.reshape(-1, len(self.layout.individuals) * keypoints.point_count * 2)
        sums = rows[:-1].sum(0, np.float64, where=np.isfinite(rows[:-1]))
        return len(rows) > 3 and bool(sums.any()) and np.allclose(np.nan_to_num(rows[-1]), sums, rtol=1e-3, atol=0)

    def _note_summaries(self, lines: list[int], reading: Reading) -> None:
        if lines:
            reading.findings.warnings.append(
                f"{self.path}: {len(lines)} rows hold totals or notes, and are skipped; the first is line {lines[0]}"
            )

    def _block(self, rows: list[Row]) -> Block:
        layout, faults = self.layout, dict[int, str]()
        count = len(layout.individuals)
        values = np.empty((len(rows), len(layout.columns)))
        for index, (_, cells) in enumerate(rows):
            try:
                values[index] = [float(cells[column] or "nan") for column in layout.columns]
            except (ValueError, IndexError):
                values[index], reasons = self._numbers(cells)
                for individual, slots in enumerate(layout.slots if reasons else ()):
                    if own := [reasons[slot] for slot in slots.ravel().tolist() if slot in reasons]:
                        faults[index * count + individual] = own[0]
            if any(cells[self.width :]):
                reason = f"has {len(cells)} cells, and the header has {self.width}"
                faults |= dict.fromkeys(range(index * count, (index + 1) * count), reason)
        return Block(values, [self.identify(cells) for _, cells in rows], [line for line, _ in rows], faults)

    def _numbers(self, cells: list[str]) -> tuple[list[float], dict[int, str]]:
        """Parses a row that is not plain numbers. Returns its values, and the fault of each invalid cell."""
        values, reasons = [math.nan] * len(self.layout.columns), {}
        for slot, column in enumerate(self.layout.columns):
            if (cell := cell_at(cells, column)).lower() in _MISSING:
                continue
            text = cell.replace(",", ".") if "," in cell and self._has_decimal_commas else cell
            try:
                values[slot] = float(text.replace("\N{MINUS SIGN}", "-"))
            except ValueError:
                hint = ". The file has decimal points, so its numbers can have no commas" if "," in cell else ""
                reasons[slot] = f"column {column + 1} holds {cell!r}, which is not a number{hint}"
        return values, reasons

    @cached_property
    def _has_decimal_commas(self) -> bool:
        return not any("." in cell_at(cells, column) for _, cells in self.rows() for column in self.layout.columns)


def head(path: Path) -> Iterable[str]:
    return islice(read_lines(path), HEAD_LINES)
