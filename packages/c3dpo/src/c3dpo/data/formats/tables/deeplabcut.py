"""DeepLabCut's CSV and HDF5 files: labels or predictions, of one animal or several."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import dropwhile
from pathlib import Path
from typing import Any

from accelvision_common.data import IMAGE_SUFFIXES
from accelvision_common.errors import UserError, require
from c3dpo.data.formats.tables.columns import BLOCK_VALUES, Block, Column, Layout, RowIds, to_samples
from c3dpo.data.formats.tables.delimited import Row, Sheet, cell_at, head, read_rows
from c3dpo.data.formats.tables.pandas_hdf import read_frame
from c3dpo.data.formats.timestamps import in_seconds, is_time, time_value, with_fractions_as_times
from c3dpo.keypoints.reading import NotKeypoints, Reading, frame_number, image_path
from c3dpo.keypoints.records import Keypoints

_COORDS_ROW = re.compile(r"""[ \t"]*coords[ "]*([,;\t|])""", re.IGNORECASE)
_EXTRACTED_FRAME = re.compile(r"img(\d+)\.\w+")  # as DeepLabCut names the frames that it takes from a video
_HEADER = ("scorer", "individuals", "bodyparts", "coords")
_AXES = ("x", "y", "likelihood")
_SHARED = "single"  # the individual that holds the landmarks of the scene


def read_deeplabcut_csv(path: Path, reading: Reading) -> Keypoints | None:
    """Returns None if the file has no row of coords."""
    delimiter = next((found[1] for line in head(path) if (found := _COORDS_ROW.match(line))), None)
    if delimiter is None:
        return None
    header: dict[str, list[str]] = {}
    next(_frames(path, delimiter, header), None)
    require({"bodyparts", "coords"} <= header.keys(), f"{path} needs a row of bodyparts above its row of coords.")
    columns, individual, part = [], "", ""
    for number, axis in enumerate(map(str.lower, header["coords"])):
        if axis in (*_AXES, "z"):  # a spreadsheet's merged cells leave all but the first empty
            individual = cell_at(header.get("individuals", []), number) or individual
            part = cell_at(header["bodyparts"], number) or part
            require(part, f"{path}: column {number + 1} has no body part.")
            columns.append(Column(number, individual, part, axis))
    layout, clip = _layout(columns, path, reading), path.stem
    points = {column.number for column in columns}
    titles = {n: title for row in header.values() for n, title in enumerate(row) if n not in points and is_time(title)}
    time = min(titles, default=None)

    def identify(cells: list[str]) -> RowIds:
        ids = _ids((cell for n, cell in enumerate(cells[: columns[0].number]) if n != time), clip)
        return ids if time is None else ids._replace(time=time_value(cell_at(cells, time)))

    rows = partial(_frames, path, delimiter, header)
    keypoints = Sheet(path, layout, len(header["coords"]), rows, identify).read(reading)
    return with_fractions_as_times(keypoints, reading) if time is None else in_seconds(keypoints, titles[time], reading)


def read_deeplabcut_hdf5(group: Any, path: Path, reading: Reading) -> Keypoints:
    """`group` holds a pandas frame whose columns are scorer, perhaps individual, body part and axis."""
    frame = read_frame(group, path)
    if not all(len(label) in (3, 4) for label in frame.columns):
        raise NotKeypoints(f"{path} holds a pandas table, but not DeepLabCut's, with columns by body part and coords.")
    columns = [
        Column(number, label[1] if len(label) == 4 else "", label[-2], label[-1].lower())
        for number, label in enumerate(frame.columns)
        if label[-1].lower() in (*_AXES, "z")
    ]
    layout, size = _layout(columns, path, reading), max(BLOCK_VALUES // len(frame.columns), 1)

    def block(start: int) -> Block:
        ids = [_ids(label, path.stem) for label in frame.index(start, start + size)]
        return Block(frame.values[start : start + size, layout.columns], ids, range(start + 1, start + len(ids) + 1))

    keypoints = to_samples(map(block, range(0, len(frame.values), size)), layout, f"{path}, row", reading)
    if keypoints is None:
        raise UserError(f"{path} has no frames.")
    return with_fractions_as_times(keypoints, reading)


def _frames(path: Path, delimiter: str, header: dict[str, list[str]]) -> Iterator[Row]:
    """Yields the rows below the header, and stores the header's rows in `header`. Rows above it are skipped."""
    started = False
    for line, cells in dropwhile(lambda row: row[1][0].lower() not in _HEADER, read_rows(path, delimiter)):
        if (name := cells[0].lower()) in _HEADER:
            require(
                header.setdefault(name, cells) == cells or name == "scorer",
                f"{path}, line {line}, starts another table with other columns. Give each its own file.",
            )
            started |= name == "coords"
        elif started:
            yield line, cells


def _layout(columns: Sequence[Column], path: Path, reading: Reading) -> Layout:
    if not any(column.axis in ("x", "y") for column in columns):
        raise NotKeypoints(f"{path}: its coords name no x and y.")
    require(all(column.axis != "z" for column in columns), f"{path} has z columns: its points are in 3D already.")
    own = [column for column in columns if column.individual != _SHARED] or columns
    if shared := dict.fromkeys(column.part for column in columns if column.individual == _SHARED and own != columns):
        reading.findings.warnings.append(f"{path}: {', '.join(shared)} belong to no animal, and are left out")
    return Layout.of(own, path)


def _ids(label: Iterable[str], clip: str) -> RowIds:
    """A row's label is a frame number, or an image's path, whole or in parts. An image's folder names its video."""
    name = "/".join(part for part in label if part).replace("\\", "/")
    *folders, file = [part for part in image_path(name).split("/") if part not in ("", ".")] or [""]
    extracted = _EXTRACTED_FRAME.fullmatch(file)
    image = name if "." + file.rpartition(".")[2].lower() in IMAGE_SUFFIXES else ""
    clip = sys.intern(folders[-1]) if folders else clip
    frame = frame_number(extracted[1] if extracted else name)
    return RowIds(name, frame, image=image, clip=clip, time=time_value(name))
