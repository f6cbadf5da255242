"""The thresholds that validation tries for the kernel head, and how it chooses among them."""

from dataclasses import replace
from itertools import product

import numpy as np

from east.config import DecodeConfig
from east.geometry.quads import Floats
from east.scorer import DetectionScorer

_PIXEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6)
_CONFIDENCE_MARGINS = tuple(0.05 * step for step in range(19))  # fractions of the way from the pixel threshold to 1
_SMOOTHING = (0.08, 0.07)  # standard deviations along the pixel threshold and the margin
_STEP_PER_TEXT = 0.1  # a threshold must gain one text to move this far, and four to move twice as far


class KernelScorer(DetectionScorer):
    @staticmethod
    def threshold_grid(base: DecodeConfig) -> list[DecodeConfig]:
        pairs = product(_PIXEL_THRESHOLDS, _CONFIDENCE_MARGINS)
        return [base] + [replace(base, pixel_threshold=p, min_confidence=round(p + m * (1 - p), 2)) for p, m in pairs]

    def regularize(self, scores: Floats, texts: float) -> Floats:
        """Smooth F over similar thresholds, and penalise changes to the starting ones, since F is noisy."""
        thresholds = np.array([(one.pixel_threshold, one.min_confidence) for one in self.decodings])
        pixel, confidence = thresholds.T
        places = np.column_stack([pixel, (confidence - pixel).clip(0) / (1 - pixel).clip(1e-6)]) / _SMOOTHING
        weights = np.exp(-0.5 * np.square(places[:, None] - places).sum(axis=2))
        penalties = np.square((thresholds - thresholds[0]) / _STEP_PER_TEXT).sum(axis=1)
        return np.asarray(weights @ scores / weights.sum(axis=1) - penalties / max(texts, 1))
