"""Scores, all taken in the aligned crop."""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.training.task import Goal, Measures, SampleScores, Sum
from face3d.drawing import COMPARED, composited, cut_outs, dotted, to_images
from face3d.fitting.losses import photometric_loss
from face3d.geometry.landmarks import JAW
from face3d.rendering.scene import Mesh, Render, Scene

GOAL = Goal("landmark_error", higher_is_better=False)


class FaceScorer:
    def __init__(self, forward: Callable[[Batch], Tensor], scene: Scene) -> None:
        """`forward` is the predictor's."""
        self._forward, self._scene = forward, scene

    def evaluate(self, batch: Batch) -> Measures:
        return self.measure(batch, *self.reconstruct(batch))

    def reconstruct(self, batch: Batch) -> tuple[Mesh, Render]:
        mesh = self._scene.build(self._scene.split(self._forward(batch)))
        return mesh, self._scene.render(mesh)

    @staticmethod
    def measure(batch: Batch, mesh: Mesh, render: Render) -> Measures:
        photometric = photometric_loss(render.image, batch["image"] / 255, render.inner_mask * batch["attention"] / 255)
        return {**landmark_measures(mesh.landmarks, batch["landmarks"]), "photometric": Sum(torch.stack(photometric))}

    @staticmethod
    def summarize(gathered: Mapping[str, Tensor]) -> dict[str, float]:
        total, weight = gathered["photometric"].tolist()
        return {
            **{name: values.mean().item() for name, values in FaceScorer.score_samples(gathered).columns.items()},
            "photo_error": total / max(weight, 1),
        } | baseline("landmark_error", gathered["landmarks"])

    @staticmethod
    def weighted_scores(gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return weighted_means(FaceScorer.score_samples(gathered).columns, ("landmark_error", "nme"), weights)

    @staticmethod
    def score_samples(gathered: Mapping[str, Tensor]) -> SampleScores:
        distances = gathered["distances"]
        columns = {
            "landmark_error": distances.mean(dim=1),
            "inner_landmark_error": distances[:, JAW.stop :].mean(dim=1),
            "nme": 100 * distances.mean(dim=1) / gathered["face_size"],
        }
        return SampleScores(columns, GOAL)

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> dict[str, Image.Image]:
        batch = load(row)
        [crop], (mesh, render) = to_images(batch["image"]), self.reconstruct(batch)
        labels, predicted = (points[0].cpu().numpy() for points in (batch["landmarks"], mesh.landmarks))
        return {COMPARED: dotted(crop, labels, predicted), "render": composited(crop, cut_outs(render)[0])}


def landmark_measures(predicted: Tensor, labels: Tensor) -> dict[str, Tensor]:
    """A row for each face. Both are (B, 68, 2)."""
    return {
        "distances": (predicted - labels).norm(dim=2),
        "landmarks": labels,
        "face_size": (labels.amax(dim=1) - labels.amin(dim=1)).prod(dim=1).sqrt(),
    }


def weighted_means(columns: Mapping[str, Tensor], names: Sequence[str], weights: Tensor) -> dict[str, Tensor]:
    """The mean of each named column (faces,) under each row of `weights` (resamples, faces)."""
    return {name: weights.double() @ columns[name].double() / weights.sum(dim=1) for name in names}


def baseline(name: str, labels: Tensor, limit: float = math.inf) -> dict[str, float]:
    """The error, up to `limit`, of giving each face of (N, 68, 2) the mean landmarks of the others."""
    if len(labels) < 2:
        return {}
    others = (labels.double().sum(dim=0) - labels) / (len(labels) - 1)
    return {f"baseline_{name}": (others - labels).norm(dim=2).mean(dim=1).clamp(max=limit).mean().item()}
