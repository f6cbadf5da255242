"""The geometry of the report's line charts, which its template draws as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_MAX_POINTS = 400

Series = Sequence[tuple[int, float]]
"""Steps, each with a value."""
Tick = tuple[float, str]
"""A position from 0 to 1 along an axis, and its label."""


@dataclass(frozen=True)
class Line:
    run: int
    """The index of the run, which sets the colour."""
    last: float
    points: list[tuple[float, float]]
    """From 0 to 1, with y upwards."""


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    baselines: list[Line]

    @property
    def group(self) -> str:
        """iou for iou/sky. Empty for a score that is not one of a group."""
        return self.title.partition("/")[0] if "/" in self.title else ""


def line_chart(
    title: str, by_run: Mapping[int, Series], last_step: int, baselines: Mapping[int, Series] | None = None
) -> Chart:
    baselines = baselines or {}
    values = [value for series in (*by_run.values(), *baselines.values()) for _, value in _downsampled(series)]
    low, high = min(values), max(values)
    margin = 0.06 * (high - low) if high - low > 1e-9 * abs(high) else 0.1 * abs(high) or 1.0
    low, high = low - margin, high + margin

    def lines(each: Mapping[int, Series]) -> list[Line]:
        return [
            Line(run, series[-1][1], [(x / last_step, (y - low) / (high - low)) for x, y in _downsampled(series)])
            for run, series in each.items()
        ]

    return Chart(title, lines(by_run), _ticks(0, last_step, least=1), _ticks(low, high), lines(baselines))


def _downsampled(series: Series) -> Series:
    """A long series is drawn as the means of short chunks."""
    size = math.ceil(len(series) / _MAX_POINTS)
    chunks = [series[start : start + size] for start in range(0, len(series), size)]
    return [(chunk[-1][0], sum(value for _, value in chunk) / len(chunk)) for chunk in chunks]


def _ticks(low: float, high: float, least: float = 0) -> list[Tick]:
    """Two to five round values, at least `least` apart."""
    rough = max((high - low) / 4, least)
    magnitude = 10.0 ** math.floor(math.log10(rough))
    gap = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= rough)
    values = (gap * index for index in range(math.ceil(low / gap), math.floor(high / gap) + 1))
    return [((value - low) / (high - low), f"{value:g}") for value in values]
