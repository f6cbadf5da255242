"""Initialises the mean shape with the rigid shape that best explains all views (Tomasi and Kanade).

The solution is in closed form, so all views agree on which way it faces. Gradient descent from a flat shape decides
that separately for each range of views, and cannot recover if some of them end up mirrored.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from accelvision_common.api import Batch
from c3dpo.geometry.normalization import Normalization
from c3dpo.geometry.transforms import masked_mean
from c3dpo.methods.factorization.lifter import Lifter

Array = NDArray[np.float64]

_IMPUTATION_ROUNDS = 30
_MAX_STRETCH = 2.0  # of the squared length of an axis, beyond what views from all sides would imply


def rigid_shape(views: Array, visible: NDArray[np.bool_]) -> Array:
    """(3, N) from normalised views (S, 2, N), of which the points that are not `visible` (S, N) are ignored."""
    known = visible.repeat(2, axis=0)
    rows = np.where(known, views.reshape(len(known), -1), 0)
    for _ in range(1 if known.all() else _IMPUTATION_ROUNDS):
        centres = rows.mean(1, keepdims=True)
        axes = np.linalg.eigh((rows - centres).T @ (rows - centres)).eigenvectors[:, -3:]
        axes = np.pad(axes, ((0, 0), (3 - axes.shape[1], 0)))  # fewer than three points give fewer axes
        cameras = (rows - centres) @ axes
        rows = np.where(known, rows, cameras @ axes.T + centres)
    lengths = np.sqrt(3 * np.square(cameras).mean(0)) + 1e-9  # a rotation's entries have a mean square of 1/3
    shape: Array = _metric_upgrade(cameras / lengths) @ (lengths[:, None] * axes.T)
    return shape


def _metric_upgrade(cameras: Array) -> Array:
    """The change of a shape's axes under which these pairs of rows (2 S, 3) are closest to orthonormal."""
    x, y = cameras[0::2], cameras[1::2]
    products = np.concatenate([a[:, :, None] * b[:, None] for a, b in ((x, x), (y, y), (x, y), (y, x))])
    wanted = np.repeat([1.0, 0.0], 2 * len(x))
    values, vectors = np.linalg.eigh(np.linalg.lstsq(products.reshape(-1, 9), wanted)[0].reshape(3, 3))
    upgrade: Array = vectors.T / np.sqrt(values.clip(min=1 / _MAX_STRETCH))[:, None]
    return upgrade


@torch.no_grad()
def start_from_rigid_shapes(lifter: Lifter, batch: Batch) -> None:
    """Sets the mean shape of each class from these views. 3D labels, if any, decide the sign of its depth."""
    points, visible, class_mask = batch["points"], batch["visible"], batch["class_mask"]
    norm = Normalization.fit(lifter.normalize, lifter.camera.projection, points, visible, batch.get("intrinsics"))
    views, mean_shape = norm.normalize(points, visible).double(), lifter.basis.bias.view(3, -1)
    for mask in class_mask.unique(dim=0):
        rows = (class_mask == mask).all(1)
        shape = torch.from_numpy(rigid_shape(views[rows][..., mask].numpy(), visible[rows][:, mask].numpy())).float()
        if "truth" in batch:
            truth, defined = batch["truth"][rows][..., mask], batch["defined"][rows][:, mask]
            centred = (truth - masked_mean(truth, defined)) * defined[:, None]
            shape[2] *= -1 if torch.linalg.det(centred @ shape.T).sign().sum() < 0 else 1
        mean_shape[:, mask] = shape
