"""Precision, recall and F under the ICDAR 2015 protocol, and by the original's own measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, product
from typing import TYPE_CHECKING, Self

import numpy as np
import shapely
import torch
from numpy.typing import NDArray
from torch import Tensor

from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, Sum
from east.config import DecodeConfig
from east.detection import Maps
from east.geometry import Flags, Floats, Indices

if TYPE_CHECKING:
    from east.predict import TextDetector

_IOU = 0.5
_ROUNDING = 1e-6
_PIXEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_VOTE_THRESHOLDS = ((0.5, 0.5), (0.9, 0.1), (1.0, 0.0))  # side and end; under the last, the regions' shapes decide
_CONFIDENCE_MARGINS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)  # shares of the way from the pixel threshold to 1


@dataclass(frozen=True)
class Overlaps:
    """How the detections of one picture, the most confident first, lie on its truths."""

    pairs: Indices
    """(n, 2), sorted: each truth and detection whose IoU is at least a half."""
    iou: Floats
    """(n,)."""
    ignored: Flags
    """(truths,): the don't-care regions."""
    excused: Flags
    """(detections,): those with more than half of their area in one such region."""

    @classmethod
    def of(cls, truths: Floats, ignored: Flags, detections: Floats) -> Self:
        # Exact intersections are the cost, so equal detections are taken once, and only where their boxes allow a fit.
        ours, theirs = np.asarray(shapely.polygons(detections)), np.asarray(shapely.polygons(truths))
        our_areas, their_areas = shapely.area(ours), shapely.area(theirs)
        found, truth = shapely.STRtree(theirs).query(ours)  # the pairs whose bounding boxes meet
        a, b = shapely.bounds(ours)[found], shapely.bounds(theirs)[truth]
        at_most = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).prod(axis=1)
        needed = np.maximum(our_areas[found], np.where(ignored, 0, their_areas)[truth]) * (_IOU - _ROUNDING)
        found, truth = found[at_most >= needed], truth[at_most >= needed]
        described = np.column_stack([truth, detections[found].reshape(-1, 8)])
        _, distinct, inverse = np.unique(described, axis=0, return_index=True, return_inverse=True)
        shared = _shared_areas(theirs[truth[distinct]], ours[found[distinct]])[inverse.ravel()]

        excused = np.zeros(len(ours), bool)
        excused[found[ignored[truth] & (shared > our_areas[found] / 2)]] = True
        iou = shared / np.maximum(their_areas[truth] + our_areas[found] - shared, 1e-12)
        order = np.lexsort((found, truth))
        fits = order[iou[order] >= _IOU]
        return cls(np.column_stack([truth, found])[fits], iou[fits], ignored, excused)

    def between(self, start: int, stop: int) -> Self:
        """With only the detections from `start` to below `stop`."""
        kept = (self.pairs[:, 1] >= start) & (self.pairs[:, 1] < stop)
        return type(self)(self.pairs[kept] - (0, start), self.iou[kept], self.ignored, self.excused[start:stop])

    def icdar_counts(self) -> tuple[int, int, int]:
        """Matches, truths and detections. Each truth takes the first free detection that fits, not the best."""
        fits = (self.iou > _IOU) & ~self.ignored[self.pairs[:, 0]] & ~self.excused[self.pairs[:, 1]]
        taken: dict[int, int] = {}
        last = -1
        for truth, detection in self.pairs[fits].tolist():
            if truth != last and detection not in taken:
                taken[detection] = last = truth
        return len(taken), int(np.count_nonzero(~self.ignored)), int(np.count_nonzero(~self.excused))

    def original_scores(self) -> tuple[float, float, float]:
        """This picture's precision, recall and F. Each detection claims every free truth that it fits.

        Don't-care regions count as text. Without truths the recall is 0, where the original's is NaN.
        """
        first_claim = dict(self.pairs[::-1].tolist())  # by truth
        return precision_recall_f(len(set(first_claim.values())), len(self.ignored), len(self.excused))


