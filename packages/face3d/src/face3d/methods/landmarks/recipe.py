"""How `best` derives its settings from the data and the budget. docs/face3d.md gives the rules in words."""

import math
from statistics import median

import numpy as np

from accelvision_common.config.recipes import Budget, Choices
from accelvision_common.data.splits.index import spread
from accelvision_common.errors import UserError
from face3d.config import Config
from face3d.data.dataset import FaceData
from face3d.fitting.geometry import GeometryFitter
from face3d.geometry.windows import Window
from face3d.methods.landmarks.samples import TrainingWindows
from face3d.original.checkpoints import read_any
from face3d.rendering.scene import Scene
from face3d.spec import ModelSpec

_FLOPS_A_PIXEL = 1.3e5  # of a crop, in a step of three stages of a ResNet-18, the first frozen, and the head
_SIZES = (96, 128, 160, 192)
_ENOUGH_CROPS = 25_000  # with fewer, a smaller crop seen more often does better
_LONG_RUN = 150_000  # crops, from which larger crops and the first stage are worth their cost
_LARGE_ENCODER, _LARGE_SET = "resnet50.a1_in1k", 3000  # photos

_RENDER_FLOPS = 4e9  # what a core could do in the time of one render
_RENDER_SHARE, _MAX_RENDERS = 0.08, 1500  # of the time, were every crop a render; about what a cache holds
_VALIDATED_A_MINUTE = 3


def derive(choices: Choices[Config], data: FaceData, budget: Budget) -> None:
    if not isinstance(data.train, TrainingWindows):  # another head was asked for
        return
    if choices.config.init is not None:
        _keep_parent(choices, read_any(choices.config.init).spec)
    crops = _size_network(choices, data.train, budget)
    _suit_labels(choices, data, budget)
    _plan_validation(choices, data, budget, crops)


def _keep_parent(choices: Choices[Config], parent: ModelSpec) -> None:
    """Keeps the architecture and the working size of the --init model, which later choices must not change."""
    if parent.landmarks is None:
        raise UserError(
            f"--init {choices.config.init} predicts coefficients, so --preset best, which predicts landmarks, cannot "
            "continue it. Give the --preset that it was trained with, such as paper or quick."
        )
    choices.choose("landmarks.size", parent.landmarks.size, "as in the --init model")
    for name in ("encoder", "levels", "normalize"):
        choices.choose(f"network.{name}", getattr(parent.network, name), "as in the --init model")


def _size_network(choices: Choices[Config], train: TrainingWindows, budget: Budget) -> float:
    """Returns about how many crops the time allows."""

    def crops_at(size: int) -> float:
        return budget.flops * budget.processes / (_FLOPS_A_PIXEL * size**2)

    face = median(Window.of(train.photos[index].landmarks).side for index in spread(len(train), 200))
    affordable = [size for size in _SIZES if crops_at(size) >= (_ENOUGH_CROPS if size <= 128 else _LONG_RUN)]
    size = max((size for size in affordable if size <= face), default=_SIZES[0])
    reason = f"the faces are about {face:.0f} px, and the time allows some {crops_at(size):,.0f} crops of this size"
    is_new, network = choices.config.init is None, choices.config.network
    crops = crops_at(choices.choose("landmarks.size", size, reason) if is_new else choices.config.landmarks.size)
    if crops < _LONG_RUN:
        if network.pretrained:
            choices.choose("landmarks.frozen_levels", 1, "the first stage costs most, and needs to change least")
        return crops
    if is_new:
        choices.choose("network.levels", 4, "there is time for the whole encoder")
    choices.choose("batch_size", max(32 if budget.on_host else 64, 16 * budget.processes), "there is time for more")
    choices.choose("lr", 1e-3, "a long run needs less")
    if is_new and crops >= 20 * _LONG_RUN and len(train) >= _LARGE_SET and network.weights is None:
        choices.choose("network.encoder", _LARGE_ENCODER, f"{len(train):,} photos, and the time, suit a larger one")
    return crops


def _suit_labels(choices: Choices[Config], data: FaceData, budget: Budget) -> None:
    assert isinstance(data.train, TrainingWindows)
    assert data.face_model is not None
    fitter, labels = GeometryFitter(Scene.of(data.face_model, choices.config.camera)), data.train.survey
    jaw = choices.choose("landmarks.jaw", fitter.likeliest_jaw(labels), "judged by how well the face model fits either")

    # Sitters in a studio hold their heads level, and their faces still. Renders must then supply the variety.
    pitch = math.degrees(fitter(labels, jaw).coefficients.angle[:, 0].std(correction=0))
    variety = f"the heads' pitch varies by {pitch:.0f} degrees"
    chance = choices.choose("landmarks.render", round(float(np.interp(pitch, (5, 9), (0.5, 0.15))), 2), variety)
    choices.choose("landmarks.background", round(float(np.interp(pitch, (5, 9), (0.5, 0.1))), 2), variety)
    count = int(np.clip(chance * _RENDER_SHARE * budget.flops / _RENDER_FLOPS, 16, _MAX_RENDERS))
    choices.choose("landmarks.renders", count, "each is made once, in a small share of the time")


def _plan_validation(choices: Choices[Config], data: FaceData, budget: Budget, crops: float) -> None:
    most = max(round(_VALIDATED_A_MINUTE * budget.minutes) * budget.processes, 8)
    if len(data.val or ()) > most:
        choices.choose("max_val_samples", most, "each is searched and fitted as predict would")
    steps = crops / (choices.config.batch_size or 1)
    validations = max(1.5, budget.minutes / 10) if budget.on_host else 20
    for setting, count in (("eval_every", validations), ("save_every", 3 * validations)):
        choices.choose(setting, max(100 * round(steps / count / 100), 100), "a few times in the run")
