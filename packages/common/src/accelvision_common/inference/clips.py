"""`predict` on a video, an animation or a stack: a stream of frames in, NAME.mp4 and each frame's results out.

The video is encoded in short segments, each with a record of its frames, so that a stop loses only the last one.
"""

import json
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from accelvision_common.atomic import remove, replacing, write_text
from accelvision_common.console import say
from accelvision_common.data.clips import VIDEO_SUFFIXES, Clip, Frame
from accelvision_common.data.images import naming
from accelvision_common.data.stacks import open_stack
from accelvision_common.data.video import open_video
from accelvision_common.inference.batching import Job, max_batch_size
from accelvision_common.inference.journal import Journal, are_unchanged, stamps
from accelvision_common.inference.predictor import VIDEO, FrameRecord, Predictor, Tracker
from accelvision_common.inference.progress import Progress
from accelvision_common.inference.sinks import FRAMES, Sink
from accelvision_common.inference.threads import map_in_threads
from accelvision_common.inference.video_joining import join_segments
from accelvision_common.inference.video_writer import writing_video

_SEGMENT_SECONDS = 20  # of work
_SEGMENT_FRAMES = 1000  # whose records are in memory together
_NOMINAL_FPS = 25  # of a segment. The true times are set when the segments are joined


@dataclass(frozen=True, kw_only=True)
class _FrameJob(Job):
    frames: Sequence[Frame]


@dataclass(frozen=True)
class _Drawn:
    picture: Image.Image
    entry: dict[str, Any]
    """What its segment records of it."""


def open_clip(path: Path) -> Clip:
    return open_video(path) if path.suffix.lower() in VIDEO_SUFFIXES else open_stack(path)


def predict_clip(
    predictors: Sequence[Predictor[Any, Any]], sink: Sink, journal: Journal, split_threads: bool = False
) -> None:
    """`predictors` may work at the same time."""
    path = sink.source.path
    assert path is not None
    segments = _Segments(journal.workspace(sink), sink)
    with naming(sink.source.location):
        clip = open_clip(path)
        if segments.frames:
            say(f"Continuing {sink.source.name} from frame {segments.frames:,}")
        if isinstance(predictors[0], Tracker):
            drawn = _track_frames(predictors[0], clip.frames(segments.frames), sink, segments.last_record())
        else:
            drawn = _predict_frames(predictors, clip.frames(segments.frames), sink, split_threads)
        with Progress(sink.source.name, clip.count, segments.frames) as progress, closing(drawn):
            for first in drawn:
                segments.append(chain([first], drawn), progress)
        _write_whole(predictors[0], clip, segments, sink)
    remove(journal.workspace(sink))


def _write_whole(predictor: Predictor[Any, Any], clip: Clip, segments: "_Segments", sink: Sink) -> None:
    for earlier in sink.of_frame(0).folder.glob("*"):  # of a longer clip of this name
        if (
            (number := earlier.name.partition(".")[0]).isdecimal()
            and int(number) >= segments.frames
            and earlier.is_file()
        ):
            sink.outputs.discard(earlier)
    predictor.write_clip(map(_record, segments.entries()), sink)
    sink.summary[FRAMES] = {str(entry["index"]): entry["summary"] for entry in segments.entries() if entry["summary"]}
    timings = ((Fraction(entry["time"]), Fraction(entry["duration"])) for entry in segments.entries())
    with sink.file(VIDEO) as scratch:
        join_segments(scratch, segments.videos, timings, clip)


def _predict_frames(
    predictors: Sequence[Predictor[Any, Any]], frames: Iterator[Frame], sink: Sink, split_threads: bool
) -> Generator[_Drawn, None, None]:
    def work(predictor: Predictor[Any, Any], job: _FrameJob) -> list[_Drawn]:
        sinks = [sink.of_frame(frame.index, frame) for frame in job.frames]
        items = [predictor.read(one.source) for one in sinks]
        return list(map(partial(_finish, predictor), sinks, items, predictor.predict(items)))

    workers, device = [partial(work, predictor) for predictor in predictors], predictors[0].device
    with closing(map_in_threads(workers, _jobs(frames, predictors[0]), device, split_threads)) as batches:
        yield from chain.from_iterable(batches)


