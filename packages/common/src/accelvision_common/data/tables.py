"""Tabular datasets, called tables here: Parquet, a saved `datasets` folder, or hf:OWNER/NAME."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accelvision_common.data.files import find_files
from accelvision_common.data.splits.names import UNSPLIT, assign_splits, name_splits, subset_splits
from accelvision_common.errors import UserError, require
from accelvision_common.io.archives import require_unpacks
from accelvision_common.io.hub import download, is_on_hub
from accelvision_common.io.zips import unpacked
from accelvision_common.media.images import BadSample, ImageFile

_SAVED = ("dataset_dict.json", "dataset_info.json")


@dataclass(frozen=True)
class Table:
    """One split of a table. Images stay encoded, and on disk, until they are read."""

    location: str
    rows: Any
    """A `datasets.Dataset`."""
    folder: Path = Path()
    """The folder that paths in its cells are relative to."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.rows.column_names)

    def require_columns(self, *names: str) -> None:
        require(
            set(names) <= set(self.columns),
            f"{self.location} needs the columns {', '.join(names)}, and has {', '.join(self.columns)}. "
            "--columns OURS=YOURS maps their names.",
        )

    def values(self, column: str) -> list[Any]:
        """A whole column as Python values, with class labels by name."""
        self.require_columns(column)
        values: list[Any] = self.rows.with_format("arrow")[:][column].to_pylist()
        labels = getattr(self.rows.features[column], "names", None)
        return [labels[value] if value in range(len(labels)) else None for value in values] if labels else values

    def images(self, column: str) -> list[ImageFile]:
        """The images of a column, named by the `name` column or else by row number."""
        self.require_columns(column)
        names = self.values("name") if "name" in self.columns else [f"{row:06d}" for row in range(len(self))]
        cells = self.rows.select_columns([column]).with_format("arrow")
        return [ImageFile(str(name), _Cell(self, cells, column, row)) for row, name in enumerate(names)]


@dataclass(frozen=True, eq=False)
class _Cell:
    table: Table
    rows: Any
    column: str
    row: int

    def __call__(self) -> bytes:
        value = self.rows[self.row][self.column][0].as_py()
        if isinstance(value, dict):  # the Image feature holds the bytes or a path
            value = value.get("bytes") or value.get("path")
        if isinstance(value, str):
            return ImageFile(value, self.table.folder / value.replace("\\", "/")).read()
        if not isinstance(value, bytes):
            raise BadSample(f"{self}: holds no image")
        return value

    def __str__(self) -> str:
        return f"{self.table.location}, row {self.row + 1}, column {self.column}"


def local_path(source: str) -> Path:
    """The file or folder that --data names. Only a value that starts with hf: is a Hub id."""
    path = download(source, "dataset") if is_on_hub(source) else Path(source).expanduser()
    require(os.path.exists(path), f"The data {path} does not exist. A data set on the Hub is given as hf:OWNER/NAME.")  # noqa: PTH110 - never raises
    return _unwrapped(unpacked(path)) if path.suffix.lower() == ".zip" and path.is_file() else path


def _unwrapped(folder: Path) -> Path:
    """Descend through folders that only wrap the data, but not into one that is its only split."""
    while len(entries := list(folder.iterdir())) == 1 and entries[0].is_dir():
        if name_splits([entries[0].name]) and not name_splits([inner.name for inner in entries[0].glob("*/")]):
            break
        folder = entries[0]
    return folder


def is_table(source: str) -> bool:
    path = local_path(source)
    if path.is_file():
        return path.suffix.lower() == ".parquet"
    patterns = [*_SAVED, "**/*.parquet"] if is_on_hub(source) else [*_SAVED, "[!.]*.parquet", "data/[!.]*.parquet"]
    return any(any(path.glob(pattern)) for pattern in patterns)