def _shared_areas(first: NDArray[np.object_], second: NDArray[np.object_]) -> Floats:
    """The area common to each pair of polygons; 0 where one crosses itself."""
    valid, areas = shapely.is_valid(first) & shapely.is_valid(second), np.zeros(len(first))
    areas[valid] = shapely.area(shapely.intersection(first[valid], second[valid]))
    return areas


def precision_recall_f(matches: float, truths: float, detections: float) -> tuple[float, float, float]:
    """Precision, recall and F. An empty denominator gives 0."""
    return matches / max(detections, 1), matches / max(truths, 1), 2 * matches / max(truths + detections, 1)


def threshold_grid(base: DecodeConfig) -> list[DecodeConfig]:
    """The decodings that tuning chooses from. `base` comes first, and so wins a tie."""
    return [base] + [
        replace(
            base,
            pixel_threshold=pixel,
            side_threshold=side,
            end_threshold=end,
            min_confidence=round(pixel + margin * (1 - pixel), 2),
        )
        for pixel, (side, end), margin in product(_PIXEL_THRESHOLDS, _VOTE_THRESHOLDS, _CONFIDENCE_MARGINS)
    ]


class DetectionScorer:
    """Scores a detector under each of several decodings, of which its own must be one."""

    def __init__(self, detector: "TextDetector", decodings: Sequence[DecodeConfig] = ()) -> None:
        self._detector, self._decodings = detector, list(decodings or [detector.spec.decode])
        # A confidence threshold only cuts the list of detections short, so it needs no decoding of its own.
        unfiltered = [replace(decoding, min_confidence=0.0) for decoding in self._decodings]
        numbers = {decoding: number for number, decoding in enumerate(dict.fromkeys(unfiltered))}
        self._distinct, self._sources = list(numbers), [numbers[decoding] for decoding in unfiltered]

    def evaluate(self, batch: Batch) -> Measures:
        return self.measure(self._detector.maps([to_image(picture) for picture in batch["picture"]]), batch)

    def measure(self, outputs: Sequence[Maps], batch: Batch) -> Measures:
        sums = np.zeros((len(self._decodings), 6))
        for maps, truths, ignored in zip(outputs, batch["quads"], batch["ignored"], strict=True):
            sums += self._score(maps, truths.cpu().double().numpy(), ignored.cpu().numpy())
        icdar, original = torch.from_numpy(sums).chunk(2, dim=1)
        return {"icdar": Sum(icdar), "original": Sum(original), "pictures": Sum(torch.tensor(len(outputs)))}

    def _score(self, maps: Maps, truths: Floats, ignored: Flags) -> list[tuple[float, ...]]:
        found = maps.detections_under(self._distinct)
        starts = list(accumulate(map(len, found), initial=0))
        # In whole pixels, so that the score is that of the files which `predict` writes.
        overlaps = Overlaps.of(truths, ignored, np.rint(np.concatenate([detections.quads for detections in found])))

        @cache
        def scores(source: int, count: int) -> tuple[float, ...]:
            confident = overlaps.between(starts[source], starts[source] + count)
            return (*confident.icdar_counts(), *confident.original_scores())

        return [
            scores(source, np.count_nonzero(found[source].confidences >= decoding.min_confidence))
            for decoding, source in zip(self._decodings, self._sources, strict=True)
        ]

    def best_decoding(self, gathered: Mapping[str, Tensor]) -> DecodeConfig:
        return self._decodings[
            int(np.argmax([precision_recall_f(*counts)[2] for counts in gathered["icdar"].tolist()]))
        ]

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        row, names = self._decodings.index(self._detector.spec.decode), ("precision", "recall", "f")
        original = (gathered["original"][row] / gathered["pictures"]).tolist()
        return {
            **dict(zip(names, precision_recall_f(*gathered["icdar"][row].tolist()), strict=True)),
            **{f"original_{name}": value for name, value in zip(names, original, strict=True)},
        }