def _track_frames(
    predictor: Predictor[Any, Any], frames: Iterator[Frame], sink: Sink, previous: FrameRecord | None
) -> Generator[_Drawn, None, None]:
    assert isinstance(predictor, Tracker)
    for frame in frames:
        own = sink.of_frame(frame.index, frame)
        item = predictor.read(own.source)
        with torch.no_grad():
            drawn = _finish(predictor, own, item, predictor.track(item, float(frame.time), previous))
        previous = _record(json.loads(json.dumps(drawn.entry)))  # as it would be read back after a stop
        yield drawn


def _finish(predictor: Predictor[Any, Any], sink: Sink, item: Any, result: Any) -> _Drawn:
    frame, data = sink.source.content, predictor.write_frame(item, result, sink)
    entry = {
        "index": frame.index,
        "time": str(frame.time),
        "duration": str(frame.duration),
        "data": data,
        "summary": sink.summary,
        "files": stamps(sink),
    }
    return _Drawn(predictor.render(item, result), entry)


def _record(entry: Mapping[str, Any]) -> FrameRecord:
    return FrameRecord(entry["index"], float(Fraction(entry["time"])), entry["data"])


def _jobs(frames: Iterator[Frame], predictor: Predictor[Any, Any]) -> Iterator[_FrameJob]:
    for first in frames:
        width, height = first.decoded.size
        size = predictor.execution.batch_size or max_batch_size(width * height, predictor.device)
        batch = [first, *islice(frames, size - 1)]
        yield _FrameJob([frame.index for frame in batch], len(batch) * width * height, frames=batch)


class _Segments:
    """The finished parts of one clip's video. It begins with those that an earlier command left, if they still hold."""

    def __init__(self, folder: Path, sink: Sink) -> None:
        self._folder = folder
        self.videos: list[Path] = []
        self.frames = 0
        self._size: tuple[int, int] | None = None
        for video in map(self._video, count()):
            if not (video.exists() and video.with_suffix(".json").exists()):
                break
            record = json.loads(video.with_suffix(".json").read_bytes())
            if not all(are_unchanged(entry["files"], sink) for entry in record["frames"]):
                break
            self._add(video, tuple(record["size"]), len(record["frames"]))
        for later in self._folder.glob("[0-9]*.json"):
            if int(later.stem) >= len(self.videos):
                later.unlink()

    def append(self, drawn: Iterator[_Drawn], progress: Progress) -> None:
        """One more segment, from as many of `drawn` as its time allows."""
        first, video, entries, started = next(drawn), self._video(len(self.videos)), [], time.monotonic()
        size = self._size or first.picture.size
        with replacing(video) as scratch, writing_video(scratch, size, _NOMINAL_FPS) as write:
            for frame in chain([first], drawn):
                write(frame.picture)
                entries.append(frame.entry)
                progress.advance(1)
                if len(entries) >= _SEGMENT_FRAMES or time.monotonic() - started > _SEGMENT_SECONDS:
                    break
        write_text(video.with_suffix(".json"), json.dumps({"size": size, "frames": entries}))
        self._add(video, size, len(entries))

    def entries(self) -> Iterable[dict[str, Any]]:
        for video in self.videos:
            yield from json.loads(video.with_suffix(".json").read_bytes())["frames"]

    def last_record(self) -> FrameRecord | None:
        return next(map(_record, deque(self.entries(), maxlen=1)), None)

    def _video(self, number: int) -> Path:
        return self._folder / f"{number:06d}.mp4"

    def _add(self, video: Path, size: tuple[int, int], frames: int) -> None:
        self.videos.append(video)
        self._size, self.frames = size, self.frames + frames
