"""Precision, recall and F under the ICDAR 2015 protocol, and by the original's own measure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Self

import numpy as np
import shapely
import torch
from torch import Tensor

from accelvision_common.data.pixels import to_image
from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, Sum
from east.config import DecodeConfig
from east.detection import Detector, Maps
from east.geometry import Flags, Floats

_IOU = 0.5
_PIXEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_VOTE_THRESHOLDS = ((0.5, 0.5), (0.9, 0.1), (1.0, 0.0))  # side and end; under the last, the regions' shapes decide
_CONFIDENCE_MARGINS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)  # shares of the way from the pixel threshold to 1


@dataclass(frozen=True)
class Overlaps:
    """How the detections of one picture, the most confident first, lie on its truths."""

    iou: Floats
    """(truths, detections)."""
    ignored: Flags
    """(truths,): the don't-care regions."""
    excused: Flags
    """(detections,): those with more than half of their area in one such region."""

    @classmethod
    def of(cls, truths: Floats, ignored: Flags, detections: Floats) -> Self:
        ours, theirs = np.asarray(shapely.polygons(detections)), np.asarray(shapely.polygons(truths))
        truth, found = shapely.STRtree(ours).query(theirs)  # the pairs whose bounding boxes meet
        valid = shapely.is_valid(theirs)[truth] & shapely.is_valid(ours)[found]
        truth, found = truth[valid], found[valid]
        shared = np.zeros((len(theirs), len(ours)))
        shared[truth, found] = shapely.area(shapely.intersection(theirs[truth], ours[found]))
        union = shapely.area(theirs)[:, None] + shapely.area(ours) - shared
        excused = np.asarray((shared[ignored] > shapely.area(ours) / 2).any(axis=0))
        return cls(shared / np.maximum(union, 1e-12), ignored, excused)

    def first(self, count: int) -> Self:
        """With only so many of the detections."""
        return replace(self, iou=self.iou[:, :count], excused=self.excused[:count])

    def icdar_counts(self) -> tuple[int, int, int]:
        """Matches, truths and detections. Each truth takes the first free detection that fits, not the best."""
        fits = self.iou[~self.ignored][:, ~self.excused] > _IOU
        taken: dict[int, int] = {}
        last = -1
        for truth, detection in np.argwhere(fits).tolist():
            if truth != last and detection not in taken:
                taken[detection] = last = truth
        return len(taken), fits.shape[0], fits.shape[1]

    def original_scores(self) -> tuple[float, float, float]:
        """This picture's precision, recall and F. Each detection claims every free truth that it fits.

        Don't-care regions count as text. Without truths the recall is 0, where the original's is NaN.
        """
        fits = self.iou >= _IOU
        hits = len(set(fits[fits.any(axis=1)].argmax(axis=1).tolist())) if fits.size else 0
        return rates(hits, *fits.shape)


def rates(matches: float, truths: float, detections: float) -> tuple[float, float, float]:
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

    def __init__(self, detector: Detector, decodings: Sequence[DecodeConfig] = ()) -> None:
        self._detector, self._decodings = detector, list(decodings or [detector.spec.decode])

    def evaluate(self, batch: Batch) -> Measures:
        return self.measure([self._detector.maps(to_image(picture)) for picture in batch["picture"]], batch)

    def measure(self, outputs: Sequence[Maps], batch: Batch) -> Measures:
        sums = np.zeros((len(self._decodings), 6))
        for maps, truths, ignored in zip(outputs, batch["quads"], batch["ignored"], strict=True):
            sums += self._score(maps, truths.cpu().double().numpy(), ignored.cpu().numpy())
        icdar, original = torch.from_numpy(sums).chunk(2, dim=1)
        return {"icdar": Sum(icdar), "original": Sum(original), "pictures": Sum(torch.tensor(len(outputs)))}

    def _score(self, maps: Maps, truths: Floats, ignored: Flags) -> list[tuple[float, ...]]:
        @cache
        def decoded(decoding: DecodeConfig) -> tuple[Overlaps, Floats]:
            found = maps.detections(decoding)
            # In whole pixels, so that the score is that of the files which `predict` writes.
            return Overlaps.of(truths, ignored, np.rint(found.quads)), found.confidences

        rows: list[tuple[float, ...]] = []
        for decoding in self._decodings:
            overlaps, confidences = decoded(replace(decoding, min_confidence=0.0))
            confident = overlaps.first(int((confidences >= decoding.min_confidence).sum()))
            rows.append((*confident.icdar_counts(), *confident.original_scores()))
        return rows

    def best_decoding(self, gathered: Mapping[str, Tensor]) -> DecodeConfig:
        return self._decodings[int(np.argmax([rates(*counts)[2] for counts in gathered["icdar"].tolist()]))]

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        row, names = self._decodings.index(self._detector.spec.decode), ("precision", "recall", "f")
        original = (gathered["original"][row] / gathered["pictures"]).tolist()
        return {
            **dict(zip(names, rates(*gathered["icdar"][row].tolist()), strict=True)),
            **{f"original_{name}": value for name, value in zip(names, original, strict=True)},
        }
