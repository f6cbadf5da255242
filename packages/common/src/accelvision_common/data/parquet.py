"""Writes a data set as one parquet file, which `tables` reads back."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from accelvision_common.errors import require
from accelvision_common.io.atomic import replacing
from accelvision_common.media.images import ImageFile

Row = Mapping[str, Any]
"""One sample by column: an `ImageFile`, an array, or JSON types. A column that it lacks is null."""

_GROUP_BYTES = 64 * 2**20  # of images in one row group, which is held in memory


def write_parquet(path: Path, rows: Iterable[Row]) -> int:
    """Write the rows, and return their number. Images are stored as they are encoded, so nothing is lost."""
    import datasets  # slow to import, and folders do not need it
    import pyarrow as pa
    import pyarrow.parquet as pq

    require(not path.exists(), f"{path} exists, and is not overwritten. Choose another --output.")
    rows = list(rows)
    require(rows, "There are no samples to write.")
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(chain(*rows))}
    images = [name for name, cells in columns.items() if any(isinstance(cell, ImageFile) for cell in cells)]
    plain = pa.table({name: list(map(_plain, cells)) for name, cells in columns.items() if name not in images})
    features = datasets.Features.from_arrow_schema(plain.schema) | dict.fromkeys(images, datasets.Image())
    schema = datasets.Features(features).arrow_schema

    with replacing(path) as scratch, pq.ParquetWriter(scratch, schema) as writer:
        held: list[dict[str, Any]] = []
        size = 0
        for end, row in enumerate(rows, start=1):
            held.append({name: row.get(name) and {"bytes": row[name].read(), "path": None} for name in images})
            size += sum(len(cell["bytes"]) for cell in held[-1].values() if cell)
            if size >= _GROUP_BYTES or end == len(rows):
                encoded = [pa.array([cells[name] for cells in held], schema.field(name).type) for name in images]
                group = plain.slice(end - len(held), len(held)).columns + encoded
                writer.write_table(pa.Table.from_arrays(group, schema=schema))
                held, size = [], 0
    return len(rows)


def _plain(cell: Any) -> Any:
    if isinstance(cell, str):  # Parquet holds only UTF-8, so other bytes in a file's name are written as \xNN
        return cell.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return cell.tolist() if isinstance(cell, np.ndarray | np.generic) else cell
