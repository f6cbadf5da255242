"""Optimisers by name, and the curves that every task's learning rate schedule is made of.

Each curve gives a factor on the learning rate. Its position and its length are in one unit: steps, epochs or fractions.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import torch
from torch import nn

from accelvision_common.training.task import OptimizerSpec, Progress

Algorithm = Literal["sgd", "adagrad", "adam", "adamw"]

_PLATEAU_FACTOR, _PLATEAU_THRESHOLD, _PLATEAU_PATIENCE = 0.2, 0.01, 5


def build_optimizer(
    parameters: Iterable[nn.Parameter],
    algorithm: Algorithm,
    lr: float,
    schedule: Callable[[Progress], float] = lambda _: 1.0,
    *,
    weight_decay: float = 0.0,
    momentum: float = 0.0,
    betas: tuple[float, float] = (0.9, 0.999),
) -> OptimizerSpec:
    """An optimiser for a `Stage`. `momentum` applies to sgd only, and `betas` to adam and adamw."""
    choices: dict[str, tuple[type[torch.optim.Optimizer], dict[str, Any]]] = {
        "sgd": (torch.optim.SGD, {"momentum": momentum}),
        "adagrad": (torch.optim.Adagrad, {}),
        "adam": (torch.optim.Adam, {"betas": betas}),
        "adamw": (torch.optim.AdamW, {"betas": betas}),
    }
    kind, options = choices[algorithm]
    return OptimizerSpec(list(parameters), kind, lr, schedule, {**options, "weight_decay": weight_decay})


def warmup(position: float, length: float) -> float:
    """Rises from 0 to 1, and stays there. A length of 0 is no warm-up."""
    return min(position / length, 1) if length else 1


def step_warmup(progress: Progress, share: float) -> float:
    """`warmup` over this fraction of a stage. The first step already has a learning rate above 0."""
    return warmup(progress.step + 1, share * progress.steps)


def linear(position: float, length: float = 1) -> float:
    return 1 - position / length


def polynomial(position: float, length: float, power: float) -> float:
    return float(linear(position, length) ** power)


def cosine(position: float, length: float = 1) -> float:
    return (1 + math.cos(math.pi * position / length)) / 2


def step_decay(position: int, every: int, gamma: float) -> float:
    return gamma ** (position // every)


def multistep(position: int, milestones: Sequence[int], gamma: float) -> float:
    return gamma ** sum(position >= milestone for milestone in milestones)


def on_plateau(progress: Progress) -> float:
    """Like torch's `ReduceLROnPlateau`, for a validation score that should fall."""
    best, waited, plateaus = math.inf, 0, 0
    for score in progress.scores:
        if score < best * (1 - math.copysign(_PLATEAU_THRESHOLD, best)):  # an unbiased estimate can be negative
            best, waited = score, 0
        elif (waited := waited + 1) > _PLATEAU_PATIENCE:
            plateaus, waited = plateaus + 1, 0
    return _PLATEAU_FACTOR**plateaus
