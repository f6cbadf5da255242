"""The thresholds that validation tries for the AdvancedEAST head."""

from dataclasses import replace
from itertools import product

from east.config import DecodeConfig
from east.scorer import DetectionScorer

_PIXEL_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_VOTE_THRESHOLDS = ((0.5, 0.5), (0.9, 0.1), (1.0, 0.0))  # side and end; the last pair turns voting off
_CONFIDENCE_MARGINS = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6)  # fractions of the way from the pixel threshold to 1


class EndsScorer(DetectionScorer):
    @staticmethod
    def threshold_grid(base: DecodeConfig) -> list[DecodeConfig]:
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
