"""Scores a coefficient network on aligned crops."""

from collections.abc import Callable, Mapping

import torch
from PIL import Image
from torch import Tensor

from accelvision_common.api import Batch
from accelvision_common.training import Measures, SampleScores, Sum
from face3d.drawing import COMPARISON_TITLE, composite, draw_points, to_images, to_rgba
from face3d.fitting.losses import photometric_loss
from face3d.metrics import GOAL, landmark_errors, landmark_measures, summarize, weighted_means
from face3d.predict import FaceReconstructor
from face3d.rendering.scene import Mesh, Render, Scene


class CoefficientScorer:
    def __init__(self, predict: Callable[[Tensor], Tensor], scene: Scene) -> None:
        """`predict` maps uint8 crops (B, 3, S, S) to their coefficients."""
        self._predict, self._scene = predict, scene

    def evaluate(self, batch: Batch) -> Measures:
        return self.measure(batch, *self.reconstruct(batch))

    def reconstruct(self, batch: Batch) -> tuple[Mesh, Render]:
        mesh = self._scene.build(self._scene.split(self._predict(batch["image"])))
        return mesh, self._scene.render(mesh)

    def measure(self, batch: Batch, mesh: Mesh, render: Render) -> Measures:
        photometric = photometric_loss(render.image, batch["image"] / 255, render.inner_mask * batch["attention"] / 255)
        return {**landmark_measures(mesh.landmarks, batch["landmarks"]), "photometric": Sum(torch.stack(photometric))}

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return summarize(gathered)

    @staticmethod
    def weighted_scores(gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return weighted_means(landmark_errors(gathered), ("landmark_error", "nme"), weights)

    def score_samples(self, gathered: Mapping[str, Tensor]) -> SampleScores:
        return SampleScores(landmark_errors(gathered), GOAL)

    def draw_sample(self, row: int, load: Callable[[int], Batch]) -> dict[str, Image.Image]:
        batch = load(row)
        [crop], (mesh, render) = to_images(batch["image"]), self.reconstruct(batch)
        labels, predicted = (points[0].cpu().numpy() for points in (batch["landmarks"], mesh.landmarks))
        return {COMPARISON_TITLE: draw_points(crop, labels, predicted), "render": composite(crop, to_rgba(render)[0])}


def build_scorer(predictor: FaceReconstructor) -> CoefficientScorer:
    def predict(crops: Tensor) -> Tensor:
        [output] = predictor.run([{predictor.pipeline.input_name: crops.cpu().numpy()}])
        return torch.from_numpy(output).to(crops.device)

    return CoefficientScorer(predict, predictor.scene)
