"""Files that hold many frames: what videos, animations and TIFF stacks have in common."""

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

# A file with one of these suffixes is an error if it cannot be read. Other videos are recognised by their content.
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".mxf", ".ogv", ".qt", ".ts", ".vob", ".webm", ".wmv", ".y4m"}
)
_LABEL_SUFFIXES = (".csv", ".json", ".npy", ".npz", ".pts", ".txt", ".xml")  # too numerous to open each
DEFAULT_FRAME_SECONDS = Fraction(1, 10)  # where a file gives no timing, as browsers play such a GIF


@dataclass(frozen=True, kw_only=True)
class Frame(ImageFile):
    """A decoded frame, which stands wherever an image's file would."""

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
    """A file of frames, of which only the one at hand is in memory."""

    path: Path
    count: int
    frames: Callable[[int], Iterator[Frame]]
    """From this index on. Raises `DecodeError` at a damaged one."""
    time_base: Fraction = Fraction(1, 1000)
    """Seconds. Every time is a multiple of it."""
    shifts: Sequence[Fraction] = ()
    """Seconds to add to a video's timestamps: one value, and another for each time that its clock restarts."""


def is_video(path: Path) -> bool:
    """A file with a usual suffix is one even if it is damaged. For any other, FFmpeg decides by the content."""
    if (suffix := path.suffix.lower()) in VIDEO_SUFFIXES or suffix in _LABEL_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    from accelvision_common.media.video.containers import holds_video  # most folders need no PyAV

    return holds_video(path)


def _encode(raster: Raster) -> bytes:
    """Without loss, for the outputs that come with a copy of their image."""
    file = io.BytesIO()
    if isinstance(raster.pixels, Image.Image):
        image = raster.pixels.convert("RGB") if raster.pixels.mode in ("CMYK", "LAB") else raster.pixels
        turned_upright(image, raster.orientation).save(file, "PNG", compress_level=1)
    else:
        import tifffile  # most data needs none

        orientation = (274, "H", 1, raster.orientation, True)
        layout = "contig" if raster.band_count > 1 else None
        tifffile.imwrite(file, raster.pixels, photometric="minisblack", planarconfig=layout, extratags=[orientation])
    return file.getvalue()
