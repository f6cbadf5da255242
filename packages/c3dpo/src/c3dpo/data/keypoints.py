"""The one form that every reader gives: S samples of N points, in arrays."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar
from urllib.parse import parse_qs, unquote

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.findings import Findings
from accelvision_common.data.splits.index import Rows, numbered, rows_by_group, scrambled
from accelvision_common.errors import UserError, require
from accelvision_common.media.images import BadSample
from accelvision_common.storage.provenance import Digests
from c3dpo.config import Bones, Protocol, Zeros

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Texts = NDArray[np.object_]
Integers = NDArray[np.int64]
Item = TypeVar("Item")

UNKNOWN = -1
"""In place of a frame number."""

_BLOCK_ROWS = 1024  # so that temporary arrays stay small beside a long video


class NotKeypoints(UserError):
    """A file of some other kind, as opposed to a keypoint file with a fault. In a folder it is skipped and counted."""


@dataclass(frozen=True)
class Reading:
    """How files are to be read, and where their problems are noted."""

    min_confidence: float
    labels: bool = False
    """Whether to look at 3D labels at all."""
    findings: Findings = field(default_factory=Findings)
    zeros: Zeros = "auto"
    image_size: tuple[int, int] | None = None
    """Width and height, for coordinates that are normalised by them."""
    shared_points: bool = False
    """Whether YOLO's classes have the same points, whatever data.yaml calls them."""

    def __post_init__(self) -> None:
        require(min(self.image_size or [1]) > 0, "--image-size is a width and a height in pixels, both above 0.")

    def confident(self, scores: NDArray[Any]) -> Mask:
        """Which points count as visible. Flags of 0, 1 and 2 pass as scores do, and NaN does not."""
        passed: Mask = (scores > 0) & (scores >= self.min_confidence)
        return passed


@dataclass(frozen=True, kw_only=True)
class Keypoints:
    points: Floats
    """(S, N, 2), and 0 where not visible."""
    visible: Mask
    """(S, N)"""
    class_mask: Mask
    """(S, N): the points that the sample's class has."""
    intrinsics: Floats
    """(S, 4): fx, fy, cx and cy, or NaN."""
    ids: Texts
    """(S,): what the file calls the sample."""
    frames: Integers
    """(S,): its frame in its clip, or `UNKNOWN`."""
    times: NDArray[np.float64]
    """(S,): the file's own timestamp in seconds, or NaN."""
    tracks: Texts
    """(S,): the individual that it shows. Empty where unknown."""
    images: Texts
    """(S,): the id or name of its image. Empty where unknown."""
    origins: Texts
    """(S,): its place, for messages. The rows of a large file share one, such as `mice.csv, line`."""
    positions: Integers
    """(S,): the number that completes such an origin, or `UNKNOWN`."""
    clips: Texts
    """(S,): samples of one clip are alike, and are held out together. Empty where unknown."""
    paths: Texts
    """(S,): the path of its image, or else of its file and clip. --group-by reads it."""
    takes: Texts
    """(S,): its recording, which simultaneous cameras share. Empty for a still image."""
    moments: Integers
    """(S,): its place in the order of its take."""
    digests: Digests
    """(S,): a hash of its pose, by which a model recognises its training data."""
    broken: Mask
    """(S,): samples that could not be read. They have no points, and only keep the others in their places."""
    truth: Floats | None
    """(S, N, 3): 3D labels, with NaN for points that have none."""
    unit: Floats
    """(S,): the factor on errors, such as millimetres to a unit."""
    groups: Texts
    """(S,): errors are averaged within a group first."""

    names: tuple[str, ...] = ()
    bones: Bones = ()
    protocol: Protocol = "up3d"
    """How the 3D labels are meant to be scored."""
    prescaled: bool = False
    """Whether this is the original's format, whose samples come in the size that the network is to see."""
    first_frame: int = 0
    """The number of the frame at time 0."""

    @classmethod
    def of(cls, points: NDArray[Any], visible: Mask, origins: Texts, **given: Any) -> Self:
        """With defaults for all that is not given."""
        count = len(points)
        defaults: dict[str, Any] = {
            "class_mask": np.ones_like(visible),
            "intrinsics": _constant(np.full((1, 4), np.nan, np.float32), count),
            "frames": np.full(count, UNKNOWN),
            "times": _constant(np.full(1, np.nan), count),
            "paths": repeated("", count),
            "takes": repeated("", count),
            "moments": _constant(np.full(1, UNKNOWN), count),
            "digests": _constant(np.zeros(1, np.uint64), count),
            "tracks": repeated("", count),
            "images": repeated("", count),
            "positions": np.full(count, UNKNOWN),
            "clips": repeated("", count),
            "broken": np.zeros(count, bool),
            "truth": None,
            "unit": _constant(np.ones(1, np.float32), count),
            "groups": repeated("", count),
        }
        if "ids" not in given:
            defaults["ids"] = texts(range(count))
        return cls(points=points, visible=visible, origins=origins, **defaults | given)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def point_count(self) -> int:
        return int(self.points.shape[1])

    @property
    def source(self) -> str:
        """The file of the first sample."""
        return str(self.origins[0]).rpartition(", ")[0]

    @property
    def places(self) -> "Places":
        return Places(self)

    def identifiers(self) -> dict[str, NDArray[Any]]:
        """What ties each sample to its source, under the names that `predict` writes and `read_arrays` reads."""
        labels = {"ids": self.ids, "track_ids": self.tracks, "image_ids": self.images, "clips": self.clips}
        return {name: column.astype(str) for name, column in labels.items()} | {"frame_ids": self.frames}

    @property
    def radii(self) -> Floats:
        """(S,): the root mean square distance of the visible points from their centroid."""
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, max(len(self), 1), _BLOCK_ROWS))
        return np.concatenate([_radii(self.points[rows], self.visible[rows]) for rows in blocks])

    def hashed(self) -> Digests:
        """A hash of each sample's visible points that does not depend on their order."""
        digests = np.zeros(len(self), np.uint64)
        for rows in (slice(start, start + _BLOCK_ROWS) for start in range(0, len(self), _BLOCK_ROWS)):
            bits = np.ascontiguousarray(self.points[rows] + 0, "<f4").view("<u8")[..., 0]  # adding 0 turns -0 into 0
            digests[rows] = scrambled(bits, 1).sum(1, where=bits != 0)
        return scrambled(digests, 2)

    @property
    def classes(self) -> tuple[Mask, NDArray[np.intp]]:
        """The distinct class masks (C, N), and each sample's (S,)."""
        if self.class_mask.all():
            return self.class_mask[:1], np.zeros(len(self), np.intp)
        packed = np.ascontiguousarray(np.packbits(self.class_mask, axis=1))
        _, first, members = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        return self.class_mask[first], members

    def select(self, rows: NDArray[Any]) -> Self:
        count = len(self.broken[rows])
        chosen: dict[str, Any] = {
            name: _constant(array, count) if _is_constant(array) else array[rows]
            for name, array in self._arrays().items()
        }
        return replace(self, **chosen)

    def rearranged(self, names: Sequence[str], slots: Sequence[int]) -> Self:
        """Among the points `names`, where each of ours goes to its entry of `slots`. The others are hidden."""

        def moved(array: NDArray[Any], filler: object) -> NDArray[Any]:
            result = np.full((len(self), len(names), *array.shape[2:]), filler, array.dtype)
            result[:, slots] = array
            return result

        return replace(
            self,
            points=moved(self.points, 0),
            visible=moved(self.visible, False),
            class_mask=moved(self.class_mask, self.class_mask.all()),
            truth=None if self.truth is None else moved(self.truth, np.nan),
            names=tuple(names),
            bones=tuple((slots[a], slots[b]) for a, b in self.bones),
        )

    def followed_by(self, others: Sequence[Self]) -> Self:
        if not others:
            return self
        parts = [self, *others]
        if any(part.truth is not None for part in parts):
            parts = [replace(part, truth=part._truth_or_nan()) for part in parts]
        joined: dict[str, Any] = {name: _joined([getattr(part, name) for part in parts]) for name in parts[0]._arrays()}
        return replace(self, **joined)

    def _truth_or_nan(self) -> Floats:
        return np.full((*self.visible.shape, 3), np.nan, np.float32) if self.truth is None else self.truth

    def _arrays(self) -> dict[str, NDArray[Any]]:
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


