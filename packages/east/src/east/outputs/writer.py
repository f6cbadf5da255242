"""Writes the detections of each image or frame in the requested formats."""

import os
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from accelvision_common.api import Writer
from accelvision_common.console import say
from accelvision_common.inference import FrameRecord, Sink
from accelvision_common.io import to_json
from accelvision_common.storage import Outputs
from east.arguments import PredictOptions
from east.drawing import draw_outlines, rectify
from east.geometry.detections import Detections
from east.geometry.quads import Floats

ICDAR, RECORD, OVERLAY, CLIP_RECORD = "res_{}.txt", "{}.json", "{}.overlay.jpg", "{}.jsonl"
SUBMISSION = "submission.zip"
_PATTERNS = {"icdar": ICDAR, "json": RECORD, "overlay": OVERLAY, "labelme": "/labelme/{}.json"}
_CROPS = "{}.crops"
_JSON_FORMAT = 1


class DetectionWriter(Writer[Image.Image, Detections]):
    """Files list detections in reading order. An input without text gets its files too."""

    clip_patterns = (CLIP_RECORD,)

    def __init__(self, options: PredictOptions) -> None:
        self.options = options
        self.patterns = [pattern for name, pattern in _PATTERNS.items() if name in options.formats]
        summaries = {SUBMISSION: options.zip, "paddleocr/Label.txt": "paddleocr" in options.formats}
        self.summary_files = [name for name, is_wanted in summaries.items() if is_wanted]

    def write(self, image: Image.Image, found: Detections, sink: Sink) -> None:
        formats, record = self.options.formats, self.write_frame(image, found, sink)
        if "overlay" in formats:
            sink.image(OVERLAY, draw_outlines(image, found.polygons), quality=90, subsampling=0)
        if "icdar" in formats:
            rows = np.rint(found.quads[found.order.argsort()]).astype(int).reshape(-1, 8).tolist()
            sink.text(ICDAR, "".join(",".join(map(str, row)) + "\n" for row in rows))
        if "json" in formats:
            sink.text(RECORD, to_json(record) + "\n")
        if self.options.zip:
            sink.summary[SUBMISSION] = True  # only for images: a video's frames are not submitted

    def write_frame(self, image: Image.Image, found: Detections, sink: Sink) -> dict[str, Any]:
        """Write the requested crops and labels, and return the content of NAME.json."""
        listed = found.order.argsort()
        if self.options.crops:
            _write_crops(image, [found.polygons[index] for index in listed], sink)
        if {"labelme", "paddleocr"} & set(self.options.formats):
            from east.outputs.labels import write_drafts  # here, because the annotation formats are slow to import

            write_drafts(image, found, sink, self.options.formats)
        detections = [_to_json(found, index) for index in listed]
        return {"format": _JSON_FORMAT, "width": image.width, "height": image.height, "detections": detections}

    def write_clip(self, frames: Iterable[FrameRecord], sink: Sink) -> None:
        with sink.file(CLIP_RECORD) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(to_json({"frame": one.number, "time": one.time, **one.data}) + "\n" for one in frames)

    def write_summary(self, sinks: Sequence[Sink], folder: Path, outputs: Outputs) -> None:
        if self.options.zip:
            _write_submission([sink.path(ICDAR) for sink in sinks if SUBMISSION in sink.summary], folder, outputs)
        if "paddleocr" in self.options.formats:
            from east.outputs.labels import write_paddle_lists

            write_paddle_lists(sinks, folder, outputs)


def _to_json(found: Detections, index: int) -> dict[str, Any]:
    return {
        "quad": found.quads[index].round(2).tolist(),
        "polygon": found.polygons[index].round(2).tolist(),
        "confidence": float(found.confidences[index].round(4)),
        "line": int(found.lines[index]),
        "order": int(found.order[index]),
    }


def _write_crops(image: Image.Image, polygons: Sequence[Floats], sink: Sink) -> None:
    for number, polygon in enumerate(polygons):
        sink.image(f"{_CROPS}/{number:04d}.png", rectify(image, polygon))
    for old_crop in sink.path(_CROPS).glob("[0-9][0-9][0-9][0-9].png"):
        if int(old_crop.stem) >= len(polygons):
            sink.outputs.discard(old_crop)


def _write_submission(files: Sequence[Path], folder: Path, outputs: Outputs) -> None:
    """The server takes a flat archive, so sub-folders are kept only where names would clash."""
    flat = len({file.name for file in files}) == len(files)
    with (
        outputs.writing(folder / SUBMISSION) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for file in files:
            archive.write(file, _to_utf8(file.name if flat else file.relative_to(folder).as_posix()))
    say(f"Wrote {folder / SUBMISSION}")


def _to_utf8(name: str) -> str:
    """A zip file's names are UTF-8. Other bytes become %XX, so that names stay unique."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\\x", "%")
