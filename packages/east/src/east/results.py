"""The files that `predict` writes."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from accelvision_common.atomic import to_json
from accelvision_common.console import say
from accelvision_common.inference.sinks import Sink
from accelvision_common.storage.outputs import Outputs
from east.detection import Detections
from east.drawing import rectify

PATTERNS = ICDAR, RECORD, OVERLAY = ("res_{}.txt", "{}.json", "{}.overlay.jpg")
SUBMISSION = "submission.zip"
_CROPS = "{}.crops"
_JSON_FORMAT = 1


def write_detections(picture: Image.Image, found: Detections, sink: Sink) -> None:
    """A picture without text gets its files too."""
    rows = np.rint(found.quads).astype(int).reshape(-1, 8).tolist()
    sink.text(ICDAR, "".join(",".join(map(str, row)) + "\n" for row in rows))
    detections = [
        {"quad": quad, "confidence": confidence}
        for quad, confidence in zip(found.quads.round(2).tolist(), found.confidences.round(4).tolist(), strict=True)
    ]
    contents = {"format": _JSON_FORMAT, "width": picture.width, "height": picture.height, "detections": detections}
    sink.text(RECORD, to_json(contents) + "\n")


def write_crops(picture: Image.Image, found: Detections, sink: Sink) -> None:
    for number, quad in enumerate(found.quads):
        sink.image(f"{_CROPS}/{number:04d}.png", rectify(picture, quad))
    for earlier in sink.path(_CROPS).glob("[0-9][0-9][0-9][0-9].png"):
        if int(earlier.stem) >= len(found):
            sink.outputs.discard(earlier)


def write_submission(sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
    """The server takes a flat archive, so sub-folders are kept only where names would clash."""
    files = [sink.path(ICDAR) for sink in sinks]
    flat = len({file.name for file in files}) == len(files)
    with (
        outputs.writing(folder / SUBMISSION) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for file in files:
            archive.write(file, _in_utf8(file.name if flat else file.relative_to(folder).as_posix()))
    say(f"Wrote {folder / SUBMISSION}")


def _in_utf8(name: str) -> str:
    """A zip file's names are UTF-8. Other bytes become %XX, which keeps names apart."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\\x", "%")
