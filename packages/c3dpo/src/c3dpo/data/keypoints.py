"""The one form that every reader gives: S samples of N points, in arrays."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from accelvision_common.data.check import Findings
from accelvision_common.data.images import BadSample
from c3dpo.config import Bones, Protocol

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Texts = NDArray[np.object_]
Item = TypeVar("Item")

_LARGEST = 1e9  # no coordinate is this large, and the squares of those below it fit float32


@dataclass(frozen=True)
class Reading:
    """How files are to be read, and where their problems are noted."""

    min_confidence: float
    labels: bool = False
    """Whether to look at 3D labels at all."""
    findings: Findings = field(default_factory=Findings)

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
    places: Texts
    """(S,): its file and line, for messages."""
    clips: Texts
    """(S,): samples of one clip are alike, and are held out together. Empty where unknown."""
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

    @classmethod
    def of(cls, points: NDArray[Any], visible: Mask, places: Sequence[str], **given: Any) -> Self:
        """With defaults for all that is not given."""
        count = len(points)
        defaults: dict[str, Any] = {
            "class_mask": np.ones_like(visible),
            "intrinsics": np.full((count, 4), np.nan, np.float32),
            "ids": texts(range(count)),
            "clips": texts([""] * count),
            "broken": np.zeros(count, bool),
            "truth": None,
            "unit": np.ones(count, np.float32),
            "groups": texts([""] * count),
        }
        return cls(points=points, visible=visible, places=texts(places), **defaults | given)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def point_count(self) -> int:
        return int(self.points.shape[1])

    @property
    def radii(self) -> Floats:
        """(S,): the root mean square distance of the visible points from their centroid."""
        weights = (self.visible / self.visible.sum(1, keepdims=True).clip(min=1)).astype(np.float32)[..., None]
        # From a visible point first, so that points which coincide give exactly 0.
        offsets = self.points - self.points[np.arange(len(self)), self.visible.argmax(1), None]
        offsets -= (weights * offsets).sum(1, keepdims=True)
        radii: Floats = np.sqrt((weights * offsets**2).sum((1, 2)))
        return radii

    @property
    def classes(self) -> tuple[Mask, NDArray[np.intp]]:
        """The distinct class masks (C, N), and each sample's (S,)."""
        packed = np.ascontiguousarray(np.packbits(self.class_mask, axis=1))
        _, first, members = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
        return self.class_mask[first], members

    def select(self, rows: NDArray[Any]) -> Self:
        chosen: dict[str, Any] = {name: array[rows] for name, array in self._arrays().items()}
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
        parts = [self, *others]
        if any(part.truth is not None for part in parts):
            parts = [replace(part, truth=part._truth_or_nan()) for part in parts]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()
        }
        return replace(self, **joined)

    def _truth_or_nan(self) -> Floats:
        return np.full((*self.visible.shape, 3), np.nan, np.float32) if self.truth is None else self.truth

    def _arrays(self) -> dict[str, NDArray[Any]]:
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


@dataclass(frozen=True, slots=True)
class Sample:
    """One row of `Keypoints`, for formats that are read a sample at a time."""

    points: NDArray[np.float64]
    visible: Mask
    class_mask: Mask | None = None
    intrinsics: NDArray[np.float64] | None = None
    truth: NDArray[np.float64] | None = None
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
        places,
        class_mask=column("class_mask", (count,), True, bool),
        intrinsics=column("intrinsics", (4,), np.nan, np.float32),
        truth=column("truth", (count, 3), np.nan, np.float32) if labelled else None,
        clips=column("clip", (), "", object),
        unit=column("unit", (), 1, np.float32),
        groups=column("group", (), "", object),
        broken=np.array([row not in samples for row in range(len(items))]),
    )


def screened(keypoints: Keypoints, findings: Findings) -> Keypoints:
    """With impossible numbers reported, and 0 in place of whatever the hidden points held."""
    visible = keypoints.visible & keypoints.class_mask
    focal, known = keypoints.intrinsics[:, :2], ~np.isnan(keypoints.intrinsics).all(1)
    is_sane = (abs(keypoints.points) < _LARGEST).all(-1)
    is_camera = (focal > 0).all(1) & np.isfinite(keypoints.intrinsics).all(1)
    faults = {
        "a visible point is infinite, NaN or beyond 1e9": (visible & ~is_sane).any(1),
        "K needs finite values, and focal lengths above 0": known & ~is_camera,
    }
    broken = keypoints.broken
    for reason, rows in faults.items():
        findings.errors += [f"{place}: {reason}" for place in keypoints.places[rows & ~broken]]
        broken = broken | rows
    visible &= ~broken[:, None]
    # One memory layout, whichever the file had: it sets the order of sums, and so the last bits of the results.
    points = np.ascontiguousarray(np.where(visible[..., None], keypoints.points, 0), np.float32)
    return replace(keypoints, points=points, visible=np.ascontiguousarray(visible), broken=broken)


def texts(values: Iterable[object]) -> Texts:
    return np.array([str(value) for value in values], dtype=object)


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
