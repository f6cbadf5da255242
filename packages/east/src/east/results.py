"""The files that `predict` writes."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from accelvision_common.atomic import remove, replacing, to_json, write_text
from accelvision_common.errors import require
from east.detection import Detections
from east.drawing import draw_quads, rectify

PATTERNS = ("res_{}.txt", "{}.json", "{}.overlay.jpg", "{}.crops")
_JSON_FORMAT = 1


def write_results(picture: Image.Image, found: Detections, paths: Sequence[Path], crops: bool) -> None:
    """`paths` follow `PATTERNS`. A picture without text gets its files too."""
    icdar, record, overlay, folder = paths
    require(
        not record.exists() or _is_result(record),
        f"{record} is not a result, perhaps an annotation, and would be overwritten. Choose another --output.",
    )
    rows = np.rint(found.quads).astype(int).reshape(-1, 8).tolist()
    write_text(icdar, "".join(",".join(map(str, row)) + "\n" for row in rows))
    detections = [
        {"quad": quad, "confidence": confidence}
        for quad, confidence in zip(found.quads.round(2).tolist(), found.confidences.round(4).tolist(), strict=True)
    ]
    contents = {"format": _JSON_FORMAT, "width": picture.width, "height": picture.height, "detections": detections}
    write_text(record, to_json(contents) + "\n")
    with replacing(overlay) as scratch:
        draw_quads(picture, found.quads).save(scratch, quality=90, subsampling=0)
    if crops:
        for stale in folder.glob("[0-9][0-9][0-9][0-9].png"):
            remove(stale)
        for number, quad in enumerate(found.quads):
            with replacing(folder / f"{number:04d}.png") as scratch:
                rectify(picture, quad).save(scratch)


def _is_result(path: Path) -> bool:
    try:
        return {"format", "detections"} <= set(json.loads(path.read_bytes()).keys())
    except (ValueError, AttributeError):
        return False


def write_submission(path: Path, files: Sequence[Path]) -> None:
    """The server takes a flat archive, so sub-folders are kept only where names would clash."""
    flat = len({file.name for file in files}) == len(files)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in files:
            archive.write(file, file.name if flat else file.relative_to(path.parent))
