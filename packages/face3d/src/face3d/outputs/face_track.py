"""One face through a whole clip: a single identity, and a pose and an expression for each frame."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch

from accelvision_common.data import spread
from accelvision_common.inference import FrameRecord
from face3d.detection.base import Detection
from face3d.detection.tracking import TrackingState
from face3d.face import HeadPose, fit_error
from face3d.fitting.fitter import MAX_IDENTITY_VIEWS, FaceFitter, Size
from face3d.morphable.face_model import Array
from face3d.outputs.tables import Row, table_row
from face3d.rendering.geometry import rotation_matrices

_BATCH_SIZE = 32  # frames


class Observation(NamedTuple):
    """A face in one frame."""

    frame: int
    time: float
    size: Size
    detection: Detection


class Animation(NamedTuple):
    times: Array
    """(frames,), in seconds, increasing."""
    rotations: Array
    """(frames, 3, 3)."""
    weights: Array
    """(frames, named expressions)."""


@dataclass(frozen=True)
class FaceTrack:
    """`angles`, `expressions` and `fit_errors` have a row for each observation."""

    observations: Sequence[Observation]
    identity: Array
    angles: Array
    expressions: Array
    fit_errors: Array

    @classmethod
    def fit(cls, fitter: FaceFitter, observations: Sequence[Observation]) -> Self:
        detections, sizes = [one.detection for one in observations], [one.size for one in observations]
        chosen = spread(len(observations), MAX_IDENTITY_VIEWS)
        identity = fitter.shared_identity([detections[index] for index in chosen], [sizes[index] for index in chosen])
        angles, expressions, errors = [], [], []
        for start in range(0, len(observations), _BATCH_SIZE):
            batch = detections[start : start + _BATCH_SIZE]
            alignments, fit, _ = fitter.geometry(batch, sizes[start : start + _BATCH_SIZE], identity)
            angles.append(fit.coefficients.angle)
            expressions.append(fit.coefficients.exp)
            for detection, alignment, landmarks in zip(batch, alignments, fit.landmarks.numpy(), strict=True):
                scale = alignment.matrix[0, 0] * fitter.scene.camera.face_scale
                errors.append(fit_error(alignment.to_image(landmarks), detection, scale))
        return cls(observations, identity, torch.cat(angles).numpy(), torch.cat(expressions).numpy(), np.array(errors))

    def rows(self, number: int, expression_names: Sequence[str]) -> Iterator[Row]:
        """Each row has the frame, the time and the track's `number`, and then the values of `tables.columns`."""
        for index, one in enumerate(self.observations):
            named = dict(zip(expression_names, self.expressions[index].tolist(), strict=False))
            error, pose = float(self.fit_errors[index]), HeadPose.of(self.angles[index])
            yield [one.frame, round(one.time, 4), number, *table_row(one.detection.confidence, error, pose, named)]

    def animation(self, expression_count: int) -> Animation:
        """Frames that repeat a timestamp are dropped, because glTF needs increasing times."""
        times, kept = np.unique(np.array([one.time for one in self.observations], np.float32), return_index=True)
        rotations = rotation_matrices(torch.tensor(self.angles[kept])).numpy()
        return Animation(times.clip(min=0), rotations, self.expressions[kept, :expression_count])

    def best_view(self) -> Observation:
        """The observation that gives the texture: frontal, well fitted, and with little expression."""
        degrees = np.degrees(np.hypot(self.angles[:, 0], self.angles[:, 1]))
        return self.observations[int(np.argmin(degrees / 5 + self.fit_errors + np.abs(self.expressions).sum(axis=1)))]


def fit_tracks(fitter: FaceFitter, frames: Iterable[FrameRecord]) -> Iterator[tuple[int, FaceTrack]]:
    """The number and the fit of each face that was tracked through these frames."""
    observations = defaultdict(list)
    for frame in frames:
        state = TrackingState.from_json(frame.data)
        for track in state.seen_at(frame.time):
            observations[track.number].append(Observation(frame.number, frame.time, state.size, track.detection))
    return ((number, FaceTrack.fit(fitter, own)) for number, own in observations.items())
