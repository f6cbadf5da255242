"""The two losses. Each takes the raw output and the target (N, 7, h, w), and the cells' weights (N, h, w).

Both work in float32 whatever the output's type: in float16, the sums overflow and 1 / epsilon nearly does.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.api import Mean
from east.config import LossConfig
from east.geometry.quads import EPSILON
from east.methods.ends.targets import END, INSIDE, OFFSETS, SIDE


def original_loss(output: Tensor, target: Tensor, weight: Tensor, config: LossConfig) -> dict[str, Tensor]:
    """The original's quad loss, over the cells that are not masked.

    It balances the classes by their frequencies in this batch, so a batch without text has no gradient.
    """
    output = output.float()
    inside, side = target[:, INSIDE] * weight, target[:, SIDE] * weight
    cells = weight.sum().clamp(min=1)
    text_fraction, side_fraction = inside.sum() / cells, side.sum() / cells

    def balanced(channel: int, on_positives: Tensor) -> Tensor:
        p, y = output[:, channel].sigmoid(), target[:, channel]
        return -(on_positives * y * (p + EPSILON).log() + (1 - on_positives) * (1 - y) * (1 - p + EPSILON).log())

    gamma = 1 - side_fraction / (text_fraction + EPSILON)
    errors = F.smooth_l1_loss(output[:, OFFSETS], target[:, OFFSETS], reduction="none").sum(dim=1)
    code = balanced(SIDE, gamma) + balanced(END, gamma)
    return {
        "inside": config.inside * (weight * balanced(INSIDE, 1 - text_fraction)).sum() / cells,
        "code": config.code * (inside * code).sum() / (inside.sum() + EPSILON),
        "offsets": config.offsets * (side * errors / (4 * _height(target) + EPSILON)).sum() / (side.sum() + EPSILON),
    }


def logits_loss(output: Tensor, target: Tensor, weight: Tensor, config: LossConfig) -> dict[str, Mean]:
    """Cross-entropy on the logits, and the corners' L1 error in text heights. No cell's loss depends on another."""
    output = output.float()
    entropy = F.binary_cross_entropy_with_logits(output[:, : END + 1], target[:, : END + 1], reduction="none")
    errors = (output[:, OFFSETS] - target[:, OFFSETS]).abs().sum(dim=1) / _height(target).clamp(min=1)
    terms = {
        "inside": config.inside * entropy[:, INSIDE],
        "side": config.code * entropy[:, SIDE],
        "end": config.code * entropy[:, END],
        "offsets": config.offsets * errors,
    }
    return {
        name: Mean((cells * terms[name]).sum(), cells.sum()) for name, cells in cell_weights(target, weight).items()
    }


def cell_weights(target: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """The weight of each cell in each term of `logits_loss`."""
    side = target[:, SIDE] * weight
    return {"inside": weight, "side": target[:, INSIDE] * weight, "end": side, "offsets": side}


def _height(target: Tensor) -> Tensor:
    """The distance between the two corners that each cell predicts."""
    first, second = target[:, OFFSETS].chunk(2, dim=1)
    return torch.sqrt((first - second).square().sum(dim=1))
