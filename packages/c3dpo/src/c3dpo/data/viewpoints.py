"""Estimates how varied the viewpoints are, from the 2D points alone.

A triangle of points looks smaller as it turns away, and its corners change their order when it is seen from behind. So
the first principal component of all triangles' signed areas is about the cosine of the angle to the subject's broadest
side.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from accelvision_common.data import spread
from c3dpo.keypoints.records import Keypoints

_SAMPLE_SIZE = 400  # samples
_EDGE_ON = 0.4  # of the broadest view's area. Of views from all around, a quarter are below it
_MIN_EDGE_ON = 0.05


@dataclass(frozen=True)
class Viewpoints:
    """The fraction of the samples that are seen from each direction."""

    facing: float
    edge_on: float
    opposite: float

    @property
    def is_one_sided(self) -> bool:
        """A side and its opposite show the same two dimensions, so they count as one."""
        return self.edge_on < _MIN_EDGE_ON

    def __str__(self) -> str:
        return f"{self.facing:.0%} from the broadest side, {self.edge_on:.0%} edge-on, {self.opposite:.0%} opposite"


def survey_viewpoints(keypoints: Keypoints) -> Viewpoints:
    """Uses the samples of the largest class that show the most points."""
    members, counts = keypoints.classes[1], keypoints.visible.sum(1)
    rows = np.flatnonzero(members == np.bincount(members).argmax())
    rows = rows[counts[rows] >= np.median(counts[rows])]
    sample = keypoints.select(rows[spread(len(rows), _SAMPLE_SIZE)])
    visible = sample.visible[..., None]
    centroids = sample.points.sum(1, keepdims=True) / visible.sum(1, keepdims=True, dtype=np.float32)
    offsets = visible * (sample.points - centroids)
    x, y = np.moveaxis(offsets / np.linalg.norm(offsets, axis=(1, 2), keepdims=True).clip(min=1e-12), 2, 0)
    products = (x @ x.T) * (y @ y.T) - (x @ y.T) * (y @ x.T)  # of two samples' areas, by the Binet-Cauchy identity
    areas = eigh(products, subset_by_index=[len(products) - 1] * 2, overwrite_a=True)[1][:, 0]
    areas /= max(np.quantile(abs(areas), 0.9), 1e-12)
    sides = sorted([float((areas >= _EDGE_ON).mean()), float((areas <= -_EDGE_ON).mean())])
    return Viewpoints(facing=sides[1], edge_on=float((abs(areas) < _EDGE_ON).mean()), opposite=sides[0])
