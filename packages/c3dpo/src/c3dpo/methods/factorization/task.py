"""C3DPO as a task for the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from accelvision_common.config.serialization import to_dict
from accelvision_common.console import say
from accelvision_common.data.samples import Batch, Samples, fixed_keys
from accelvision_common.data.splits.index import spread
from accelvision_common.errors import require
from accelvision_common.tracking.figures import Picture
from accelvision_common.training.schedules import build_optimizer, linear, multistep, step_warmup
from accelvision_common.training.task import Goal, Losses, Mean, Measures, Progress, Stage, Task, batch_norms
from c3dpo.config import Config, ScheduleConfig
from c3dpo.data.dataset import KeypointData
from c3dpo.drawing import draw_shapes, point_cloud
from c3dpo.geometry.bones import incidence_matrix
from c3dpo.geometry.transforms import random_rotations, random_z_rotations, transform
from c3dpo.methods.factorization import losses
from c3dpo.methods.factorization.rigid_start import start_from_rigid_shapes
from c3dpo.methods.regressor.synthesis.bank import ShapeBank
from c3dpo.methods.regressor.synthesis.shapes import build_bank
from c3dpo.methods.regressor.synthesis.variation import Synthesizer
from c3dpo.metrics import ShapeScorer, depth_warnings
from c3dpo.original.checkpoints import read_any
from c3dpo.predict import PoseLifter
from c3dpo.skeletons import anatomy
from c3dpo.skeletons.mapping import model_joints
from c3dpo.skeletons.matching import slots_by_name
from c3dpo.skeletons.transfer import for_points
from c3dpo.spec import ModelSpec

_WARMUP, _DECAY = 0.02, 0.5
_CLOUDS = 4
_FACTORIZED = 10_000  # views
_BATCH_SIZE = 256  # of the factorisation, unless --batch-size is set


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
        # None needs 3D labels. Hidden points test more, but only a model that was taught to find them.
        in_2d = "hidden_error" if config.augment.occlusion else "reprojection_error"
        self.goal = Goal("cycle_error" if config.regressor.use else in_2d, higher_is_better=False)
        self.incidence: Tensor
        self.register_buffer("incidence", incidence_matrix(self.spec.bones, self.spec.points), persistent=False)
        self.bank: ShapeBank | None = None
        self._rigid = False
        if self._begins_rigid:
            start_from_rigid_shapes(self.lifter, data.train.batch(fixed_keys(spread(len(data.train), _FACTORIZED))))

    def stages(self) -> list[Stage]:
        """A basis that is free from the start can explain a back view as a front view of the mirrored shape.

        Training never gets out of that. While the shape is held rigid, only the camera can explain the views.
        """
        schedule, lifter, train = self.config.schedule, self.lifter, self.data.train
        regressing = list(lifter.regressor.parameters()) if lifter.regressor else []
        shaping = [*lifter.basis.parameters(), *lifter.factorizer.coefficients.parameters()]
        stages = [self._stage("main", train, _without(self, regressing), schedule.epochs)]
        if self._begins_rigid:
            rigid = self._stage("rigid", train, _without(lifter, shaping + regressing), schedule.rigid_epochs)
            stages.insert(0, replace(rigid, min_steps=schedule.rigid_steps))
        if self.data.synthesized is not None:
            stages[-1] = replace(stages[-1], min_steps=2 * schedule.rigid_steps)
            last = self._stage("regression", self.data.synthesized, regressing, self.config.regressor.epochs)
            stages.append(replace(last, batch_size=self.config.regressor.batch_size))
        return stages

    @property
    def _begins_rigid(self) -> bool:
        return self.config.schedule.rigid_epochs > 0 and self.config.init is None

    def _stage(self, name: str, samples: Samples, parameters: list[nn.Parameter], epochs: int) -> Stage:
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
            samples=samples,
            optimizers={"networks": optimizer},
            epochs=epochs,
            batch_size=_BATCH_SIZE if self.config.regressor.use else 1,
            eval_modules=batch_norms(self) if self.config.network.freeze_bn else (),
            shuffle=schedule.epoch_samples is None,  # draws with replacement are random already
        )

    def begin_stage(self, index: int) -> None:
        self._rigid = self._begins_rigid and index == 0
        self.lifter.regresses = index == self._begins_rigid + 1
        if not self.lifter.regresses:
            self.bank = None
        elif self.bank is None:
            self.bank = build_bank(self.lifter.eval(), self.data, self.config).to(self.incidence.device)
            self.lifter.mirror = False  # the bank has settled it

    def forward(self, batch: Batch) -> Losses:
        if self.lifter.regresses:
            return self._regression(batch) if self.training else {}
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
        if self.config.labels_3d and "truth" in batch:
            aim = found.frame.aim
            truth = batch["truth"] if aim is None else transform(aim, batch["truth"])
            distance = losses.labelled_depth(found.posed[:, 2:], target, visible, truth, batch["defined"])
            named["depth"] = _weighted(distance, weights.depth)
        return named

    def _regression(self, batch: Batch) -> Losses:
        """A sample lends a variation of its shape, and the points that it shows."""
        assert self.bank is not None
        synthesizer = Synthesizer(self.bank, self.config.synthesis)
        shapes = synthesizer.shapes(batch["rows"])
        found = self.lifter.regress(synthesizer.observed(shapes), batch.get("shown", batch["visible"]))
        return {"regression": losses.regression(found.restored(), shapes, batch["class_mask"])}

    def loss_weights(self, batch: Batch) -> dict[str, Tensor]:
        if self.lifter.regresses:
            return {}
        counts = {"reprojection": batch["visible"].sum()} if self.config.loss.average == "points" else {}
        return counts | ({"depth": batch["defined"].sum()} if self.config.labels_3d and "truth" in batch else {})

    @property
    def _scorer(self) -> ShapeScorer:
        return ShapeScorer(PoseLifter(self.lifter, self.spec))

    def evaluate(self, batch: Batch) -> Measures:
        return self._scorer.evaluate(batch)

    def validate(self, batch: Batch) -> tuple[Measures, Losses]:
        measures, named = super().validate(batch)
        is_open = self.config.settle_mirror and not (self.lifter.regresses or self.spec.camera.is_perspective)
        if is_open and self.spec.joints:
            votes = anatomy.votes(self._scorer.shapes(batch), self.spec.joints)
            measures = {**measures, "anatomy": votes, "mirror": torch.full_like(votes[:, 0], self.lifter.mirror)}
        return measures, named

    def calibrate(self, gathered: Mapping[str, Tensor]) -> None:
        if "anatomy" in gathered:
            self.lifter.mirror ^= anatomy.is_mirrored(gathered["anatomy"].mean(0))

    def summarize(self, gathered: Mapping[str, Tensor]) -> dict[str, float]:
        scores = self._scorer.summarize(gathered)
        if "mpjpe_orig" in scores and "mirror" in gathered and bool(gathered["mirror"][0]) != self.lifter.mirror:
            scores["mpjpe_orig"], scores["mpjpe_flip"] = scores["mpjpe_flip"], scores["mpjpe_orig"]  # just calibrated
        return scores

    def weighted_scores(self, gathered: Mapping[str, Tensor], weights: Tensor) -> dict[str, Tensor]:
        scores = self._scorer.weighted_scores(gathered, weights)
        return {self.goal.metric: scores[self.goal.metric]} | scores

    def warnings(self, scores: Mapping[str, float]) -> list[str]:
        return depth_warnings(scores)

    def visualize(self, batch: Batch) -> dict[str, Picture]:
        shapes = torch.where(batch["class_mask"][:, None], self._scorer.shapes(batch), torch.nan).mT.cpu().numpy()
        image = draw_shapes(shapes, batch["visible"].cpu().numpy(), self.spec.bones)
        return {
            "shapes": Picture(image, point_clouds=[point_cloud(shape, self.spec.bones) for shape in shapes[:_CLOUDS]])
        }

    def model_settings(self) -> dict[str, Any]:
        return dict(to_dict(replace(self.spec, regresses=self.lifter.regresses, mirror=self.lifter.mirror)))

    def load_model_settings(self, settings: Mapping[str, Any]) -> None:
        require(
            self.config.skeleton is None or settings["bones"] == to_dict(self.spec.bones),
            f"The skeleton {self.config.skeleton} has changed since this run began. Put it back as it was; or train "
            "on from the weights with --init and another --output; or pass --restart.",
        )
        self.lifter.regresses, self.lifter.mirror = settings.get("regresses", False), settings.get("mirror", False)

    def initial_weights(self, path: Path, task: str) -> dict[str, Tensor]:
        model = read_any(path)
        return for_points(model.weights, model.spec, self.spec, _parent_slots(self.spec, model.spec, path))


def _parent_slots(spec: ModelSpec, parent: ModelSpec, path: Path) -> Sequence[int | None]:
    """Each point's place in the --init model: by name, else as a person's joint, else by position."""
    ours, theirs = model_joints(spec), model_joints(parent)
    if not (ours and theirs):
        ours, theirs = spec.names, parent.names
    if not (ours and theirs):
        require(
            spec.points == parent.points,
            f"{path} has {parent.points} points, and the data has {spec.points}. Without names on both sides they "
            "cannot be matched, so train without --init.",
        )
        return range(spec.points)
    slots = slots_by_name(ours, theirs)
    new = [name for name, slot in slots.items() if slot is None]
    require(
        len(ours) - len(new) >= 3,
        f"{path} has the points {', '.join(theirs)}, and the data has {', '.join(ours)}. "
        "Its weights mean nothing for other points, so train without --init.",
    )
    if ours != theirs:
        say(f"The points of {path} are matched by name." + (f" These are new: {', '.join(new)}." if new else ""))
    return list(slots.values())


def _without(module: nn.Module, excluded: list[nn.Parameter]) -> list[nn.Parameter]:
    left_out = set(excluded)
    return [parameter for parameter in module.parameters() if parameter not in left_out]


def _weighted(loss: Tensor | Mean, weight: float) -> Tensor | Mean:
    return Mean(weight * loss.total, loss.weight) if isinstance(loss, Mean) else weight * loss


def lr_factor(schedule: ScheduleConfig, progress: Progress) -> float:
    if schedule.policy == "linear":
        return min(step_warmup(progress, _WARMUP), linear(progress.fraction) / _DECAY)
    return multistep(progress.epoch(schedule.epochs), schedule.milestones, schedule.gamma)
