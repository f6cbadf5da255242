import copy

import pytest
import torch
from torch import nn

from accelvision_common.fast import winograd
from accelvision_common.fast.layers import speed_up


def value_and_gradients(layer, x):
    x = x.clone().requires_grad_()
    y = layer(x).relu_()
    weights = torch.linspace(-1, 2, y.numel()).view(y.shape)
    return [y, *torch.autograd.grad((y.square() * weights).sum(), [x, *layer.parameters()])]


@pytest.fixture
def calls(monkeypatch):
    seen, convolve = [], winograd.conv3x3
    monkeypatch.setattr(winograd, "conv3x3", lambda *arguments: seen.append(1) or convolve(*arguments))
    return seen


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("size", "options"),
    [((32, 32), {"padding": 1}), ((37, 35), {"bias": False}), ((30, 33), {"padding": 1, "padding_mode": "reflect"})],
)
def test_winograd_gives_the_direct_result_and_gradients(layout, size, options, calls):
    torch.manual_seed(0)
    direct = nn.Conv2d(128, 136, 3, **options).to(memory_format=layout)
    fast, x = copy.deepcopy(direct), torch.randn(4, 128, *size).to(memory_format=layout)
    speed_up(fast)
    for found, expected in zip(value_and_gradients(fast, x), value_and_gradients(direct, x), strict=True):
        assert (found - expected).abs().max() < 2e-5 * expected.abs().max()
    assert calls
    assert fast(x).is_contiguous(memory_format=layout)
    assert fast.state_dict().keys() == direct.state_dict().keys()


def test_winograd_is_left_out_where_it_would_lose(calls):
    layers = nn.ModuleList([nn.Conv2d(128, 128, 3), nn.Conv2d(128, 16, 3), nn.Conv2d(128, 128, 3, stride=2)])
    speed_up(layers)
    x = torch.randn(4, 128, 34, 34)
    layers[0](x[:1, :, :10, :10]), layers[1](x), layers[2](x)
    with torch.autocast("cpu"):
        layers[0](x)
    layers[0].double()(x.double())
    assert not calls
