"""What a predictor does for a clip: each frame as it comes, and the files about all of them."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from accelvision_common.inference.predictor import FrameRecord
from accelvision_common.inference.sinks import Sink
from accelvision_common.io.spreadsheet import write_csv
from face3d.detection.tracking import Track, advance
from face3d.face import Face
from face3d.outputs.performance import Appearance, Performance
from face3d.outputs.tables import Row, columns

if TYPE_CHECKING:
    from face3d.predict import FaceReconstructor, Photo

TABLE = "{}.csv"

_SEARCH_INTERVAL = 0.5  # seconds between searches for new faces, while others are being followed
_MIN_FRAMES = 3  # of a face that gets a GLB


class TrackedFaces(list[Face]):
    """A frame's faces, with all that the next frame builds on, as plain values."""

    state: dict[str, Any]


def track(predictor: "FaceReconstructor", photo: "Photo", time: float, previous: FrameRecord | None) -> TrackedFaces:
    """Each face is drawn with the identity of its first frame. `write_clip` finds a better one from them all."""
    state: dict[str, Any] = previous.data if previous else {"tracks": [], "numbered": 0, "searched": time}
    tracks = [Track.from_json(one) for one in state["tracks"]]
    visible = [one.detection.points for one in tracks if previous and one.time == previous.time]
    found = predictor.follow(photo.image, visible) if visible else []
    searches = len(found) < max(len(visible), 1) or time - state["searched"] >= _SEARCH_INTERVAL
    tracks = advance(tracks, found + predictor.locate(photo) if searches else found, time, state["numbered"])

    faces = TrackedFaces()
    for place, one in enumerate(tracks):
        if one.time == time:
            identity = None if one.identity is None else torch.tensor(one.identity)
            faces.append(predictor.fitter.face(photo.image, one.detection, identity))
            tracks[place] = replace(one, identity=faces[-1].coefficients["id"].tolist())
    faces.state = {
        "tracks": [one.to_json() for one in tracks],
        "numbered": max([state["numbered"], *(one.number + 1 for one in tracks)]),
        "searched": time if searches else state["searched"],
        "size": photo.image.size,
    }
    return faces


def write_clip(predictor: "FaceReconstructor", frames: Iterable[FrameRecord], sink: Sink) -> None:
    appearances = defaultdict(list)
    for frame in frames:
        for one in map(Track.from_json, frame.data["tracks"]):
            if one.time == frame.time:
                appearances[one.number].append(
                    Appearance(frame.number, frame.time, tuple(frame.data["size"]), one.detection)
                )

    model, rows = predictor.scene.model, list[Row]()
    for number, seen in appearances.items():
        performance = Performance.fit(predictor.fitter, seen)
        rows += performance.rows(number, model.expression_names)
        if len(seen) >= _MIN_FRAMES:
            _write_head(predictor, performance, sink, f"{{}}.track{number}.glb")
    with sink.file(TABLE) as scratch:
        write_csv(scratch, ["frame", "time", "face", *columns(model)], sorted(rows))


def _write_head(predictor: "FaceReconstructor", performance: Performance, sink: Sink, pattern: str) -> None:
    from accelvision_common.media.video.opening import open_clip  # photos need no PyAV

    assert sink.source.path is not None
    clearest = performance.clearest()
    with closing(open_clip(sink.source.path).frames(clearest.frame)) as frames:  # type: ignore[type-var]
        photo = predictor.read_image(sink.of_frame(clearest.frame, next(frames)).source)
    with torch.no_grad():
        face = predictor.fitter.face(photo, clearest.detection, performance.identity)
    animation = performance.animation(len(predictor.scene.model.expression_names))
    with sink.file(pattern) as scratch:
        scratch.write_bytes(predictor.writer.glb(face, photo, animation))
