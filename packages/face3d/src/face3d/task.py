"""What both kinds of network share."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor, nn

from accelvision_common.config.serialization import to_dict
from accelvision_common.data.samples import Batch
from accelvision_common.nn.encoders import create_encoder, local_weights_remedy
from accelvision_common.tracking.figures import Picture
from accelvision_common.training.schedules import build_optimizer
from accelvision_common.training.task import OptimizerSpec, Progress, Stage, Task, batch_norms
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.drawing import progress_sheet
from face3d.metrics import GOAL
from face3d.original.checkpoints import read_any
from face3d.outputs.meshes import coloured_glb
from face3d.rendering.scene import Mesh, Render, Scene
from face3d.schedules import lr_factor
from face3d.spec import FACE_MODEL, ModelSpec

_LOGGED_MESHES = 2


class FaceTask(Task):
    goal = GOAL
    helpers: ClassVar[tuple[str, ...]] = ("scene",)
    network: nn.Module

    def __init__(self, config: Config, data: FaceData) -> None:
        super().__init__()
        assert data.face_model is not None
        self.config, self.data = config, data
        self.spec = ModelSpec.of(config, data.face_model, *data.pixel_mappings)
        self.scene = Scene(data.face_model, self.spec.modes, config.camera)

    def optimizer(self, schedule: Callable[[Progress], float]) -> OptimizerSpec:
        return build_optimizer(self.network.parameters(), "adam", self.config.lr, schedule)

    def stages(self) -> list[Stage]:
        config = self.config
        stage = Stage(
            name="main",
            samples=self.data.train,
            optimizers={"network": self.optimizer(partial(lr_factor, config.schedule))},
            epochs=config.schedule.remaining_epochs,
            eval_modules=batch_norms(self.network) if config.network.freeze_bn else (),
            shuffle=config.shuffle,
        )
        return [stage]

    def picture(self, batch: Batch, mesh: Mesh, render: Render) -> Picture:
        """Of a batch of aligned crops."""
        shapes, colours = (values[:_LOGGED_MESHES].mT.cpu().numpy() for values in (mesh.shape, mesh.colours))
        meshes = [coloured_glb(*face, self.scene.model.triangles) for face in zip(shapes, colours, strict=True)]
        return Picture(progress_sheet(self.scene, batch, mesh, render), meshes=meshes)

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
        remedy = local_weights_remedy("network")
        encoder = partial(
            create_encoder, network.encoder, remedy=remedy, weights=network.weights, levels=network.levels
        )
        return {"network.backbone": lambda: encoder(pretrained=True)[0]} if network.pretrained else {}

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        """The face model stays this run's own, whichever the weights were trained with."""
        return {
            name: value for name, value in read_any(path).weights.items() if name != FACE_MODEL
        } | self.data.embedded_face_model
