"""Finds the parameters of an encoder's early levels, so that a task can leave them out of its optimiser.

The functions trace the autograd graph, because timm's models share no naming scheme. They take any encoder that returns
a list of feature maps, finest first. They change neither its state nor any random generator.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_PROBE_SIZE = 64  # pixels: two cells at the coarsest stride


def early_parameters(encoder: nn.Module, levels: int, in_channels: int = 3) -> set[Tensor]:
    """The parameters that the first `levels` feature maps depend on.

    Use it as `[parameter for parameter in network.parameters() if parameter not in frozen]`.
    """
    return _parameters_of(_probe(encoder, in_channels)[:levels]) if levels else set()


def parameters_above(encoder: nn.Module, levels: int, in_channels: int = 3) -> list[nn.Parameter]:
    """The parameters to train when the first `levels` are frozen. Those that no feature map uses are left out too."""
    maps = _probe(encoder, in_channels)
    trained = _parameters_of(maps) - _parameters_of(maps[:levels])
    return [parameter for parameter in encoder.parameters() if parameter in trained]


def _probe(encoder: nn.Module, in_channels: int) -> list[Tensor]:
    was_training = encoder.training
    with torch.enable_grad():
        maps = encoder.eval()(next(encoder.parameters()).new_zeros(1, in_channels, _PROBE_SIZE, _PROBE_SIZE))
    encoder.train(was_training)
    return list(maps)


def _parameters_of(outputs: Sequence[Tensor]) -> set[Tensor]:
    pending: list[Any] = [output.grad_fn for output in outputs]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
