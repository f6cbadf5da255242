"""A run's record: metrics.jsonl and the sample images. W&B and the report are built from it."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from accelvision_common.io.atomic import replacing, to_json, write_error, write_text
from accelvision_common.storage.run import RunFolder
from accelvision_common.tracking.figures import Picture

STEP = "global_step"


def baseline_of(key: str) -> str:
    """The name under which a task reports the score of its baseline: val/baseline_kid for val/kid."""
    group, slash, name = key.rpartition("/")
    return f"{group}{slash}baseline_{name}"


def read_rows(path: Path) -> list[dict[str, Any]]:
    rows = []
    for line in path.read_bytes().splitlines() if path.exists() else []:
        try:
            rows.append(json.loads(line))
        except ValueError:  # the process was killed while writing this line
            continue
    return rows


def append_row(path: Path, row: Mapping[str, float]) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(to_json(row) + "\n")
            file.flush()
            os.fsync(file.fileno())  # a row must be on disk before the checkpoint that follows it
    except OSError as error:
        raise write_error(path, error) from None


def save_images(folder: Path, step: int, images: Mapping[str, Picture]) -> None:
    for name, image in images.items():
        with replacing(folder / f"step-{step:07d}-{name}.jpg") as scratch:
            image.image.convert("RGB").save(scratch, quality=92, subsampling=0)


def find_sample_images(folder: Path) -> dict[str, dict[int, Path]]:
    """The saved images by name, then by step."""
    found: dict[str, dict[int, Path]] = {}
    for path in sorted(folder.glob("step-*.jpg")):
        if parts := re.fullmatch(r"step-(\d+)-(.+)", path.stem):
            found.setdefault(parts[2], {})[int(parts[1])] = path
    return found


def replay(
    run: RunFolder, after: float = 0, before: float = math.inf
) -> Iterator[tuple[dict[str, float], dict[str, Picture]]]:
    """The row and the images of each step that was recorded between `after` and `before`."""
    rows: dict[int, dict[str, float]] = {}
    for row in read_rows(run.metrics):
        rows.setdefault(row[STEP], {}).update({key: math.nan if value is None else value for key, value in row.items()})
    saved = find_sample_images(run.samples)
    for step in sorted(set(rows).union(*saved.values())):
        if after < step < before:
            images = {name: Picture(_read_image(paths[step])) for name, paths in saved.items() if step in paths}
            yield rows.get(step, {STEP: step}), images


def _read_image(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.copy()


def rewind(run: RunFolder, step: int) -> None:
    """Delete what was recorded after `step`: a resumed run is about to record it again."""
    kept = [row for row in read_rows(run.metrics) if row[STEP] <= step]
    write_text(run.metrics, "".join(to_json(row) + "\n" for row in kept))
    for paths in find_sample_images(run.samples).values():
        for later in (path for drawn_at, path in paths.items() if drawn_at > step):
            later.unlink()