def read_tables(source: str, columns: Sequence[str] = ()) -> dict[str, Table]:
    """The splits `train`, `val` and `test` that a source has.

    Splits come from a `split` column, or else from the data set's own splits or each parquet file's path.
    `columns` are the values of --columns.
    """
    try:
        parts = _load(source)
    except UserError:
        raise
    except Exception as error:  # datasets and pyarrow share no exception type
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(f"Cannot read the table {source}: {cause}") from None

    import datasets

    parts = {name: _renamed(rows, columns, source) for name, rows in parts.items()}
    cells = {
        name: [str(cell).strip() for cell in Table(source, rows).values("split")]
        if "split" in rows.column_names
        else []
        for name, rows in parts.items()
    }
    named = subset_splits({label for name in parts for label in cells[name] or [name]}, source, {})
    require(
        len(named) == 1 or UNSPLIT not in named.values(),
        f"{source} has the splits {', '.join(map(repr, sorted(named)[:5]))}. Name them train, val and test.",
    )
    named = {label: "train" if split == UNSPLIT else split for label, split in named.items()}
    splits = defaultdict(list)
    for name, rows in parts.items():
        if not cells[name]:
            splits[named[name]].append(rows)
        labels = [named[label] for label in cells[name]]
        for split in dict.fromkeys(labels):
            chosen = [row for row, label in enumerate(labels) if label == split]
            splits[split].append(rows.select(chosen, keep_in_memory=True))
    folder = path if (path := local_path(source)).is_dir() else path.parent
    joined = {name: datasets.concatenate_datasets(rows) for name, rows in splits.items()}
    return {name: Table(f"{source} ({name})", rows, folder) for name, rows in joined.items()}


def _renamed(rows: Any, columns: Sequence[str], source: str) -> Any:
    names = {}
    for pair in columns:
        ours, equals, theirs = pair.partition("=")
        require(ours and equals, f"--columns takes pairs of our name and yours, such as image=photo, not {pair!r}.")
        require(theirs in rows.column_names, f"{source} has no column {theirs!r}, only {', '.join(rows.column_names)}.")
        names[theirs] = ours
    displaced = [name for name in names.values() if name in rows.column_names and name not in names]
    return rows.remove_columns(displaced).rename_columns(names) if names else rows


def _load(source: str) -> dict[str, Any]:
    import datasets  # slow to import, and folders do not need it
    import pyarrow.parquet as pq

    datasets.disable_progress_bars()
    path = local_path(source)
    if any((path / name).is_file() for name in _SAVED):
        saved = datasets.load_from_disk(str(path))
        return dict(saved) if isinstance(saved, datasets.DatasetDict) else {"train": saved}
    found = find_files(path, {".parquet"}) if path.is_dir() else [path]
    # The Hub's shards are named train-00000-of-00002-HASH.parquet, and its conversions may be in partial-train/.
    names = {file: re.sub(r"-\d{5}-of-\d{5}[-\w]*|\bpartial-", "", file.relative_to(path).as_posix()) for file in found}
    strict = not all("split" in pq.read_schema(file).names for file in found)
    splits = assign_splits([path / name for name in names.values()], path, strict=strict)
    files = defaultdict(list)
    for file, name in names.items():
        files["train" if splits[path / name] == UNSPLIT else splits[path / name]].append(str(file))
    # Not load_dataset("parquet"), which reports each local read to a download counter.
    return {split: datasets.Dataset.from_parquet(names, cache_dir=_cache_for(names)) for split, names in files.items()}


def _cache_for(files: Sequence[str]) -> str:
    """A cache folder named by the files' content. `datasets` itself would notice a change only by its date."""
    import datasets
    import pyarrow.parquet as pq

    digest = hashlib.sha256()
    for name in files:
        metadata = pq.read_metadata(name)
        sizes = (metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        require_unpacks(Path(name), max(sizes, default=0))  # one row group is read at a time
        with Path(name).open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return str(Path(datasets.config.HF_DATASETS_CACHE, "accelvision", digest.hexdigest()[:32]))
