"""Training a network that gives coefficients, through the renderer."""

from collections.abc import Mapping

from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.nn.precision import float32
from accelvision_common.tracking.figures import Picture
from accelvision_common.training.task import Losses, Mean, Measures
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.fitting.losses import centring_prior, fitting_losses, identity_loss, landmark_loss
from face3d.methods.coefficients.arcface import ArcFace
from face3d.methods.coefficients.inference import CoefficientReconstructor
from face3d.methods.coefficients.network import CoefficientNetwork
from face3d.metrics import FaceScorer
from face3d.rendering.scene import Mesh, Render
from face3d.task import FaceTask


class CoefficientTask(FaceTask):
    helpers = ("scene", "arcface")

    def __init__(self, config: Config, data: FaceData) -> None:
        super().__init__(config, data)
        self.network = CoefficientNetwork(config.network, self.spec.modes, config.camera.size)
        self.arcface = ArcFace.read(config.arcface) if config.arcface and config.loss.feat else None
        if self.arcface is not None and config.fast:
            self.arcface.network.fold_norms()

    def forward(self, batch: Batch) -> Losses:
        photos = batch["image"] / 255
        return self._losses(batch, photos, *self._reconstruct(photos))

    def validate(self, batch: Batch) -> tuple[Measures, Losses]:
        mesh, render = FaceScorer(self._predictor().forward, self.scene).reconstruct(batch)
        return FaceScorer.measure(batch, mesh, render), self._losses(batch, batch["image"] / 255, mesh, render)

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        photos = batch["image"] / 255
        attention = batch["attention"] / 255
        color, _ = fitting_losses(self.config.loss, self.scene, *self._reconstruct(photos), photos, attention)
        return {"color": color.weight}

    def _reconstruct(self, photos: Tensor) -> tuple[Mesh, Render]:
        output = self.network(photos)
        with float32(output.device):
            mesh = self.scene.build(self.scene.split(output))
            return mesh, self.scene.render(mesh)

    def _losses(self, batch: Batch, photos: Tensor, mesh: Mesh, render: Render) -> Losses:
        weights, labels = self.config.loss, batch["landmarks"]
        color, priors = fitting_losses(weights, self.scene, mesh, render, photos, batch["attention"] / 255)
        losses: dict[str, Tensor | Mean] = {"color": color}
        if self.arcface is not None:
            drawn = self.arcface(render.image, labels if weights.align_by_labels else mesh.landmarks)
            losses["feat"] = weights.feat * identity_loss(drawn, self.arcface(photos, labels))
        losses["lm"] = weights.lm * landmark_loss(mesh.landmarks, labels, weights.lm_emphasis)
        if weights.centring:
            losses["centring"] = weights.centring * centring_prior(mesh.coefficients.id)
        return losses | priors

    def evaluate(self, batch: Batch) -> Measures:
        return FaceScorer(self._predictor().forward, self.scene).evaluate(batch)

    def _predictor(self) -> CoefficientReconstructor:
        return CoefficientReconstructor(self.network, self.spec, lambda: self.scene)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return FaceScorer.summarize(gathered)

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return FaceScorer.weighted_scores(gathered, weights)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        mesh, render = self._reconstruct(batch["image"] / 255)
        return {"faces": self.picture(batch, mesh, render)}
