"""The geometry of the report's line charts, which its template draws as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

_MOST_POINTS = 400

Tick = tuple[float, str]
"""A position from 0 to 1 along an axis, and its label."""


@dataclass(frozen=True)
class Chart:
    title: str
    last: float
    points: list[tuple[float, float]]
    """From 0 to 1, with y upwards."""
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def line_chart(title: str, series: Sequence[tuple[int, float]], last_step: int) -> Chart:
    """A chart of (step, value) pairs. A long series is drawn as the means of short runs of it."""
    size = math.ceil(len(series) / _MOST_POINTS)
    runs = [series[start : start + size] for start in range(0, len(series), size)]
    thinned = [(run[-1][0], sum(value for _, value in run) / len(run)) for run in runs]
    low, high = min(value for _, value in thinned), max(value for _, value in thinned)
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1.0
    low, high = low - margin, high + margin
    points = [(step / last_step, (value - low) / (high - low)) for step, value in thinned]
    return Chart(title, series[-1][1], points, _ticks(0, last_step, least=1), _ticks(low, high))


def _ticks(low: float, high: float, least: float = 0) -> list[Tick]:
    """Two to five round values, at least `least` apart."""
    rough = max((high - low) / 4, least)
    magnitude = 10.0 ** math.floor(math.log10(rough))
    gap = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough)
    values = (gap * index for index in range(math.ceil(low / gap), math.floor(high / gap) + 1))
    return [((value - low) / (high - low), f"{value:g}") for value in values]
