"""Writes CSV files whose text a spreadsheet does not misread."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# Text that a spreadsheet would run as a formula, or convert to a number or a date. Plain integers are safe.
_NOT_TEXT = re.compile(r"\s*[=+\-@].*|[\t\r].*|(?!(0|[1-9]\d{0,10})$)\s*\.?\d[\d\s.,:/%eE+\-]*", re.DOTALL)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file. A string that a spreadsheet would convert gets a leading apostrophe."""
    # Without a byte order mark, Excel assumes a legacy code page.
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.fullmatch(value) else value
