"""report.html: a run's curves, samples and settings, in one file that needs no network."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from accelvision_common.config import TrainConfig, leaves
from accelvision_common.console import number
from accelvision_common.data.samples import spread
from accelvision_common.storage.atomic import write_text
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.charts import Chart, line_chart
from accelvision_common.tracking.record import STEP, find_pictures, read_rows

_SECTIONS = {"val": "Validation", "train": "Training", "lr": "Learning rates", "speed": "Speed"}
_MOST_FRAMES = 12  # of each picture, which keeps the file to a few megabytes


def write_report(run: RunFolder, config: TrainConfig, summary: Mapping[str, str], results: Mapping[str, Any]) -> None:
    """`results` is empty while training goes on."""
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    templates.filters["number"] = number
    rows = read_rows(run.metrics)
    page = templates.get_template("report.html").render(
        name=run.path.name,
        task=config.task,
        step=results.get("step") or (rows[-1][STEP] if rows else 0),
        results=results,
        summary=summary,
        sections=_charts(rows),
        pictures={name: _frames(paths) for name, paths in find_pictures(run.samples).items()},
        settings={name: value for name, value, kind in leaves(config) if kind != "once"},
    )
    write_text(run.report, page)


def _charts(rows: list[dict[str, Any]]) -> dict[str, list[Chart]]:
    series: dict[str, list[tuple[int, float]]] = {}
    for row in rows:
        for key, value in row.items():
            if value is not None:
                series.setdefault(key, []).append((row[STEP], value))
    return {
        title: [
            line_chart(key.partition("/")[2], points, rows[-1][STEP])
            for key, points in series.items()
            if key.startswith(f"{group}/")
        ]
        for group, title in _SECTIONS.items()
    }


def _frames(paths: Mapping[int, Path]) -> list[tuple[int, str]]:
    steps = sorted(paths)
    chosen = sorted({steps[index] for index in spread(len(steps), _MOST_FRAMES - 1)} | {steps[-1]})
    return [(step, base64.b64encode(paths[step].read_bytes()).decode()) for step in chosen]
