"""Scoring a detector on a split, and choosing its thresholds there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, product
from typing import TYPE_CHECKING

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from accelvision_common.data.annotations.parsing import corners
from accelvision_common.data.samples import Batch
from accelvision_common.media.arrays import to_image
from accelvision_common.training.task import Goal, Measures, SampleScores, Sum
from east.config import DecodeConfig, Head
from east.drawing import draw_outlines, draw_truths
from east.geometry.detections import Maps
from east.geometry.polygons import padded
from east.geometry.quads import Flags, Floats
from east.methods.kernel.decoding import KernelMaps
from east.metrics import Overlaps, icdar_counts, precision_recall_f

if TYPE_CHECKING:
    from east.predict import TextDetector

_NAMES = ("precision", "recall", "f")
_DRAWN_SIDE = 1024
_PIXEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_KERNEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6)
_KERNEL_MARGINS = tuple(0.05 * step for step in range(19))
_SMOOTHING = (0.08, 0.07)  # deviations along the kernel thresholds and their margins
_STEP_WORTH_A_TEXT = 0.1
_VOTE_THRESHOLDS = ((0.5, 0.5), (0.9, 0.1), (1.0, 0.0))  # side and end; under the last, the regions' shapes decide
_CONFIDENCE_MARGINS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)  # shares of the way from the pixel threshold to 1


def threshold_grid(base: DecodeConfig, head: Head = "ends") -> list[DecodeConfig]:
    """The decodings that tuning chooses from. `base` comes first, and so wins a tie."""
    if head == "kernel":
        pairs = product(_KERNEL_THRESHOLDS, _KERNEL_MARGINS)
        return [base] + [replace(base, pixel_threshold=p, min_confidence=round(p + m * (1 - p), 2)) for p, m in pairs]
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
        return self.measure(self._detector.maps([to_image(image) for image in batch["picture"]]), batch)

    def measure(self, outputs: Sequence[Maps | KernelMaps], batch: Batch) -> Measures:
        rows, baselines = [], []
        for index, maps in enumerate(outputs):
            truths, ignored = _labels(batch, index)
            rows.append(self._score(maps, truths, ignored))
            baselines.append(icdar_counts(truths, ignored, [corners(0, 0, *maps.size)]))
        icdar, original = torch.tensor(rows, dtype=torch.float64).chunk(2, dim=2)  # each (images, decodings, 3)
        return {
            "icdar": icdar,  # for every decoding, since tuning chooses among them only after the last batch
            "original": Sum(original.sum(dim=0)),
            "baseline": Sum(torch.tensor(baselines).sum(dim=0)),
        }

    @property
    def _own_row(self) -> int:
        return self._decodings.index(self._detector.spec.decode)

    def _score(self, maps: Maps | KernelMaps, truths: Floats, ignored: Flags) -> list[tuple[float, ...]]:
        found = maps.detections_under(self._distinct)
        starts = list(accumulate(map(len, found), initial=0))
        # In whole pixels, so that the score is that of the files which `predict` writes.
        overlaps = Overlaps.of(truths, ignored, np.rint(padded([one for each in found for one in each.polygons])))

        @cache
        def scores(source: int, count: int) -> tuple[float, ...]:
            confident = overlaps.between(starts[source], starts[source] + count)
            return (*confident.icdar_counts(), *confident.original_scores())

        return [
            scores(source, np.count_nonzero(found[source].confidences >= decoding.min_confidence))
            for decoding, source in zip(self._decodings, self._sources, strict=True)
        ]

    def best_decoding(self, gathered: Mapping[str, Tensor]) -> DecodeConfig:
        totals = gathered["icdar"].sum(dim=0)
        scores = np.array([precision_recall_f(*counts)[2] for counts in totals.tolist()])
        if self._detector.spec.head == "kernel":
            texts = max(float(totals[0, 1]), 1)
            scores = _smoothed(scores, self._decodings) - _departures(self._decodings) / texts
        return self._decodings[int(scores.argmax())]

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        """The baseline takes each whole image for one text."""
        counts = gathered["icdar"][:, self._own_row]
        original = (gathered["original"][self._own_row] / len(counts)).tolist()
        return {
            **dict(zip(_NAMES, precision_recall_f(*counts.sum(dim=0).tolist()), strict=True)),
            **{f"original_{name}": value for name, value in zip(_NAMES, original, strict=True)},
            "baseline_f": precision_recall_f(*gathered["baseline"].tolist())[2],
        }

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        """F, precision and recall under the detector's own thresholds, for each row of weights (resamples, images)."""
        matches, truths, detections = (weights.double() @ gathered["icdar"][:, self._own_row]).unbind(dim=1)
        return {
            "f": 2 * matches / (truths + detections).clamp(min=1),
            "precision": matches / detections.clamp(min=1),
            "recall": matches / truths.clamp(min=1),
        }

    def score_samples(self, gathered: Mapping[str, Tensor]) -> SampleScores:
        """An image with neither text nor detections has no F."""
        matches, truths, detections = gathered["icdar"][:, self._own_row].unbind(dim=1)
        columns = {
            "f": 2 * matches / (truths + detections),
            "precision": matches / detections,
            "recall": matches / truths,
            "missed": truths - matches,
            "spurious": detections - matches,
        }
        return SampleScores(columns, Goal("f", higher_is_better=True))

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> dict[str, Image.Image]:
        batch = load(row)
        image, (truths, ignored) = to_image(batch["picture"][0]), _labels(batch, 0)
        [found] = self._detector.predict([image])
        shown = ImageOps.contain(image, (_DRAWN_SIDE, _DRAWN_SIDE))  # before drawing, or thin outlines would vanish
        factor = np.divide(shown.size, image.size)
        return {
            "labels (grey: don't-care)": draw_truths(shown, truths * factor, ignored, thinnest=2),
            "detections": draw_outlines(shown, [polygon * factor for polygon in found.polygons], thinnest=2),
        }


def _smoothed(scores: Floats, decodings: Sequence[DecodeConfig]) -> Floats:
    """Each averaged with those of similar thresholds. On a few dozen images, the highest alone is mostly luck."""
    pixel, confidence = np.array([(one.pixel_threshold, one.min_confidence) for one in decodings]).T
    places = np.column_stack([pixel, (confidence - pixel).clip(0) / (1 - pixel).clip(1e-6)]) / _SMOOTHING
    weights = np.exp(-0.5 * np.square(places[:, None] - places).sum(axis=2))
    return np.asarray(weights @ scores / weights.sum(axis=1))


def _departures(decodings: Sequence[DecodeConfig]) -> Floats:
    """The texts that each must gain over the first to be preferred, so that a small split moves thresholds less."""
    thresholds = np.array([(one.pixel_threshold, one.min_confidence) for one in decodings])
    return np.asarray(np.square((thresholds - thresholds[0]) / _STEP_WORTH_A_TEXT).sum(axis=1))


def _labels(batch: Batch, index: int) -> tuple[Floats, Flags]:
    return batch["polygons"][index].cpu().double().numpy(), batch["ignored"][index].cpu().numpy()
