"""A clip's video in short segments, each with a record of its frames, so that a stop loses only the last one."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from PIL import Image

from accelvision_common.atomic import replacing, write_text
from accelvision_common.inference.journal import are_unchanged
from accelvision_common.inference.progress import Progress
from accelvision_common.inference.sinks import Sink
from accelvision_common.inference.video_writer import writing_video

_SEGMENT_SECONDS = 20  # of work
_SEGMENT_FRAMES = 1000  # whose records are in memory together
_NOMINAL_FPS = 25  # of a segment. The true times are set when the segments are joined


@dataclass(frozen=True)
class DrawnFrame:
    picture: Image.Image
    entry: dict[str, Any]
    """What its segment records of it."""


class Segments:
    """The finished parts of one clip's video. It begins with those that an earlier command left, if they still hold."""

    def __init__(self, folder: Path, sink: Sink) -> None:
        self._folder = folder
        self.videos: list[Path] = []
        self.frames = 0
        self._size: tuple[int, int] | None = None
        for video in map(self._video, count()):
            if not (video.exists() and video.with_suffix(".json").exists()):
                break
            record = _record(video)
            if not all(are_unchanged(entry["files"], sink) for entry in record["frames"]):
                break
            self._add(video, tuple(record["size"]), len(record["frames"]))
        for later in self._folder.glob("[0-9]*.json"):
            if int(later.stem) >= len(self.videos):
                later.unlink()

    def append(self, drawn: Iterator[DrawnFrame], progress: Progress) -> None:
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

    def entries(self) -> Iterator[dict[str, Any]]:
        return chain.from_iterable(_record(video)["frames"] for video in self.videos)

    def last_entry(self) -> dict[str, Any] | None:
        return _record(self.videos[-1])["frames"][-1] if self.videos else None

    def _video(self, number: int) -> Path:
        return self._folder / f"{number:06d}.mp4"

    def _add(self, video: Path, size: tuple[int, int], frames: int) -> None:
        self.videos.append(video)
        self._size, self.frames = size, self.frames + frames


def _record(video: Path) -> Any:
    return json.loads(video.with_suffix(".json").read_bytes())
