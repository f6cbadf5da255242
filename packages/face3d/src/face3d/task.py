"""Face reconstruction as a task for the engine."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from accelvision_common.data.samples import Batch
from accelvision_common.optim import build_optimizer
from accelvision_common.precision import float32
from accelvision_common.settings import to_dict
from accelvision_common.task import Goal, Losses, Mean, Measures, Picture, Stage, Task, batch_norms
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.drawing import progress_sheet
from face3d.losses import centring_prior, fitting_losses, identity_loss, landmark_loss
from face3d.meshes.files import coloured_glb
from face3d.metrics import FaceScorer
from face3d.model.arcface import ArcFace
from face3d.model.network import CoefficientNetwork, build_backbone
from face3d.model.spec import FACE_MODEL, ModelSpec
from face3d.original.checkpoints import read_any
from face3d.predict import FaceReconstructor
from face3d.rendering.scene import Mesh, Render, Scene
from face3d.schedules import lr_factor

_LOGGED_MESHES = 2


class Face3D(Task):
    goal = Goal("landmark_error", higher_is_better=False)
    helpers = ("scene", "arcface")

    def __init__(self, config: Config, data: FaceData) -> None:
        super().__init__()
        assert data.face_model is not None
        self.config, self.data = config, data
        self.spec = ModelSpec.of(config, data.face_model, *data.pixel_mappings)
        self.network = CoefficientNetwork(
            replace(config.network, pretrained=False), self.spec.modes, config.camera.size
        )
        self.scene = Scene(data.face_model, self.spec.modes, config.camera)
        self.arcface = ArcFace.read(config.arcface) if config.arcface and config.loss.feat else None
        if self.arcface is not None and config.fast:
            self.arcface.network.fold_norms()

    def stages(self) -> list[Stage]:
        config = self.config
        schedule = partial(lr_factor, config.schedule)

        stage = Stage(
            name="main",
            samples=self.data.train,
            optimizers={"network": build_optimizer(self.network.parameters(), "adam", config.lr, schedule)},
            epochs=config.schedule.remaining_epochs,
            eval_modules=batch_norms(self.network) if config.network.freeze_bn else (),
            shuffle=config.shuffle,
        )
        return [stage]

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

    def _predictor(self) -> FaceReconstructor:
        return FaceReconstructor(self.network, self.spec, lambda: self.scene)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return FaceScorer.summarize(gathered)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        mesh, render = self._reconstruct(batch["image"] / 255)
        shapes, colours = (values[:_LOGGED_MESHES].mT.cpu().numpy() for values in (mesh.shape, mesh.colours))
        meshes = [coloured_glb(*face, self.scene.model.triangles) for face in zip(shapes, colours, strict=True)]
        return {"faces": Picture(progress_sheet(self.scene, batch, mesh, render), meshes=meshes)}

    def model_settings(self) -> dict[str, Any]:
        return dict(to_dict(self.spec))

    def weights(self) -> dict[str, Tensor]:
        return super().weights() | self.data.embedded_face_model

    def statistics(self) -> list[Tensor]:
        return [
            buffer for buffer in super().statistics() if buffer is not self.data.embedded_face_model.get(FACE_MODEL)
        ]

    def pretrained_parts(self) -> dict[str, Callable[[], nn.Module]]:
        network = self.config.network
        return {"network.backbone": lambda: build_backbone(network)[0]} if network.pretrained else {}

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        """The face model stays this run's own, whichever the weights were trained with."""
        return {
            name: value for name, value in read_any(path).weights.items() if name != FACE_MODEL
        } | self.data.embedded_face_model
