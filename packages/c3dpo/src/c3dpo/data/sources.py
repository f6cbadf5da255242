"""Finding keypoint files and tables, and telling their formats apart."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from accelvision_common.data.files import find_files
from accelvision_common.data.splits import split_named_in
from accelvision_common.data.tables import Table, is_table, local_path, read_tables
from accelvision_common.data.text import read_text
from accelvision_common.errors import UserError, require
from c3dpo.data.arrays import Arrays, read_arrays, read_npz_keypoints
from c3dpo.data.coco import read_coco
from c3dpo.data.deeplabcut import read_deeplabcut
from c3dpo.data.entries import read_entries
from c3dpo.data.keypoints import Keypoints, Reading, screened, texts

SUFFIXES = frozenset({".csv", ".gz", ".json", ".npz", ".tsv"})

Split = Callable[[Reading], Keypoints]
"""Samples that have been found, and are read by calling this."""


_ENTRY_FIELDS = ("kp_loc", "kp_vis", "class_mask", "K", "clip", "h36m_info", "p3d_info")
_LABEL_FIELDS = ("kp_loc_3d", "kp_defined")


def find_splits(source: str, columns: Sequence[str] = ()) -> dict[str, Split]:
    """`train`, `val` and `test`, as far as a source has them. A single file is `train`, whatever its name."""
    if is_table(source):
        return {name: partial(read_table, table) for name, table in read_tables(source, columns).items()}
    return find_files_by_split(local_path(source))


def find_files_by_split(root: Path) -> dict[str, Split]:
    if root.is_file():
        return {"train": partial(read_file, root)}
    files = defaultdict(list)
    for path in find_files(root, SUFFIXES):
        files[split_named_in(path.relative_to(root).parts)].append(path)
    require(files, f"There are no keypoint files (.json, .csv, .npz or .parquet) in {root}.")
    return {name: partial(_read_files, paths, root) for name, paths in files.items()}


def read_file(path: Path, reading: Reading) -> Keypoints:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    readers = {".json": _read_json, ".csv": read_deeplabcut, ".tsv": read_deeplabcut, ".npz": read_npz_keypoints}
    remedies = {
        ".h5": "DeepLabCut writes the same as CSV: see its save_as_csv.",
        ".npy": "Save the array with numpy.savez(FILE, points=array).",
        ".pkl": "Loading a pickle could run code: save its contents as JSON.",
    }
    require(
        suffix in readers,
        f"{path} is not a keypoint file. " + remedies.get(suffix, "Those end in .json, .csv, .npz or .parquet."),
    )
    return _checked(readers[suffix](path, reading), path, reading)


def matched(keypoints: Keypoints, names: Sequence[str], count: int, owner: object) -> tuple[Keypoints, list[int]]:
    """The samples with their points in the order of `owner`'s, and the slot that each point went to.

    Points are matched by name where both sides have names, and else by position.
    """
    source = keypoints.places[0].rpartition(", ")[0]
    if not (names and keypoints.names):
        require(
            keypoints.point_count == count, f"{source} has {keypoints.point_count} points, and {owner} has {count}."
        )
        return keypoints, list(range(count))
    known = {name.lower(): slot for slot, name in enumerate(names)} | {name: slot for slot, name in enumerate(names)}
    unknown = [name for name in keypoints.names if name not in known and name.lower() not in known]
    require(not unknown, f"{source} has points that {owner} lacks: {', '.join(unknown)}. It has {', '.join(names)}.")
    slots = [known[name if name in known else name.lower()] for name in keypoints.names]
    return keypoints.rearranged(names, slots), slots


def _read_files(paths: Sequence[Path], root: Path, reading: Reading) -> Keypoints:
    parts = {}
    for path in paths:
        part, name = read_file(path, reading), path.relative_to(root).as_posix()
        # A file is a clip of its own, unless it names several.
        parts[path] = replace(part, clips=texts(f"{name}:{clip}" for clip in part.clips))
    fullest = max(parts, key=lambda path: parts[path].point_count)
    names, count = parts[fullest].names, parts[fullest].point_count
    first, *others = (matched(part, names, count, fullest)[0] for part in parts.values())
    return replace(first.followed_by(others), names=names, bones=parts[fullest].bones)


def _read_json(path: Path, reading: Reading) -> Keypoints:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}, column {error.colno}, is not valid JSON: {error.msg}.") from None
    except (RecursionError, ValueError):
        raise UserError(f"{path} is nested too deeply, or has a number too long, to be keypoints.") from None
    if isinstance(document, Mapping) and "annotations" in document:
        return read_coco(document, path, reading)
    entries: Any = document.get("data") if isinstance(document, Mapping) else document
    fields = (
        {key for entry in entries if isinstance(entry, Mapping) for key in entry} if isinstance(entries, list) else ()
    )
    if "kp_loc" in fields:
        return read_entries(entries, path, reading)
    require(
        "keypoints" in fields,
        f"{path} holds no keypoints. It needs COCO's annotations, or a list of entries with kp_loc and kp_vis.",
    )
    return read_coco({"annotations": entries}, path, reading)


def read_table(table: Table, reading: Reading) -> Keypoints:
    require(len(table), f"{table.location} has no rows.")
    if "kp_loc" in table.columns:
        wanted = (*_ENTRY_FIELDS, *(_LABEL_FIELDS if reading.labels else ()))
        columns = {name: table.values(name) for name in wanted if name in table.columns}
        entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        keypoints = read_entries(entries, table.location, reading)
    else:
        keypoints = read_arrays(Arrays(table.columns, table.values, table.location), reading)
    return _checked(keypoints, table.location, reading)


def _checked(keypoints: Keypoints, source: object, reading: Reading) -> Keypoints:
    require(keypoints.point_count >= 3, f"{source} has {keypoints.point_count} points a sample, and a shape needs 3.")
    repeated = [name for name, times in Counter(keypoints.names).items() if times > 1]
    require(not repeated, f"{source} gives several points the same name: {', '.join(repeated)}.")
    return screened(keypoints, reading.findings)
