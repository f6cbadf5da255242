"""Which files a result becomes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from accelvision_common.inference.sinks import Sink
from c3dpo.arguments import PredictOptions
from c3dpo.outputs.scenes import Scene, file_labels, scenes_of
from c3dpo.outputs.tables import trc, write_points


def write_arrays(result: Mapping[str, NDArray[Any]], sink: Sink, options: PredictOptions) -> None:
    if "npz" in options.written:
        with sink.file("{}.npz") as scratch:
            np.savez(scratch, allow_pickle=False, **result)
    if "csv" in options.written:
        with sink.file("{}.csv") as scratch:
            write_points(scratch, result)


def write_animations(result: Mapping[str, NDArray[Any]], sink: Sink, options: PredictOptions) -> None:
    """A GLB and an MP4 for each clip, and a TRC for each track."""
    if options.animations:
        scenes = scenes_of(result)
        for scene, label in zip(scenes, file_labels([scene.clip for scene in scenes]), strict=False):
            _write_scene(scene, "{}" + label, sink, options)


def _write_scene(scene: Scene, stem: str, sink: Sink, options: PredictOptions) -> None:
    from c3dpo.outputs.glb import glb  # training needs neither their libraries nor the time to import them
    from c3dpo.outputs.video import write_video

    metric = scene.in_metres(options.subject_size)
    if "trc" in options.written:
        labels = file_labels([motion.track for motion in metric.motions], "track")
        for motion, label in zip(metric.motions, labels, strict=True):
            pattern = f"{stem}{label}.trc"
            sink.text(pattern, trc(metric, motion, sink.path(pattern).name))
    if "glb" in options.written:
        with sink.file(f"{stem}.glb") as scratch:
            scratch.write_bytes(glb(metric))
    if "mp4" in options.written:
        with sink.file(f"{stem}.mp4") as scratch:
            write_video(scratch, scene)
