"""One face through a whole clip: a single identity, and its pose and expression in each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from accelvision_common.data.splits.index import spread
from face3d.detection.base import Detection
from face3d.face import HeadPose, fit_error
from face3d.fitting.fitter import MAX_SHARING, FaceFitter, Size
from face3d.morphable.face_model import Array
from face3d.outputs.gltf import Animation
from face3d.outputs.tables import Row, measures
from face3d.rendering.geometry import rotation_matrices

_BATCH = 32  # frames


@dataclass(frozen=True)
class Appearance:
    """Of a face in one frame."""

    frame: int
    time: float
    size: Size
    detection: Detection


@dataclass(frozen=True)
class Performance:
    appearances: Sequence[Appearance]
    identity: Tensor
    angles: Array
    expressions: Array
    fit_errors: Array
    """All three have a row for each of `appearances`."""

    @classmethod
    @torch.no_grad()
    def fit(cls, fitter: FaceFitter, appearances: Sequence[Appearance]) -> Self:
        detections, sizes = [one.detection for one in appearances], [one.size for one in appearances]
        chosen = spread(len(appearances), MAX_SHARING)
        identity = fitter.shared_identity([detections[index] for index in chosen], [sizes[index] for index in chosen])
        angles, expressions, errors = [], [], []
        for start in range(0, len(appearances), _BATCH):
            batch = detections[start : start + _BATCH]
            alignments, fit, _ = fitter.geometry(batch, sizes[start : start + _BATCH], identity)
            angles.append(fit.coefficients.angle)
            expressions.append(fit.coefficients.exp)
            for detection, alignment, landmarks in zip(batch, alignments, fit.landmarks.numpy(), strict=True):
                scale = alignment.matrix[0, 0] * fitter.scene.camera.face_scale
                errors.append(fit_error(alignment.to_photo(landmarks), detection, scale))
        return cls(appearances, identity, torch.cat(angles).numpy(), torch.cat(expressions).numpy(), np.array(errors))

    def rows(self, number: int, expression_names: Sequence[str]) -> Iterator[Row]:
        """Frame, time and this `number`, and then the values of `tables.columns`."""
        for one, angle, weights, error in zip(
            self.appearances, self.angles, self.expressions, self.fit_errors, strict=True
        ):
            named = dict(zip(expression_names, weights.tolist(), strict=False))
            values = measures(one.detection.confidence, float(error), HeadPose.of(angle), named)
            yield [one.frame, round(one.time, 4), number, *values]

    def animation(self, expression_count: int) -> Animation:
        """glTF's times must rise, and a clip may give two frames the same."""
        times, kept = np.unique(np.array([one.time for one in self.appearances], np.float32), return_index=True)
        rotations = rotation_matrices(torch.tensor(self.angles[kept])).numpy()
        return Animation(times.clip(min=0), rotations, self.expressions[kept, :expression_count])

    def clearest(self) -> Appearance:
        """The one to take the texture from: facing the camera, well fitted, and with little expression."""
        turn = np.degrees(np.hypot(self.angles[:, 0], self.angles[:, 1]))
        return self.appearances[int(np.argmin(turn / 5 + self.fit_errors + np.abs(self.expressions).sum(axis=1)))]
