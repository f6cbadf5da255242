"""3D labels that are to be trained on."""

import numpy as np

from accelvision_common.data.splits.index import spread
from accelvision_common.errors import require
from c3dpo.keypoints.records import Keypoints

_SURVEYED = 500  # samples
_MIN_CORRELATION = 0.8


def require_camera_axes(keypoints: Keypoints) -> None:
    """Labels in a world's axes would teach depth along the wrong direction, and no score would say why."""
    absent = f"--labels-3d needs 3D labels, as points_3d or kp_loc_3d, and {keypoints.source} has none."
    require(keypoints.truth is not None, absent)
    assert keypoints.truth is not None
    shared = keypoints.visible & np.isfinite(keypoints.truth).all(-1)
    rows = np.flatnonzero(shared.sum(1) >= 3)
    require(len(rows), absent)
    correlations = []
    for row in rows[spread(len(rows), _SURVEYED)]:
        seen, labelled = (points[row, shared[row], :2] for points in (keypoints.points, keypoints.truth))
        seen, labelled = seen - seen.mean(0), labelled - labelled.mean(0)
        correlations.append((seen * labelled).sum() / max(np.linalg.norm(seen) * np.linalg.norm(labelled), 1e-12))
    require(
        np.median(correlations) >= _MIN_CORRELATION,
        f"The x and y of the 3D labels in {keypoints.source} do not match its 2D points. --labels-3d needs them in "
        "the camera's axes: x to the right, y down and z away, in any unit.",
    )
