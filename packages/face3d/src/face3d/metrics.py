"""The scores that both methods have. All are measured in the aligned crop."""

import math
from collections.abc import Mapping, Sequence

from torch import Tensor

from accelvision_common.api import Goal
from face3d.geometry.landmarks import JAW

GOAL = Goal("landmark_error", higher_is_better=False)


def landmark_measures(predicted: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """A row for each face. Both arguments are (B, 68, 2)."""
    return {
        "distances": (predicted - labels).norm(dim=2),
        "landmarks": labels,
        "face_size": (labels.amax(dim=1) - labels.amin(dim=1)).prod(dim=1).sqrt(),
    }


def landmark_errors(gathered: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each face's scores, from the rows of `landmark_measures`."""
    distances = gathered["distances"]
    return {
        "landmark_error": distances.mean(dim=1),
        "inner_landmark_error": distances[:, JAW.stop :].mean(dim=1),
        "nme": 100 * distances.mean(dim=1) / gathered["face_size"],
    }


def summarize(gathered: Mapping[str, Tensor]) -> dict[str, float]:
    total, weight = gathered["photometric"].tolist()
    return {
        **{name: values.mean().item() for name, values in landmark_errors(gathered).items()},
        "photo_error": total / max(weight, 1),
        **baseline("landmark_error", gathered["landmarks"]),
    }


def weighted_means(columns: Mapping[str, Tensor], names: Sequence[str], weights: Tensor) -> dict[str, Tensor]:
    """The mean of each named column (faces,) under each row of `weights` (resamples, faces)."""
    return {name: weights.double() @ columns[name].double() / weights.sum(dim=1) for name in names}


def baseline(name: str, labels: Tensor, limit: float = math.inf) -> dict[str, float]:
    """The error, capped at `limit`, of giving each face of (N, 68, 2) the mean landmarks of the others."""
    if len(labels) < 2:
        return {}
    others = (labels.double().sum(dim=0) - labels) / (len(labels) - 1)
    return {f"baseline_{name}": (others - labels).norm(dim=2).mean(dim=1).clamp(max=limit).mean().item()}
