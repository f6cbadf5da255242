"""The kernel head's loss, from the raw output and the target (N, 3, h, w), and the cells' weights (N, h, w)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from accelvision_common.api import Mean
from east.config import LossConfig
from east.methods.kernel.targets import HEIGHT, KERNEL, TEXT

_TEXT_WEIGHT = 0.5  # of the text mask's loss, relative to the kernel's
_DICE_SMOOTHING = 200.0  # weighted cells, about half a word's kernel: a crop without text then has a loss too


def kernel_loss(output: Tensor, target: Tensor, weight: Tensor, config: LossConfig) -> dict[str, Tensor | Mean]:
    """Cross-entropy and each sample's Dice loss on the masks, and the L1 error of the height in octaves."""
    output = output.float()
    entropy = F.binary_cross_entropy_with_logits(output[:, : TEXT + 1], target[:, : TEXT + 1], reduction="none")
    terms = {
        "inside": config.inside * (entropy[:, KERNEL] + _TEXT_WEIGHT * entropy[:, TEXT]),
        "height": config.offsets * (output[:, HEIGHT] - target[:, HEIGHT]).abs(),
    }
    means = {
        name: Mean((cells * terms[name]).sum(), cells.sum()) for name, cells in cell_weights(target, weight).items()
    }
    return {**means, "dice": config.dice * _dice(output[:, KERNEL].sigmoid(), target[:, KERNEL], weight)}


def cell_weights(target: Tensor, weight: Tensor) -> dict[str, Tensor]:
    """The weight of each cell in each masked mean."""
    return {"inside": weight, "height": target[:, TEXT] * weight}


def _dice(scores: Tensor, kernels: Tensor, weight: Tensor) -> Tensor:
    error = (weight * (scores - kernels).square()).sum(dim=(1, 2))
    size = (weight * (scores.square() + kernels.square())).sum(dim=(1, 2))
    return torch.mean(error / (size + _DICE_SMOOTHING))
