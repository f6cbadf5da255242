"""Trains a coefficient network through the renderer."""

from torch import Tensor

from accelvision_common.api import Batch, Mean, Picture
from accelvision_common.nn import float32
from accelvision_common.training import Losses, Measures
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.fitting.losses import fitting_losses, landmark_loss
from face3d.methods.coefficients.arcface import ArcFace
from face3d.methods.coefficients.losses import centring_prior, identity_loss
from face3d.methods.coefficients.metrics import CoefficientScorer
from face3d.methods.coefficients.network import build_network
from face3d.rendering.scene import Mesh, Render
from face3d.task import FaceTask


class CoefficientTask(FaceTask):
    helpers = ("scene", "arcface")

    def __init__(self, config: Config, data: FaceData) -> None:
        super().__init__(config, data)
        self.network = build_network(self.spec)
        self.arcface = ArcFace.read(config.arcface) if config.arcface and config.loss.feat else None
        if self.arcface is not None and config.fast:
            self.arcface.network.fold_norms()

    def forward(self, batch: Batch) -> Losses:
        images = batch["image"] / 255
        return self._losses(batch, images, *self._reconstruct(images))

    def validate(self, batch: Batch) -> tuple[Measures, Losses]:
        scorer = self.scorer()
        mesh, render = scorer.reconstruct(batch)
        return scorer.measure(batch, mesh, render), self._losses(batch, batch["image"] / 255, mesh, render)

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        images = batch["image"] / 255
        attention = batch["attention"] / 255
        color, _ = fitting_losses(self.config.loss, self.scene, *self._reconstruct(images), images, attention)
        return {"color": color.weight}

    def _reconstruct(self, images: Tensor) -> tuple[Mesh, Render]:
        output = self.network(images)
        with float32(output.device):
            mesh = self.scene.build(self.scene.split(output))
            return mesh, self.scene.render(mesh)

    def _losses(self, batch: Batch, images: Tensor, mesh: Mesh, render: Render) -> Losses:
        weights, labels = self.config.loss, batch["landmarks"]
        color, priors = fitting_losses(weights, self.scene, mesh, render, images, batch["attention"] / 255)
        losses: dict[str, Tensor | Mean] = {"color": color}
        if self.arcface is not None:
            drawn = self.arcface(render.image, labels if weights.align_by_labels else mesh.landmarks)
            losses["feat"] = weights.feat * identity_loss(drawn, self.arcface(images, labels))
        losses["lm"] = weights.lm * landmark_loss(mesh.landmarks, labels, weights.lm_emphasis)
        if weights.centring:
            losses["centring"] = weights.centring * centring_prior(mesh.coefficients.id)
        return losses | priors

    def scorer(self) -> CoefficientScorer:
        """The crops are already aligned, so they go straight to the network and stay on its device."""
        return CoefficientScorer(lambda crops: self.network(crops / 255), self.scene)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        return self.draw(batch, *self._reconstruct(batch["image"] / 255))
