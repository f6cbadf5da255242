"""A result's video from its segments, with the timing and the sound of the clip that it was made from."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.video.stream import VideoStream

from accelvision_common.data.clips import Clip
from accelvision_common.data.raster import DecodeError
from accelvision_common.data.video import open_container, start_of

_COPIED_SOUND = ("aac", "mp3", "ac3", "eac3", "alac", "opus")  # what players take in an MP4; the rest becomes AAC
_AAC_RATE = 48_000  # Hz
_MIN_TICKS = 10_000  # a second, as FFmpeg's MP4 writer would choose

_Packets = Iterator["av.Packet[Any]"]
Timing = tuple[Fraction, Fraction]
"""A frame's time and duration, in seconds."""


def join_segments(path: Path, segments: Sequence[Path], timings: Iterable[Timing], clip: Clip) -> None:
    """`segments` are of `writing_video`, all of one size. Their packets are copied, so nothing is encoded twice."""
    with ExitStack() as stack:
        output = stack.enter_context(av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"}))
        with open_container(segments[0]) as first:
            video = output.add_stream_from_template(first.streams.video[0])
        video.codec_context.sample_aspect_ratio = clip.pixel_aspect
        tick = Fraction(1, clip.time_base.denominator)
        video.time_base = tick = tick / -(-_MIN_TICKS // tick.denominator)
        tracks = [_pictures(segments, timings, video, tick)]
        for number in range(_sound_tracks(clip)):
            tracks.append(_sound(stack.enter_context(open_container(clip.path)), number, output))
        for packet in heapq.merge(*tracks, key=lambda packet: (packet.dts or 0) * packet.time_base):
            output.mux(packet)


def _pictures(segments: Sequence[Path], timings: Iterable[Timing], stream: VideoStream, tick: Fraction) -> _Packets:
    timing = iter(timings)
    for segment in segments:
        with open_container(segment) as container:
            for packet in container.demux():
                if packet.size:
                    time, duration = next(timing)
                    packet.stream, packet.time_base = stream, tick
                    packet.pts = packet.dts = round(time / tick)
                    packet.duration = round(duration / tick)
                    yield packet


def _sound_tracks(clip: Clip) -> int:
    if not clip.has_sound:
        return 0
    with open_container(clip.path) as container:
        return len(_known_sound(container))


def _known_sound(container: InputContainer) -> list[AudioStream]:
    """Phones add a track of spatial sound, which FFmpeg cannot read, beside the ordinary one."""
    return [stream for stream in container.streams.audio if stream.codec_context is not None]


def _sound(container: InputContainer, number: int, output: OutputContainer) -> _Packets:
    """Adds the stream at once, as all must be there before the first packet."""
    source = _known_sound(container)[number]
    if source.codec_context.codec.canonical_name in _COPIED_SOUND and container.format.name != "avi":
        return _copied(container, source, output.add_stream_from_template(source))
    layout = "mono" if source.channels == 1 else "stereo"
    return _encoded(container, source, output.add_stream("aac", _AAC_RATE, layout=layout))


def _copied(container: InputContainer, source: AudioStream, stream: AudioStream) -> _Packets:
    for packet in container.demux(source):
        if packet.size and packet.pts is not None:
            packet.pts = packet.dts = packet.pts - round(start_of(container) / packet.time_base)
            packet.stream = stream
            yield packet


def _encoded(container: InputContainer, source: AudioStream, stream: AudioStream) -> _Packets:
    """Timed by the count of samples from the first one's time, as many containers' further times are rough."""
    start = max((source.start_time or 0) * Fraction(source.time_base or 1) - start_of(container), Fraction(0))
    try:
        for frame in container.decode(source):
            frame.pts, frame.time_base = round(start * frame.sample_rate), Fraction(1, frame.sample_rate)
            start += frame.samples * frame.time_base
            yield from stream.encode(frame)
        yield from stream.encode()
    except av.FFmpegError as error:
        raise DecodeError(f"has damaged sound ({error.strerror})") from None
