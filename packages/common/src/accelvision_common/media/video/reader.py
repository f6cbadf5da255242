"""Video files, through PyAV."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from fractions import Fraction
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition, Stream
from av.video.reformatter import Colorspace, Interpolation
from av.video.stream import VideoStream
from PIL import Image

from accelvision_common.media.raster import DecodeError, Raster, require_within_limits
from accelvision_common.media.video.clips import DEFAULT_FRAME_SECONDS, Clip, Frame

Packets = Iterator["av.Packet[Any]"]

_PLAYLISTS = {"concat", "dash", "hls", "imf", "sdp", "vobsub", "webm_dash_manifest"}
_TEXT_ART = {"adf", "bin", "idf", "tty", "xbin"}  # FFmpeg would render any text file as a video
_OPEN_OPTIONS = {
    "format_whitelist": ",".join(
        sorted(name for name in av.formats_available - _PLAYLISTS - _TEXT_ART if "," not in name)
    ),
    "protocol_whitelist": "none",  # FFmpeg gets an open file, and can open no other file or address
}
_WITH_DECLARED_LENGTH = ("asf", "avi", "flv", "matroska", "mov", "mxf")  # for the others, FFmpeg only estimates it
_WITHOUT_PRESENTATION_TIMES = ("asf", "avi")
_CLOCK_STEPS = (Fraction(-1, 10), Fraction(10))  # seconds. As in FFmpeg, a step outside these is a restart of the clock
_UNSPECIFIED = 2  # in FFmpeg's list of colour spaces
_MAX_MISSING_SECONDS = Fraction(1, 2)  # by which an intact file's header may overstate its length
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


@contextmanager
def open_container(path: Path) -> Iterator[InputContainer]:
    with ExitStack() as stack:
        with _reading():
            file = stack.enter_context(path.open("rb"))
            container = av.open(file, "r", container_options=_OPEN_OPTIONS, metadata_errors="replace")
        yield stack.enter_context(container)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (av.FFmpegError, OSError) as error:
        raise DecodeError(f"cannot be read as a video ({error.strerror})") from None


def holds_video(path: Path) -> bool:
    """Whether FFmpeg finds a moving image in the file. It also opens audio and still images, which do not count."""
    with suppress(DecodeError), open_container(path) as container, _reading():
        frames = _stamped_frames(container, _video_stream(container), [Fraction(0)])
        return not container.format.name.endswith("_pipe") and len(list(islice(frames, 2))) == 2
    return False


def open_video(path: Path) -> Clip:
    """Reads through the file without decoding it, so that one which is cut short fails before hours of work."""
    with open_container(path) as container, _reading():
        stream = _video_stream(container)
        require_within_limits(_display_width(stream.width, stream), stream.height)
        time_base = Fraction(stream.time_base or 1)
        # Time 0 is the start of the file. An audio encoder's delay, which lies before 0, does not move it.
        start = max(Fraction(container.start_time or 0, av.time_base), min(stream.start_time or 0, 0) * time_base)
        shifts = [-round(start / time_base) * time_base]
        count = _count_frames(container, stream, shifts)
        has_audio = bool(container.streams.audio)
    first = next(_decode(path, shifts, 0), None)
    if first is None:
        raise DecodeError("holds no frames")
    if not has_audio:  # FFmpeg does not know where some formats start
        shifts = [shift - first.time for shift in shifts]
    return Clip(path, count, partial(_decode, path, shifts), time_base, shifts)


def _video_stream(container: InputContainer) -> VideoStream:
    for stream in container.streams.video:
        if stream.codec_context is not None and Disposition.attached_pic not in stream.disposition:  # a cover
            return stream
    raise DecodeError("holds no video in a known codec")


def shifted_packets(container: InputContainer, stream: Stream, shifts: list[Fraction]) -> Packets:
    """The packets of `stream`, timed from the start of the file. The last one is empty, and flushes a decoder.

    The clock of an MPEG stream restarts where two files were joined. Each restart takes the next of `shifts`. If there
    is none, a video stream appends the one that closes the gap, so that the audio can be shifted alike.
    """
    may_restart, tick = Flags.ts_discont in Flags(container.format.flags), Fraction(stream.time_base or 1)
    part, previous, end = 0, None, Fraction(0)
    for packet in container.demux(stream):
        if packet.dts is not None:
            if may_restart and previous is not None:
                restarts = not _CLOCK_STEPS[0] <= (packet.dts - previous) * tick <= _CLOCK_STEPS[1]
                if restarts and stream.type == "video" and part + 1 == len(shifts):
                    shifts.append(end - (packet.dts if packet.pts is None else packet.pts) * tick)
                part = min(part + restarts, len(shifts) - 1)
            previous = packet.dts
            packet.dts += round(shifts[part] / tick)
        if packet.pts is not None:
            packet.pts += round(shifts[part] / tick)
        end = max(end, _end(packet))
        yield packet


def _end(packet: "av.Packet[Any]") -> Fraction:
    stamp = packet.dts if packet.pts is None else packet.pts
    return ((stamp or 0) + (packet.duration or 0)) * Fraction(packet.time_base or 0)


def _count_frames(container: InputContainer, stream: VideoStream, shifts: list[Fraction]) -> int:
    """Also extends `shifts`, and refuses a file that is shorter than its header says."""
    if not container.format.name.startswith(_WITH_DECLARED_LENGTH):
        return sum(bool(packet.size) for packet in shifted_packets(container, stream, shifts))
    count, end = 0, Fraction(0)
    for packet in container.demux():
        if packet.size:
            end = max(end, _end(packet) + shifts[0])
            count += packet.stream is stream and not packet.is_discard
    # Some containers count their length from 0, and others from their first packet.
    declared = Fraction(container.duration or 0, av.time_base) + min(shifts[0], Fraction(0))
    if container.format.name == "avi":  # whose length FFmpeg scales to what is left of the file
        declared = stream.frames * Fraction(stream.time_base or 0)
    if declared - end > max(_MAX_MISSING_SECONDS, 2 * end / max(count, 1)):
        raise DecodeError(f"is cut short: it ends after {float(end):.1f} of {float(declared):.1f} s. {_REMEDY}")
    return count


def _decode(path: Path, shifts: Sequence[Fraction], start: int) -> Iterator[Frame]:
    with open_container(path) as container:
        stream = _video_stream(container)
        tick = Fraction(stream.time_base or 1)
        nominal = 1 / Fraction(stream.guessed_rate) if stream.guessed_rate else DEFAULT_FRAME_SECONDS
        index, previous, step, following = 0, Fraction(-1), Fraction(0), Fraction(0)
        try:
            for frame, stamp in _stamped_frames(container, stream, shifts):
                if frame.is_corrupt:
                    raise DecodeError(f"is damaged at frame {index}. {_REMEDY}")
                duration = frame.duration * tick or nominal
                time = following if stamp is None else max(stamp * tick, Fraction(0))
                # The first of a run of repeated timestamps moves by half a frame, so that later ones keep their time.
                time, step = (time, duration / 2) if time > previous else (previous + step, duration)
                if index >= start:
                    yield Frame.of(_raster(frame, stream), path, index, time, duration)
                index, previous, following = index + 1, time, time + duration
        except av.FFmpegError as error:
            raise DecodeError(f"is damaged at frame {index} ({error.strerror}). {_REMEDY}") from None


def _stamped_frames(
    container: InputContainer, stream: VideoStream, shifts: Sequence[Fraction]
) -> Iterator[tuple[av.VideoFrame, int | None]]:
    """Each frame with its presentation timestamp, if it has one."""
    # Where B-frames have only decoding times, a frame's is that of the packet after which the decoder returned it.
    uses_dts = container.format.name in _WITHOUT_PRESENTATION_TIMES and stream.codec_context.has_b_frames
    has_begun = False  # a recording of a broadcast starts between two key frames, with some that cannot be decoded
    for packet in shifted_packets(container, stream, list(shifts)):
        has_begun |= packet.is_keyframe
        with nullcontext() if has_begun else suppress(av.InvalidDataError):
            for frame in stream.decode(packet):
                if has_begun or not frame.is_corrupt:
                    yield frame, frame.dts if uses_dts else frame.pts


def _display_width(width: int, stream: VideoStream) -> int:
    """The width at which the pixels are square, as a player shows them."""
    return max(round(width * (stream.sample_aspect_ratio or 1)), 1)


def _raster(frame: av.VideoFrame, stream: VideoStream) -> Raster:
    orientation = 1
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
        orientation = _ORIENTATIONS.get(tuple(np.rint(entries / max(np.abs(entries).max(), 1)).astype(int)), 1)
    name, bits = frame.format.name, frame.format.components[0].bits
    require_within_limits(width := _display_width(frame.width, stream), frame.height)
    convert = partial(frame.to_ndarray, width=width, height=frame.height, interpolation=EXACT_COLOURS)
    # A scientific camera's deep frames keep their values, to which the model's value range applies.
    if name.startswith(("gray", "gbr", "rgb", "bgr")) and bits in (9, 10, 12, 14, 16):
        pixels = convert(format=f"{'gray' if name.startswith('gray') else 'gbrp'}{bits}le")
        return Raster(pixels=np.atleast_3d(pixels).copy(), bits=bits, orientation=orientation)
    # FFmpeg assumes BT.601 where a video names no colour space. Players assume BT.709 for HD.
    is_untagged_hd = frame.colorspace == _UNSPECIFIED and (frame.width >= 1280 or frame.height > 576)
    pixels = convert(format="rgb24", src_colorspace=Colorspace.ITU709 if is_untagged_hd else None)
    return Raster(pixels=Image.fromarray(pixels), orientation=orientation)
