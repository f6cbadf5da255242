"""Image files with several frames: animations, and the pages of a TIFF file."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import partial
from pathlib import Path

from PIL import Image

from accelvision_common.media.decoders import ANIMATED_FORMATS, TIFF_SIGNATURES
from accelvision_common.media.raster import Raster, decoder_errors, require_within_limits
from accelvision_common.media.video.clips import DEFAULT_FRAME_SECONDS, Clip, Frame

_STILL_SUFFIXES = (".jpg", ".jpeg")  # these never have several frames, so they need not be opened
_MIN_MILLISECONDS = 11  # browsers treat a shorter delay as missing


def has_frames(path: Path) -> bool:
    """Whether the file has more than one frame. An unreadable file gives False, and fails later when decoded."""
    with suppress(Exception):
        if path.suffix.lower() in _STILL_SUFFIXES:
            return False
        if _is_tiff(path):
            return open_stack(path).count > 1
        with Image.open(path, formats=ANIMATED_FORMATS) as image:
            return bool(getattr(image, "is_animated", False))
    return False


def open_stack(path: Path) -> Clip:
    with decoder_errors():
        if _is_tiff(path):
            from accelvision_common.media.tiff import describe_stack  # slow to import, and seldom needed

            count, seconds = describe_stack(path)
            duration = Fraction(max(round(1000 * seconds), 1), 1000) if seconds else DEFAULT_FRAME_SECONDS
            return Clip(path, count, partial(_decoding, path, duration))
        with Image.open(path, formats=ANIMATED_FORMATS) as image:
            return Clip(path, getattr(image, "n_frames", 1), partial(_decoding, path, None))


def _is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def _decoding(path: Path, page_duration: Fraction | None, start: int) -> Iterator[Frame]:
    with decoder_errors("has a damaged frame"):
        yield from _animation(path, start) if page_duration is None else _pages(path, page_duration, start)


def _pages(path: Path, duration: Fraction, start: int) -> Iterator[Frame]:
    from accelvision_common.media.tiff import decode_stack

    for index, raster in enumerate(decode_stack(path, start), start):
        yield Frame.of(raster, path, index, index * duration, duration)


def _animation(path: Path, start: int) -> Iterator[Frame]:
    with Image.open(path, formats=ANIMATED_FORMATS) as image:
        time = Fraction(0)
        for index in range(getattr(image, "n_frames", 1)):
            image.seek(index)
            require_within_limits(*image.size)
            image.load()
            delay = round(image.info.get("duration", 0))
            duration = Fraction(delay, 1000) if delay >= _MIN_MILLISECONDS else DEFAULT_FRAME_SECONDS
            if index >= start:
                yield Frame.of(Raster.of_image(image.copy()), path, index, time, duration)
            time += duration
