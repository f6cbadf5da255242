"""The residual perceptron that both networks are made of."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import fuse_linear_bn_eval

from accelvision_common.nn import float32

_TRUNK_STD = 0.01


class Head(nn.Linear):
    """A linear layer that always runs in float32, because its output is geometry."""

    def __init__(self, inputs: int, outputs: int, std: float) -> None:
        super().__init__(inputs, outputs)
        _initialize(self, std)

    def forward(self, input: Tensor) -> Tensor:
        with float32(input.device):
            return super().forward(input.to(self.weight.dtype))


class Trunk(nn.Module):
    """(B, inputs) to features (B, width)."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = _Layer(inputs, width)
        self.blocks = nn.Sequential(*(_Bottleneck(width) for _ in range(blocks)))

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.blocks(self.stem(x).relu_())
        return features

    def fold_norms(self) -> None:
        """Merge each BatchNorm into its linear layer. For prediction only: the weights change their names."""
        for parent in list(self.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, _Layer):
                    setattr(parent, name, fuse_linear_bn_eval(layer.linear, layer.norm))


class _Bottleneck(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.reduce = _Layer(width, width // 4)
        self.mix = _Layer(width // 4, width // 4)
        self.expand = _Layer(width // 4, width)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.expand(self.mix(self.reduce(x).relu_()).relu_())
        return change.add_(x).relu_()


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs)
        _initialize(self.linear, _TRUNK_STD)
        nn.init.uniform_(self.norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        x, norm = self.linear(x), self.norm
        if self.training and len(x) == 1 and not isinstance(norm, nn.SyncBatchNorm):  # one row has no statistics
            return F.batch_norm(x, norm.running_mean, norm.running_var, norm.weight, norm.bias, eps=norm.eps)
        normalized: Tensor = norm(x)
        return normalized


def _initialize(layer: nn.Linear, std: float) -> None:
    nn.init.normal_(layer.weight, std=std)
    nn.init.zeros_(layer.bias)
