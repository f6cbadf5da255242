"""Copies an input image beside its predicted labels, so that a labelling tool or `train --data` can open both."""

from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from PIL import Image

from accelvision_common.data.files import IMAGE_SUFFIXES

if TYPE_CHECKING:
    from accelvision_common.inference.sinks import Sink

_PORTABLE_SUFFIXES = (".jpg", ".jpeg", ".png")


def copy_image(sink: "Sink", folder: str, pixels: Image.Image | None = None) -> Path:
    """Copy the sink's input file into `folder`, within the output folder, and return the path of the copy.

    Pass the decoded image as `pixels` for a tool that opens only JPEG and PNG files. Any other input is then saved
    as a PNG of those pixels.
    """
    source = sink.source
    suffix = PurePosixPath(source.name).suffix
    if pixels is not None and (source.path is None or suffix.lower() not in _PORTABLE_SUFFIXES):
        sink.image(pattern := f"/{folder}/{{}}.png", pixels)
    else:
        # An image in a table may have a name without a suffix.
        with sink.file(pattern := f"/{folder}/{{}}{suffix if suffix.lower() in IMAGE_SUFFIXES else '.png'}") as scratch:
            scratch.write_bytes(source.content.read())
    return sink.path(pattern)
