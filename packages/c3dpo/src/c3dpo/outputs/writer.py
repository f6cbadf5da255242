"""Writes a result in the chosen formats."""

import numpy as np
from PIL import Image

from accelvision_common.api import Writer
from accelvision_common.console import say
from accelvision_common.data import spread
from accelvision_common.errors import require
from accelvision_common.inference import Sink
from c3dpo.arguments import ANIMATIONS, PredictOptions
from c3dpo.drawing import draw_shapes
from c3dpo.keypoints.reading import Poses
from c3dpo.lifting import Lifted
from c3dpo.outputs.scenes import Scene, file_labels, scenes_of
from c3dpo.outputs.tables import trc, write_points

_DRAWN_SAMPLES = 8


class PoseWriter(Writer[Poses, Lifted]):
    def __init__(self, options: PredictOptions) -> None:
        self.options, self.formats = options, options.written
        self.patterns = tuple(f"{{}}.{name}" for name in self.formats if name not in ANIMATIONS)

    def write(self, item: Poses, result: Lifted, sink: Sink) -> None:
        if "npz" in self.formats:
            with sink.file("{}.npz") as scratch:
                np.savez(scratch, allow_pickle=False, **result)
        if "csv" in self.formats:
            with sink.file("{}.csv") as scratch:
                write_points(scratch, result)
        if "png" in self.formats:
            sink.image("{}.png", draw_result(result))
        if "filled" in result and self.options.animations:
            scenes = scenes_of(result)
            for scene, label in zip(scenes, file_labels([scene.clip for scene in scenes]), strict=False):
                self._write_scene(scene, "{}" + label, sink)
        path, errors = sink.path(f"{{}}.{self.formats[0]}"), item.findings.errors
        for warning in item.findings.warnings:
            say(f"{path.name}: {warning}")
        require(not errors, "\n  ".join([f"{path} has NaN for the samples that could not be read:", *errors]))

    def _write_scene(self, scene: Scene, stem: str, sink: Sink) -> None:
        """One GLB and one MP4 for the clip, and one TRC for each track. Their libraries are slow to import."""
        metric = scene.in_metres(self.options.subject_size)
        if "trc" in self.formats:
            labels = file_labels([motion.track for motion in metric.motions], "track")
            for motion, label in zip(metric.motions, labels, strict=True):
                pattern = f"{stem}{label}.trc"
                sink.text(pattern, trc(metric, motion, sink.path(pattern).name))
        if "glb" in self.formats:
            from c3dpo.outputs.glb import glb

            with sink.file(f"{stem}.glb") as scratch:
                scratch.write_bytes(glb(metric))
        if "mp4" in self.formats:
            from c3dpo.outputs.video import write_video

            with sink.file(f"{stem}.mp4") as scratch:
                write_video(scratch, scene)


def draw_result(result: Lifted) -> Image.Image:
    shapes = result.get("camera_points", result["points"])
    rows = np.flatnonzero(np.isfinite(shapes).any((1, 2)))
    drawn = rows[spread(len(rows), _DRAWN_SAMPLES)] if len(rows) else [0]
    return draw_shapes(shapes[drawn], result["visible"][drawn], result["skeleton"].tolist())
