"""Scores, all taken in the aligned crop."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.task import Measures, Sum
from face3d.landmarks import JAW
from face3d.losses import photometric_loss
from face3d.rendering.scene import Mesh, Render, Scene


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
        labels = batch["landmarks"]
        photometric = photometric_loss(render.image, batch["image"] / 255, render.inner_mask * batch["attention"] / 255)
        return {
            "distances": (mesh.landmarks - labels).norm(dim=2),
            "landmarks": labels,
            "face_size": (labels.amax(dim=1) - labels.amin(dim=1)).prod(dim=1).sqrt(),
            "photometric": Sum(torch.stack(list(photometric))),
        }

    @staticmethod
    def summarize(gathered: Mapping[str, Tensor]) -> dict[str, float]:
        distances, (total, weight) = gathered["distances"], gathered["photometric"].tolist()
        return {
            "landmark_error": distances.mean().item(),
            "inner_landmark_error": distances[:, JAW.stop :].mean().item(),
            "nme": 100 * (distances.mean(dim=1) / gathered["face_size"]).mean().item(),
            "photo_error": total / max(weight, 1),
            **_baseline(gathered["landmarks"]),
        }


def _baseline(labels: Tensor) -> dict[str, float]:
    """The error of not looking at the photo: each face of (N, 68, 2) gets the mean landmarks of the others."""
    if len(labels) < 2:
        return {}
    others = (labels.double().sum(dim=0) - labels) / (len(labels) - 1)
    return {"baseline_landmark_error": (others - labels).norm(dim=2).mean().item()}
