"""Video files, through PyAV."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import Interpolation
from av.video.stream import VideoStream
from PIL import Image

from accelvision_common.data.clips import DEFAULT_FRAME_SECONDS, Clip, Frame
from accelvision_common.data.raster import DecodeError, Raster, require_within_limits

# A file goes to none of FFmpeg's other readers: those of playlists open further files and addresses.
_CONTAINERS = "mov,matroska,avi,asf,flv,mpeg,mpegts,mpegvideo,mxf"
_MAX_MISSING_SECONDS = Fraction(1, 2)  # by which a sound file's header may overstate its length
_REMEDY = "To use what is left of it, save it anew: ffmpeg -i DAMAGED repaired.mp4"
# FFmpeg's default conversion between RGB and YUV rounds down, which darkens every frame.
EXACT_COLOURS = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# The EXIF orientation, by the signs of a display matrix's upper left four entries.
_ORIENTATIONS = {
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def open_container(path: Path) -> InputContainer:
    with _reading():
        # Absolute, or FFmpeg would take a name with a colon for a protocol.
        options = {"format_whitelist": _CONTAINERS}
        return av.open(str(path.absolute()), container_options=options, metadata_errors="replace")


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise DecodeError(f"cannot be read as a video ({error.strerror})") from None


def start_of(container: InputContainer) -> Fraction:
    """Seconds. The clock of a broadcast or a camcorder does not begin at 0."""
    return Fraction(container.start_time or 0, av.time_base)


def open_video(path: Path) -> Clip:
    """Reads through the file without decoding it, so that one which is cut short fails before hours of work."""
    with open_container(path) as container, _reading():
        stream = _picture_stream(container)
        require_within_limits(stream.width, stream.height)
        count = _count_frames(container, stream)
        time_base, has_sound = Fraction(stream.time_base or 1), bool(container.streams.audio)
        aspect = Fraction(stream.sample_aspect_ratio or 1)
    first = next(_decode(path, 0), None)
    if first is None:
        raise DecodeError("holds no frames")
    is_turned = first.decoded.orientation >= 5
    return Clip(path, count, partial(_decode, path), time_base, 1 / aspect if is_turned else aspect, has_sound)


def _picture_stream(container: InputContainer) -> VideoStream:
    for stream in container.streams.video:
        if stream.codec_context is not None and Disposition.attached_pic not in stream.disposition:  # a cover
            return stream
    raise DecodeError("holds no pictures in a known codec")


def _count_frames(container: InputContainer, stream: VideoStream) -> int:
    count, end = 0, Fraction(0)
    for packet in container.demux():
        if not packet.size:
            continue
        stamp = packet.dts if packet.pts is None else packet.pts
        end = max(end, ((stamp or 0) + (packet.duration or 0)) * packet.time_base - start_of(container))
        count += packet.stream is stream and not packet.is_discard
    # Some containers count their length from 0, and others from their first packet.
    declared = Fraction(container.duration or 0, av.time_base) - max(start_of(container), Fraction(0))
    if container.format.name == "avi":  # whose length FFmpeg scales to what is left of the file
        declared = stream.frames * Fraction(stream.time_base or 0)
    if declared - end > max(_MAX_MISSING_SECONDS, 2 * end / max(count, 1)):
        raise DecodeError(f"is cut short: it ends after {float(end):.1f} of {float(declared):.1f} s. {_REMEDY}")
    return count


def _decode(path: Path, start: int) -> Iterator[Frame]:
    with open_container(path) as container:
        stream = _picture_stream(container)
        tick = Fraction(stream.time_base or 1)
        nominal = 1 / Fraction(stream.guessed_rate) if stream.guessed_rate else DEFAULT_FRAME_SECONDS
        # AVI stores no presentation times, and those that FFmpeg makes up are in the order of decoding.
        has_times = container.format.name != "avi" or not stream.codec_context.has_b_frames
        index, previous, following = 0, Fraction(-1), Fraction(0)
        try:
            for frame in container.decode(stream):
                if frame.is_corrupt:
                    raise DecodeError(f"is damaged at frame {index}. {_REMEDY}")
                time = frame.pts * tick - start_of(container) if has_times and frame.pts is not None else following
                time, duration = (
                    max(time, Fraction(0)) if time > previous else following,
                    frame.duration * tick or nominal,
                )
                if index >= start:
                    yield Frame.of(_raster(frame), path, index, Fraction(time), duration)
                index, previous, following = index + 1, Fraction(time), time + duration
        except av.FFmpegError as error:
            raise DecodeError(f"is damaged at frame {index} ({error.strerror}). {_REMEDY}") from None


def _raster(frame: av.VideoFrame) -> Raster:
    orientation = 1
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
        orientation = _ORIENTATIONS.get(tuple(np.rint(entries / max(np.abs(entries).max(), 1)).astype(int)), 1)
    if frame.format.name.startswith("gray16"):  # a scientific camera's, which the model's value range is for
        return Raster(pixels=frame.to_ndarray()[..., None].copy(), bits=16, orientation=orientation)
    return Raster(
        pixels=Image.fromarray(frame.to_ndarray(format="rgb24", interpolation=EXACT_COLOURS)), orientation=orientation
    )
