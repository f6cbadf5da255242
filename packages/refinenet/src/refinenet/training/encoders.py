"""What both methods need to know about an encoder."""

from typing import Any

import torch
from torch import Tensor, nn

from accelvision_common.nn.encoders import pretraining_statistics
from refinenet.config import COARSEST_STRIDE, MOBILENET, TINY, EncoderConfig

TIMM_NAMES = {MOBILENET: "mobilenetv2_100", TINY: "test_resnet"}


def input_statistics(config: EncoderConfig, bands: int = 3) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The mean and standard deviation that normalise images in [0, 1]. Bands past RGB take the average."""
    mean, std = pretraining_statistics(TIMM_NAMES.get(config.name, config.name))
    mean, std = config.mean or mean, config.std or std
    return (*mean, *[sum(mean) / 3] * bands)[:bands], (*std, *[sum(std) / 3] * bands)[:bands]


def parameters_above(encoder: nn.Module, levels: int, in_channels: int = 3) -> list[nn.Parameter]:
    """The parameters that shape the encoder's output, less those that its finest `levels` maps depend on.

    Found by autograd, since timm's models share no naming, and some keep weights that their maps never use.
    """
    parameters, was_training = list(encoder.parameters()), encoder.training
    with torch.enable_grad():
        maps = encoder.eval()(parameters[0].new_zeros(1, in_channels, 2 * COARSEST_STRIDE, 2 * COARSEST_STRIDE))
    encoder.train(was_training)
    trained = _leaves(maps) - _leaves(maps[:levels])
    return [parameter for parameter in parameters if parameter in trained]


def _leaves(outputs: list[Tensor]) -> set[Tensor]:
    pending: list[Any] = [output.grad_fn for output in outputs]
    seen = set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}