Read = Callable[[Reading], Keypoints]


def _radii(points: Floats, visible: Mask) -> Floats:
    weights = (visible / visible.sum(1, keepdims=True).clip(min=1)).astype(np.float32)[..., None]
    # From a visible point first, so that points which coincide give exactly 0.
    offsets = points - points[np.arange(len(points)), visible.argmax(1), None]
    offsets -= (weights * offsets).sum(1, keepdims=True)
    radii: Floats = np.sqrt((weights * offsets**2).sum((1, 2)))
    return radii


class Places(Sequence[str]):
    """Where each sample is written, for messages. Spelt out on demand: a path for each would outweigh the points."""

    def __init__(self, keypoints: Keypoints) -> None:
        self._keypoints = keypoints

    def __len__(self) -> int:
        return len(self._keypoints)

    def __getitem__(self, row: Any) -> Any:
        keypoints = self._keypoints
        origin, position, track = keypoints.origins[row], keypoints.positions[row], keypoints.tracks[row]
        return origin if position == UNKNOWN else f"{origin} {position}" + (f", {track}" if track else "")


@dataclass(frozen=True, slots=True)
class Sample:
    """One row of `Keypoints`, for formats that are read a sample at a time."""

    points: NDArray[np.float64]
    visible: Mask
    class_mask: Mask | None = None
    intrinsics: NDArray[np.float64] | None = None
    truth: NDArray[np.float64] | None = None
    frame: int = UNKNOWN
    track: str = ""
    image: str = ""
    path: str = ""
    clip: str = ""
    unit: float = 1.0
    group: str = ""


