"""C3DPO as a task for the engine."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.data.samples import Batch, fixed_keys, spread
from accelvision_common.errors import require
from accelvision_common.optim import build_optimizer
from accelvision_common.settings import to_dict
from accelvision_common.task import Goal, Losses, Mean, Measures, Picture, Stage, Task, batch_norms
from c3dpo import losses
from c3dpo.config import Config
from c3dpo.data.dataset import KeypointData
from c3dpo.drawing import draw_shapes, point_cloud
from c3dpo.metrics import ShapeScorer
from c3dpo.model.frame import Frame
from c3dpo.model.geometry import random_rotations, random_z_rotations, transform
from c3dpo.model.rigid_shape import rigid_shape
from c3dpo.model.spec import ModelSpec
from c3dpo.original.checkpoints import read_any
from c3dpo.predict import PoseLifter
from c3dpo.schedules import lr_factor

_CLOUDS = 4
_FACTORIZED = 10_000  # views


class Rotations(NamedTuple):
    """The random part of a step. Each is (B, 3, 3), but `canonical` has that many for each of its samples."""

    in_plane: Tensor | None
    twin_in_plane: Tensor | None
    canonical: Tensor | None


class C3DPO(Task):
    def __init__(self, config: Config, data: KeypointData) -> None:
        super().__init__()
        self.config, self.data, self.spec = config, data, data.spec
        self.lifter, self.canonicalizer = self.spec.lifter(), self.spec.canonicalizer()
        # Neither needs 3D labels. Hidden points test more, but only a model that was taught to find them.
        self.goal = Goal("hidden_error" if config.augment.occlusion else "reprojection_error", higher_is_better=False)
        self.incidence: Tensor
        self.register_buffer("incidence", _incidence(self.spec), persistent=False)
        self._rigid = False
        if self._begins_rigid:
            self._start_from_rigid_shapes()

    def stages(self) -> list[Stage]:
        """A basis that is free from the start can explain a back view as a front view of the mirrored shape.

        Training never gets out of that. While the shape is held rigid, only the camera can explain the views.
        """
        config, lifter = self.config, self.lifter
        shaping = {*lifter.basis.parameters(), *lifter.factorizer.coefficients.parameters()}
        rigid = [parameter for parameter in lifter.parameters() if parameter not in shaping]
        main = self._stage("main", list(self.parameters()), config.schedule.epochs)
        return [self._stage("rigid", rigid, config.schedule.rigid_epochs), main] if self._begins_rigid else [main]

    @property
    def _begins_rigid(self) -> bool:
        return self.config.schedule.rigid_epochs > 0 and self.config.init is None

    @torch.no_grad()
    def _start_from_rigid_shapes(self) -> None:
        """Make the mean shape that of the training views, class by class."""
        samples = self.data.train
        batch = samples.batch(fixed_keys(spread(len(samples), _FACTORIZED)))
        points, visible, class_mask = batch["points"], batch["visible"], batch["class_mask"]
        frame = Frame.fit(self.spec.normalize, self.spec.camera.projection, points, visible, batch.get("intrinsics"))
        views, mean_shape = frame.normalize(points, visible).double(), self.lifter.basis.bias.view(3, -1)
        for mask in class_mask.unique(dim=0):
            rows = (class_mask == mask).all(1)
            shape = rigid_shape(views[rows][..., mask].numpy(), visible[rows][:, mask].numpy())
            mean_shape[:, mask] = torch.from_numpy(shape).float()

    def _stage(self, name: str, parameters: list[nn.Parameter], epochs: int) -> Stage:
        schedule, config = self.config.schedule, self.config.optimizer
        optimizer = build_optimizer(
            parameters,
            config.kind,
            config.lr,
            partial(lr_factor, schedule),
            weight_decay=config.weight_decay,
            momentum=config.momentum,
            betas=config.betas,
        )
        return Stage(
            name=name,
            samples=self.data.train,
            optimizers={"networks": optimizer},
            epochs=epochs,
            eval_modules=batch_norms(self) if self.config.network.freeze_bn else (),
            shuffle=schedule.epoch_samples is None,  # draws with replacement are random already
        )

    def begin_stage(self, index: int) -> None:
        self._rigid = self._begins_rigid and index == 0

    def forward(self, batch: Batch) -> Losses:
        augment, canonical, like = self.config.augment, self.config.canonical, batch["points"]
        count, deforms = len(like), not self._rigid
        rotations = Rotations(
            random_z_rotations(count, augment.turn_angle, like) if self.training and augment.turn else None,
            random_z_rotations(count, augment.equivariance_angle, like)
            if self.training and augment.equivariance and deforms
            else None,
            random_rotations(canonical.samples * count, canonical.angle, like) if canonical.use and deforms else None,
        )
        return self.losses(batch, rotations)

    def losses(self, batch: Batch, rotations: Rotations) -> Losses:
        weights, points, visible = self.config.loss, batch["points"], batch["visible"]
        observed, shown = batch.get("observed", points), batch.get("shown", visible)
        found = self.lifter.reconstruct(
            observed, shown, batch.get("intrinsics"), rotations.in_plane, rotations.twin_in_plane
        )
        target = found.frame.normalize(points, visible)
        fit = losses.reprojection(found.projected, target, visible, weights)
        named = {"reprojection": _weighted(fit, weights.reprojection)}
        if self.canonicalizer is not None and rotations.canonical is not None:
            class_mask = batch["class_mask"].repeat(self.config.canonical.samples, 1)
            shapes = found.shape.repeat(self.config.canonical.samples, 1, 1) * class_mask[:, None]
            recovered = self.lifter.basis(self.canonicalizer(transform(rotations.canonical, shapes)))
            error = losses.canonicalization(recovered, shapes, class_mask, weights)
            named["canonicalization"] = weights.canonicalization * error
        if weights.rigidity and self.spec.bones and not self._rigid:
            # With the points where they were seen, so that only their depth can keep the bones' lengths.
            missed = torch.where(visible[:, None], target - found.projected, 0)
            lifted = found.posed + F.pad(missed, (0, 0, 0, 1))
            named["rigidity"] = weights.rigidity * losses.rigidity(lifted, batch["class_mask"], self.incidence)
        if weights.compactness and not self._rigid:
            named["compactness"] = weights.compactness * losses.compactness(found.posed, batch["class_mask"])
        return named

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        return {"reprojection": batch["visible"].sum()} if self.config.loss.average == "points" else {}

    def evaluate(self, batch: Batch) -> Measures:
        return ShapeScorer(self.lifter).evaluate(batch)

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        return ShapeScorer(self.lifter).summarize(gathered)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        found = PoseLifter(self.lifter, self.spec).forward({**batch, "points": batch["points"].mT})
        shapes = found[..., -3:].cpu().numpy()  # in the camera's axes, if the model has any
        image = draw_shapes(shapes, batch["visible"].cpu().numpy(), self.spec.bones)
        return {
            "shapes": Picture(image, point_clouds=[point_cloud(shape, self.spec.bones) for shape in shapes[:_CLOUDS]])
        }

    def model_settings(self) -> dict[str, Any]:
        return dict(to_dict(self.spec))

    def load_model_settings(self, settings: Mapping[str, Any]) -> None:
        require(
            self.config.skeleton is None or settings["bones"] == to_dict(self.spec.bones),
            f"The skeleton {self.config.skeleton} has changed since this run began. Put it back as it was; or train "
            "on from the weights with --init and another --output; or pass --restart.",
        )

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        model = read_any(path)
        theirs, ours = model.spec.names, self.spec.names
        require(
            len(theirs) != len(ours) or theirs == ours,
            f"{path} has the points {', '.join(theirs)}, and the data has {', '.join(ours)}. "
            "Its weights mean nothing for other points, or for another order.",
        )
        return model.weights


def _incidence(spec: ModelSpec) -> Tensor:
    matrix = torch.zeros(spec.points, len(spec.bones))
    for bone, (start, end) in enumerate(spec.bones):
        matrix[start, bone], matrix[end, bone] = -1, 1
    return matrix


def _weighted(loss: Tensor | Mean, weight: float) -> Tensor | Mean:
    return Mean(weight * loss.total, loss.weight) if isinstance(loss, Mean) else weight * loss
