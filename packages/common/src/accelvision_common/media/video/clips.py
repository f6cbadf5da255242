"""The types that videos, animations and TIFF stacks share."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Self

from PIL import Image

from accelvision_common.media.images import ImageFile
from accelvision_common.media.raster import Raster, turned_upright

# A file with one of these suffixes must be readable as a video. Other videos are recognised by their content.
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
_LABEL_SUFFIXES = (".csv", ".json", ".npy", ".npz", ".pts", ".txt", ".xml")  # there are too many to open each one
DEFAULT_FRAME_SECONDS = Fraction(1, 10)  # for a file without timing; browsers play such a GIF at this rate


@dataclass(frozen=True, kw_only=True)
class Frame(ImageFile):
    """A decoded frame, which can be used in place of an `ImageFile`."""

    decoded: Raster = field(compare=False)
    path: Path
    index: int
    time: Fraction
    """Seconds from the start of the file."""
    duration: Fraction

    @classmethod
    def of(cls, decoded: Raster, path: Path, index: int, time: Fraction, duration: Fraction) -> Self:
        name = f"{index:06d}{'.png' if isinstance(decoded.pixels, Image.Image) else '.tif'}"
        encode = partial(_encode, decoded)
        return cls(name, encode, decoded=decoded, path=path, index=index, time=time, duration=duration)

    @property
    def location(self) -> str:
        return f"{self.path}, frame {self.index}"

    def raster(self) -> Raster:
        return self.decoded


@dataclass(frozen=True)
class Clip:
    """An opened video, animation or stack. Only the current frame is in memory."""

    path: Path
    count: int
    frames: Callable[[int], Iterator[Frame]]
    """Yields the frames from the given index on. Raises `DecodeError` at a damaged frame."""
    time_base: Fraction = Fraction(1, 1000)
    """In seconds. Every frame's time is a multiple of it."""
    shifts: Sequence[Fraction] = ()
    """Seconds to add to a video's timestamps: one value, plus one for each restart of its clock."""


def is_video(path: Path) -> bool:
    """A file with a video suffix counts even if it is damaged. FFmpeg judges any other file by its content."""
    if (suffix := path.suffix.lower()) in VIDEO_SUFFIXES or suffix in _LABEL_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    from accelvision_common.media.video.containers import holds_video  # most folders need no PyAV

    return holds_video(path)


def _encode(raster: Raster) -> bytes:
    """Encode a frame losslessly, for output formats that include a copy of the image."""
    file = io.BytesIO()
    if isinstance(raster.pixels, Image.Image):
        image = raster.pixels.convert("RGB") if raster.pixels.mode in ("CMYK", "LAB") else raster.pixels
        turned_upright(image, raster.orientation).save(file, "PNG", compress_level=1)
    else:
        import tifffile  # slow to import, and seldom needed

        orientation = (274, "H", 1, raster.orientation, True)
        layout = "contig" if raster.band_count > 1 else None
        tifffile.imwrite(file, raster.pixels, photometric="minisblack", planarconfig=layout, extratags=[orientation])
    return file.getvalue()
