"""Training a network that finds landmarks. No step renders, so a step costs only the network."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from accelvision_common.data.samples import Batch
from accelvision_common.media.arrays import to_image, to_tensor
from accelvision_common.tracking.figures import Picture
from accelvision_common.training.schedules import build_optimizer
from accelvision_common.training.task import Losses, Measures, OptimizerSpec, Progress
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.fitting.losses import LANDMARK_LOSSES, vote_losses
from face3d.geometry.windows import Window
from face3d.methods.landmarks.inference import LandmarkReconstructor
from face3d.methods.landmarks.metrics import GOAL, search_warnings
from face3d.methods.landmarks.network import LandmarkNetwork
from face3d.methods.landmarks.samples import TrainingWindows
from face3d.rendering.coefficients import Coefficients
from face3d.spec import LandmarkSpec
from face3d.task import FaceTask

_WEIGHT_DECAY = 0.05


class LandmarkTask(FaceTask):
    goal = GOAL
    network: LandmarkNetwork

    def __init__(self, config: Config, data: FaceData) -> None:
        super().__init__(config, data)
        assert isinstance(data.train, TrainingWindows)
        self._windows, settings = data.train, config.landmarks
        offsets = tuple(tuple(round(value, 4) for value in row) for row in data.train.offsets.tolist())
        self.spec = replace(self.spec, landmarks=LandmarkSpec(size=settings.size, jaw=settings.jaw, offsets=offsets))
        self.network = LandmarkNetwork(config.network, settings.size)
        self._frozen = self.network.early_parameters(settings.frozen_levels)

    def optimizer(self, schedule: Callable[[Progress], float]) -> OptimizerSpec:
        trained = [parameter for name, parameter in self.network.named_parameters() if name not in self._frozen]
        return build_optimizer(
            trained, "adamw", self.config.lr, schedule, weight_decay=_WEIGHT_DECAY, betas=(0.9, 0.99)
        )

    def precompute(self) -> None:
        self._windows.precompute()

    def forward(self, batch: Batch) -> Losses:
        votes = self.network.vote(batch["image"] / 255)
        return vote_losses(votes, self.network.cells, batch["landmarks"], batch["is_face"])

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        return dict.fromkeys(LANDMARK_LOSSES, batch["is_face"].sum())

    def evaluate(self, batch: Batch) -> Measures:
        return self._predictor().own_scorer().evaluate(batch)

    def _predictor(self) -> LandmarkReconstructor:
        return LandmarkReconstructor(self.network, self.spec, lambda: self.scene)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return self._predictor().own_scorer().summarize(gathered)

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        return self._predictor().own_scorer().weighted_scores(gathered, weights)

    def warnings(self, scores: Mapping[str, float]) -> list[str]:
        return search_warnings(scores)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        """From where the labels are, so that a face is drawn before the network can find it."""
        predictor, device = self._predictor(), batch["image"].device
        photos = batch.get("photo", batch["image"])
        labels = torch.stack([faces[0] for faces in batch["photo_faces"]]) if "photo" in batch else batch["landmarks"]
        faces, in_crops = [], []
        for photo, points in zip(map(to_image, photos), labels.cpu().numpy(), strict=True):
            faces.append(face := predictor.fitter.face(photo, predictor.finder.settle(photo, Window.of(points))))
            in_crops.append([face.alignment.to_crop(one).tolist() for one in (points, face.landmarks)])
        given, predicted = torch.tensor(in_crops).unbind(1)
        parts = [
            torch.stack([torch.tensor(face.coefficients[name]) for face in faces]) for name in Coefficients._fields
        ]
        mesh = self.scene.build(Coefficients(*(part.to(device) for part in parts)))._replace(landmarks=predicted)
        crops = {"image": torch.stack([to_tensor(face.crop) for face in faces]), "landmarks": given}
        return {"faces": self.picture(crops, mesh, self.scene.render(mesh))}
