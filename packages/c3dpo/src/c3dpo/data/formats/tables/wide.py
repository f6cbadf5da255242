"""A CSV file with one header row, and columns such as `nose.x`, `nose_y` or `x3`. SLEAP's exports are of this kind."""

import csv
import math
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from accelvision_common.data import IMAGE_SUFFIXES
from accelvision_common.errors import require
from c3dpo.data.formats.tables.columns import Column, Layout, RowIds
from c3dpo.data.formats.tables.delimited import Row, Sheet, cell_at, head, read_rows
from c3dpo.data.formats.timestamps import in_seconds, is_time, time_value, with_fractions_as_times
from c3dpo.keypoints.columns import texts
from c3dpo.keypoints.reading import Reading, frame_number, image_path, track_name
from c3dpo.keypoints.records import Keypoints
from c3dpo.keypoints.screening import in_pixels

_SCORES = "score|likelihood|confidence|conf|visibility|visible|vis|probability|prob|v|c|p|s"
_GAP = r"[\s._:/-]"
_SPELLINGS = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<part>.+?){_GAP}+(?P<axis>(?i:[xyz]|{_SCORES}))",  # nose.x
        rf"(?P<axis>(?i:[xyz]|{_SCORES}))(?:{_GAP}+|(?=\d))(?P<part>.+)",  # x_nose, x3
        r"(?P<part>.*[a-z\d])(?P<axis>[XYZ]|Score|Confidence|Visibility)",  # noseX
        r"(?P<part>.*\d)(?P<axis>[xyzcv])",  # kp3x
    )
]
_LONGEST_TITLE = 200
_UNIT = re.compile(r" ?[(\[](px|pixels?)[)\]]$")
_BOX = re.compile(rf"b?box(\d|{_GAP}.*)?|min|max", re.IGNORECASE)
_NUMBERED = re.compile(rf"(?:(?:kpt?|keypoint|landmark|lm|joint|point)s?{_GAP}?)?(\d{{1,9}})", re.IGNORECASE)
_INSTANCE = re.compile(r"(inst\d+)\.(.+)")  # in SLEAP's export with a row for each frame
_IDS = {
    "frame": "frameidx frame frameid frameindex framenumber framenum frameno",
    "track": "track trackid individual personid person animalid animal identity",
    "image": "image imageid imagename imagepath imageurl url filename file img",
    "clip": "video videopath videoid videoname clip sequence",
    "name": "id",
}


def read_wide_csv(path: Path, reading: Reading) -> Keypoints | None:
    """Returns None if no row names three points."""
    found = find_header(path)
    if found is None:
        return None
    delimiter, start, header = found
    columns = _columns(header)
    if any(column.axis == "z" for column in columns):
        reading.findings.warnings.append(f"{path}: the z columns are not read, and x and y are taken as a view")
    layout = Layout.of(_in_order([column for column in columns if column.axis != "z"]), path)
    titles = [re.sub(_GAP, "", title.lower()) for title in header]
    roles = {role: next((titles.index(t) for t in known.split() if t in titles), None) for role, known in _IDS.items()}
    roles["time"] = next((n for n, title in enumerate(header) if is_time(title) and n not in layout.columns), None)
    track_columns = [
        (header.index(f"{name}.track") if f"{name}.track" in header else None) if name else roles["track"]
        for name in layout.individuals
    ]

    def rows() -> Iterator[Row]:
        for line, cells in read_rows(path, delimiter):
            if line > start and cells != header:  # files that were joined repeat it
                require(
                    not _names_points(cells, layout),
                    f"{path}, line {line}, starts another table with other columns. Give each its own file.",
                )
                yield line, cells

    def identify(cells: list[str]) -> RowIds:
        given = {role: cell_at(cells, column) for role, column in roles.items() if column is not None}
        frame, track, image = given.get("frame", ""), track_name(given.get("track")), given.get("image", "")
        if Path(image_path(frame)).suffix.lower() in IMAGE_SUFFIXES:
            image = image or frame
        name = ":".join(filter(None, (frame or image, track))) if frame or image else given.get("name", "")
        tracks = tuple("" if own is None else sys.intern(track_name(cell_at(cells, own))) for own in track_columns)
        time = time_value(given.get("time", frame)) if frame or "time" in given else math.nan
        return RowIds(name, frame_number(frame), tracks, image, sys.intern(given.get("clip", "")), time)

    keypoints = Sheet(path, layout, len(header), rows, identify).read(reading)
    if (time_column := roles["time"]) is None:
        keypoints = with_fractions_as_times(keypoints, reading)
    else:
        keypoints = in_seconds(keypoints, header[time_column], reading)
    if not any(keypoints.ids):
        keypoints = replace(keypoints, ids=texts(range(len(keypoints))))
    if all(map(_NUMBERED.fullmatch, keypoints.names)):  # numbered points are matched by position
        keypoints = replace(keypoints, names=())
    return in_pixels(keypoints, path, reading)


def find_header(path: Path) -> tuple[str, int, list[str]] | None:
    """The delimiter, line number and cells of the first row that names three points."""
    for number, line in enumerate(head(path), start=1):
        if line.startswith("#") or "x" not in line.lower():
            continue
        for delimiter in ",;\t|":
            try:
                cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
            except csv.Error:  # a cell of over 128 KiB, which is what a wrong delimiter may give
                continue
            if sum(column.axis == "x" for column in _columns(cells)) >= 3:
                return delimiter, number, cells
    return None


def _columns(header: Sequence[str]) -> list[Column]:
    """The columns of points, by whichever spelling finds the most."""
    return max((_parse_header(header, spelling) for spelling in _SPELLINGS), key=len)


def _parse_header(header: Sequence[str], spelling: re.Pattern[str]) -> list[Column]:
    columns, axes = [], defaultdict(set)
    for number, title in enumerate(header):
        found = len(title) <= _LONGEST_TITLE and spelling.fullmatch(_UNIT.sub("", title))
        if found and not _BOX.fullmatch(found["part"]):
            instance = _INSTANCE.fullmatch(found["part"])
            individual, part = instance.groups() if instance else ("", found["part"])
            columns.append(Column(number, individual, part, found["axis"].lower()))
            axes[part].add(columns[-1].axis)
    points = {part for part, own in axes.items() if own & {"x", "y"}}  # not `instance.score`
    if {part for part in points if part.isdecimal()} == {"1", "2"}:  # a box's corners, beside points with names
        points -= {"1", "2"}
    if {"width", "height"} <= {title.lower() for title in header}:
        points -= {"center", "centre"}
    return [column for column in columns if column.part in points]


def _in_order(columns: list[Column]) -> list[Column]:
    """Sorts numbered points by number, since a table with sorted columns puts x10 before x2."""
    numbers = {column.part: _NUMBERED.fullmatch(column.part) for column in columns}
    order = {part: int(found[1]) for part, found in numbers.items() if found}
    return sorted(columns, key=lambda column: order[column.part]) if len(order) == len(numbers) else columns


def _names_points(cells: list[str], layout: Layout) -> bool:
    probed = "".join(cell_at(cells, column) for column in layout.columns[:4]).lower()
    return "x" in probed and sum(column.axis == "x" for column in _columns(cells)) >= 3