def collect(
    items: Sequence[Item], places: Sequence[str], read: Callable[[Item], Sample], reading: Reading
) -> Keypoints:
    """Read every item. One for which `read` raises `BadSample` is reported with its place, and marked broken."""
    samples: dict[int, Sample] = {}
    for row, item in enumerate(items):
        try:
            samples[row] = read(item)
        except BadSample as error:
            reading.findings.errors.append(f"{places[row]}: {error}")
    if not samples:
        raise reading.findings.unusable("None of the samples can be read.")
    count = Counter(len(sample.points) for sample in samples.values()).most_common(1)[0][0]
    for row, sample in list(samples.items()):
        if len(sample.points) != count:
            reading.findings.errors.append(f"{places[row]}: has {len(sample.points)} points, where most have {count}")
            del samples[row]

    def column(name: str, shape: tuple[int, ...], filler: object, kind: type) -> NDArray[Any]:
        array: NDArray[Any] = np.full((len(items), *shape), filler, kind)
        with np.errstate(over="ignore"):  # what overflows is infinite, and is reported as such
            for row, sample in samples.items():
                if (value := getattr(sample, name)) is not None:
                    array[row] = value
        return array

    labelled = any(sample.truth is not None for sample in samples.values())
    return Keypoints.of(
        column("points", (count, 2), 0, np.float32),
        column("visible", (count,), False, bool),
        texts(places),
        frames=column("frame", (), UNKNOWN, np.int64),
        tracks=column("track", (), "", object),
        images=column("image", (), "", object),
        paths=column("path", (), "", object),
        class_mask=column("class_mask", (count,), True, bool),
        intrinsics=column("intrinsics", (4,), np.nan, np.float32),
        truth=column("truth", (count, 3), np.nan, np.float32) if labelled else None,
        clips=column("clip", (), "", object),
        unit=column("unit", (), 1, np.float32),
        groups=column("group", (), "", object),
        broken=np.array([row not in samples for row in range(len(items))]),
    )


def texts(values: Iterable[object]) -> Texts:
    column = np.array([str(value) for value in values], dtype=object)
    return _constant(column, len(column)) if len(column) > 1 and (column == column[:1]).all() else column


def repeated(text: str, count: int) -> Texts:
    return _constant(np.array([text], dtype=object), count)


def rows_by_text(column: Texts) -> dict[str, Rows]:
    """The rows of each value, in the order in which the values first occur."""
    members = [np.arange(len(column))] if _is_constant(column) else rows_by_group(numbered(column))
    return {column[rows[0]]: rows for rows in members if len(rows)}


def spread_texts(rows_of: Mapping[str, Rows], count: int) -> Texts:
    """The inverse of `rows_by_text`. Other rows are empty."""
    column = np.full(count, "", object)
    for text, rows in rows_of.items():
        if len(rows) == count:
            return repeated(text, count)
        column[rows] = text
    return column


def image_path(name: str) -> str:
    """An image's name with forward slashes and, for a URL, without its host, query and escapes."""
    if url := re.match(r"(?:\w{2,}://[^/]*|(?=/data/local-files/))([^?#]*)\??([^#]*)", name):
        return parse_qs(url[2]).get("d", [unquote(url[1])])[0].lstrip("/")  # Label Studio puts the path in `d`
    return name.replace("\\", "/")


def _constant(column: NDArray[Any], count: int) -> NDArray[Any]:
    """Its first row `count` times, read-only and stored once. A long video has one clip, origin and camera."""
    return np.broadcast_to(column[:1].copy(), (count, *column.shape[1:]))


def _is_constant(column: NDArray[Any]) -> bool:
    return len(column) > 0 and column.strides[0] == 0


def _joined(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    first = columns[0][:1]
    if all(_is_constant(one) and np.array_equal(one[:1], first, equal_nan=first.dtype.kind == "f") for one in columns):
        return _constant(first, sum(map(len, columns)))
    return np.concatenate(columns)


def track_name(value: object) -> str:
    """Trackers write -1 for what they do not follow. OpenPose and AlphaPose put the id in a list."""
    while isinstance(value, list):
        value = next(iter(value), None)
    name = str(value).removesuffix(".0")
    return "" if name.lower() in ("-1", "nan", "none") else name


def frame_number(value: object) -> int:
    digits = str(value).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 19 else UNKNOWN


def numbers(value: object, name: str, *shape: int) -> NDArray[np.float64]:
    """A field of a sample as an array of this shape, where -1 is any length. null becomes NaN."""
    if value is None:
        raise BadSample(f"has no {name}")
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise BadSample(f"{name} is not an array of numbers") from None
    if len(shape) == 1 and array.ndim == 2 and 1 in array.shape:  # a list that is written as one row or column
        array = array.ravel()
    if array.ndim != len(shape) or any(size not in (-1, found) for size, found in zip(shape, array.shape, strict=True)):
        wanted = " x ".join("N" if size < 0 else str(size) for size in shape) or "one number"
        raise BadSample(f"{name} must be {wanted}, and is {' x '.join(map(str, array.shape)) or 'one number'}")
    return array


def focal_and_center(matrices: NDArray[Any]) -> NDArray[Any]:
    """Camera matrices (..., 3, 3) as fx, fy, cx and cy (..., 4)."""
    return matrices[..., [0, 1, 0, 1], [0, 1, 2, 2]]
