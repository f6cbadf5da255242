"""Folds BatchNorm into convolutions, for inference."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_weights

from accelvision_common.nn.cpu.layers import WinogradConv2d

_RESNET_BLOCKS = ("timm.models.resnet.BasicBlock", "timm.models.resnet.Bottleneck")  # timm is slow to import
_FEATURE_LIST = "timm.models._features.FeatureListNet"  # runs its children in order, including a ResNet's stem


@torch.no_grad()
def fold_norms(network: nn.Module) -> None:
    """Fold in place. The network loses its norms' weights, so it can no longer be trained or saved."""
    for parent in list(network.modules()):
        for first, second in _chained(parent):
            convolution, norm = getattr(parent, first), getattr(parent, second)
            # Subclasses may standardise their weights, or add an activation.
            if type(convolution) in (nn.Conv2d, WinogradConv2d) and type(norm) is nn.BatchNorm2d:
                _fold(convolution, norm)
                setattr(parent, second, nn.Identity())


def _chained(parent: nn.Module) -> Iterator[tuple[str, str]]:
    """Yield the names of pairs of children in which only the second uses the output of the first."""
    names = [name for name, _ in parent.named_children()]
    kind = f"{type(parent).__module__}.{type(parent).__name__}"
    if type(parent) is nn.Sequential and len(names) == len(parent):
        yield from pairwise(names)
    elif kind == _FEATURE_LIST:
        yield from (pair for pair in pairwise(names) if pair[0] not in vars(parent)["return_layers"])
    elif kind in _RESNET_BLOCKS:
        yield from ((name, name.replace("conv", "bn")) for name in names if name.startswith("conv"))


def _fold(convolution: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    weight, convolution.bias = fuse_conv_bn_weights(
        convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
    convolution.weight.copy_(weight)  # in place, since a stored model may keep the old memory alive
