import copy
import os
import platform
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from accelvision_common.fast import compiler, layers, winograd
from accelvision_common.fast.folding import fold_norms
from accelvision_common.fast.layers import fast_twin, to_device
from accelvision_common.pretrained import create_encoder
from tests.support import ROOT

CPU = torch.device("cpu")


def value_and_gradients(layer, x):
    y = layer(x)
    weights = torch.linspace(-1, 2, y.numel()).view(y.shape)
    wanted = [tensor for tensor in (x, *layer.parameters()) if tensor.requires_grad]
    return [y.detach().clone(), *torch.autograd.grad((y.mul_(2).square() * weights).sum(), wanted)]


def assert_same_maths(plain, x, fast=None):
    fast = fast or to_device(copy.deepcopy(plain), CPU)
    for found, expected in zip(value_and_gradients(fast, x), value_and_gradients(plain, x), strict=True):
        assert (found - expected).abs().max() < 2e-5 * expected.abs().max()
    assert fast.state_dict().keys() == plain.state_dict().keys()


@pytest.fixture
def calls(monkeypatch):
    torch.manual_seed(0)
    seen, convolve = [], winograd.conv3x3
    monkeypatch.setattr(winograd, "conv3x3", lambda *arguments: seen.append(1) or convolve(*arguments))
    return seen


@pytest.fixture
def built_with(monkeypatch):
    def rebuild(flags=(), **environment):
        monkeypatch.setattr(compiler, "_FLAGS", (*compiler._FLAGS, *flags))
        monkeypatch.setattr(os, "environ", os.environ | environment)
        compiler.load_library.cache_clear()

    yield rebuild
    compiler.load_library.cache_clear()


@pytest.mark.parametrize("padding", ["zeros", "reflect"])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 64, 32, 32),
        (3, 64, 37, 35),
        (2, 192, 30, 33),
        (32, 128, 2, 3),
        (2, 64, 5, 601),
        (2, 64, 32, 32),
        (1, 192, 46, 45),
    ],
)
def test_winograd_gives_the_direct_result_and_gradients(shape, padding, calls):
    layer = nn.Conv2d(shape[1], 128, 3, padding=1, padding_mode=padding, bias=padding == "zeros")
    assert_same_maths(layer, torch.randn(shape, requires_grad=True))
    assert calls


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Only there are denormal numbers slow.")
def test_winograd_takes_denormals_as_zero_and_leaves_torch_its_own():
    tiny = torch.full((2, 64, 32, 32), 1e-40, requires_grad=True)
    y = winograd.conv3x3(tiny, torch.ones(64, 64, 3, 3), None, reflect=False)
    assert not y.any()
    assert not torch.autograd.grad(y, tiny, tiny.detach())[0].any()
    assert (2 * tiny).view(torch.int32).all()


def test_winograd_with_a_frozen_side_or_other_strides(calls):
    layer, x = nn.Conv2d(64, 64, 3, padding=1), torch.randn(3, 64, 60, 40)[:, :, ::2]
    assert_same_maths(layer, x, to_device(copy.deepcopy(layer), CPU).to(memory_format=torch.contiguous_format))
    assert_same_maths(layer.requires_grad_(False), x.requires_grad_())
    assert_same_maths(layer, torch.randn(1, 64, 12, 11, requires_grad=True))  # too few tiles to learn from
    assert len(calls) == 3


@pytest.mark.skipif(platform.machine() != "x86_64", reason="these are x86's instructions")
@pytest.mark.parametrize("without", ["-mno-avx512f", "-mno-avx"])
@pytest.mark.slow
def test_winograd_on_narrower_vectors(without, built_with, calls):
    built_with([without])
    for count in (1, 3):
        assert_same_maths(nn.Conv2d(64, 128, 3, padding=1), torch.randn(count, 64, 37, 35, requires_grad=True))
    assert calls


@pytest.mark.parametrize("count", [1, 3])
def test_winograd_does_not_depend_on_the_number_of_threads(count, monkeypatch):
    layer = to_device(nn.Conv2d(64, 64, 3, padding=1, bias=False), CPU)
    x = torch.randn(count, 64, 37, 35, requires_grad=True)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(value_and_gradients(layer, x))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_winograd_is_left_out_where_it_would_lose(calls):
    convolutions = [nn.Conv2d(64, 64, 3, 1, 1), nn.Conv2d(64, 16, 3, 1, 1), nn.Conv2d(64, 64, 3, 2, 1)]
    wide, narrow, strided = to_device(nn.ModuleList(convolutions), CPU)
    x = torch.randn(2, 64, 34, 34)
    wide(x[:1, :, :10, :10]), narrow(x), strided(x), torch.fx.symbolic_trace(wide)(x)
    with torch.autocast("cpu"):
        wide(x)
    wide.double()(x.double())
    assert not calls


def test_an_input_of_other_channels_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="do not suit"):
        to_device(nn.Conv2d(128, 64, 3, padding=1), CPU)(torch.randn(2, 64, 32, 32))


def test_without_a_compiler_convolutions_are_direct(built_with, calls, capsys):
    built_with(CC="no-such-compiler")
    assert_same_maths(nn.Conv2d(64, 64, 3, padding=1), torch.randn(2, 64, 32, 32))
    assert (calls, capsys.readouterr().err.count("No C compiler")) == ([], 1)


def test_a_cache_that_cannot_be_written_is_done_without(built_with, tmp_path):
    (tmp_path / "file").touch()
    built_with(XDG_CACHE_HOME=str(tmp_path / "file"))
    assert winograd.is_available()


def test_a_truncated_library_is_built_again(built_with, tmp_path):
    built_with(["-O0"], XDG_CACHE_HOME=str(tmp_path / "first"))
    assert winograd.is_available()
    [whole] = tmp_path.glob("first/*/*.so")
    truncated = tmp_path / "second" / whole.relative_to(tmp_path / "first")  # the loader knows the first by name
    truncated.parent.mkdir(parents=True)
    truncated.write_bytes(whole.read_bytes()[:5000])
    built_with(XDG_CACHE_HOME=str(tmp_path / "second"))
    assert winograd.is_available()
    assert [path.stat().st_size for path in truncated.parent.iterdir()] == [whole.stat().st_size]


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_noexec_cache_is_done_without_or_named(everywhere, built_with, monkeypatch, capsys):
    def load(path, real=compiler.ctypes.CDLL):
        if everywhere or path.startswith(str(compiler.cache_folder())):
            raise OSError(f"{path}: failed to map segment from shared object")
        return real(path)

    built_with()
    monkeypatch.setattr(compiler.ctypes, "CDLL", load)
    assert winograd.is_available() != everywhere
    said = capsys.readouterr().err
    assert ("noexec" in said, "No C compiler" in said) == (everywhere, False)


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
def test_winograd_ignores_the_default_dtype(default, calls):
    layer, x = nn.Conv2d(64, 64, 3, padding=1), torch.randn(2, 64, 32, 32, requires_grad=True)
    torch.set_default_dtype(default)
    try:
        assert_same_maths(layer, x)
    finally:
        torch.set_default_dtype(torch.float32)
    assert calls


@pytest.mark.parametrize("bias", [torch.arange(128.0)[::2], torch.ones(1).expand(64)])
def test_winograd_follows_the_stride_of_a_bias(bias):
    y = winograd.conv3x3(torch.zeros(1, 64, 12, 12), torch.zeros(64, 64, 3, 3), bias, reflect=False)
    assert torch.equal(y[0, :, 5, 5], bias)


def test_other_types_and_shapes_never_reach_the_kernel():
    x, weight = torch.zeros(1, 64, 12, 12), torch.zeros(64, 64, 3, 3)
    with pytest.raises(TypeError, match="float32"):
        winograd.conv3x3(x, weight, torch.zeros(64).half(), reflect=False)
    for arguments in ((weight, torch.zeros(8)), (weight[..., :1], None)):
        with pytest.raises(ValueError, match="do not suit"):
            winograd.conv3x3(x, *arguments, reflect=False)


def test_a_twin_is_fast_and_leaves_its_network_plain(calls):
    network = nn.Sequential(nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.Tanh()), nn.MaxPool2d(2))
    twin, x = fast_twin(network, CPU), torch.randn(2, 64, 32, 32)
    assert all(type(module).__module__.startswith("torch.") for module in network.modules())
    torch.testing.assert_close(torch.vmap(network)(x[:, None])[:, 0], network(x))
    gradient = torch.func.grad(lambda x: network(x).sum())(x)
    [first] = torch.autograd.grad(network(x.requires_grad_()).sum(), x, create_graph=True)
    torch.testing.assert_close(first, gradient)
    assert torch.autograd.grad(first.square().sum(), x)[0].any()
    with FlopCounterMode(display=False) as counter:
        network(x)
    assert (counter.get_total_flops(), calls) == (2 * x.numel() * 64 * 9, [])

    seen = []
    network[0][0].register_forward_hook(lambda *_: seen.append(1))
    network.load_state_dict({name: -value for name, value in network.state_dict().items()}, assign=True)
    torch.testing.assert_close(twin(x), network(x), rtol=0, atol=1e-4)
    assert (calls, seen) == ([1], [1, 1])


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's allocator is tuned")
def test_only_the_command_line_tunes_the_allocator():
    script = """
import dataclasses, psutil, torch, c3dpo.__main__, c3dpo.train

def keeps_freed_memory():
    block = torch.ones(2**26)
    held = psutil.Process().memory_info().rss
    del block
    return held - psutil.Process().memory_info().rss < 2**27

c3dpo.train.train(dataclasses.replace(c3dpo.PRESETS["demo"], steps=2, device="cpu"))
print(keeps_freed_memory())
c3dpo.__main__.main(["train", "--steps", "3", "--device", "cpu"])
print(keeps_freed_memory())
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "WANDB_MODE": "disabled"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True"], done.stderr


def test_a_linear_layer_as_a_convolution(monkeypatch):
    monkeypatch.setattr(layers, "_matmul_is_slow", lambda: True)
    layer, x = nn.Linear(300, 250), torch.randn(333, 300, requires_grad=True)
    assert "Addmm" not in to_device(copy.deepcopy(layer), CPU)(x).grad_fn.name()
    assert_same_maths(layer, x)


@pytest.mark.parametrize("padding", ["zeros", "reflect", "replicate"])
def test_a_convolution_with_few_outputs_by_rows(padding):
    layer = nn.Conv2d(32, 3, 7, padding=3, padding_mode=padding, bias=padding != "zeros")
    x = torch.randn(2, 32, 9, 14, requires_grad=True)
    assert "Convolution" not in to_device(copy.deepcopy(layer), CPU)(x).grad_fn.name()
    assert_same_maths(layer, x)


@pytest.mark.parametrize("shape", [(2, 8, 9, 14), (1, 3, 1, 2)])
def test_pooling_by_rows_and_columns_is_exact(shape, monkeypatch):
    plain, x = nn.MaxPool2d(5, stride=1, padding=2), torch.randn(shape) - 9
    assert_same_maths(plain, x.clone().requires_grad_())
    x[-1, 1, 0, 0] = torch.nan
    expected = plain(x)
    monkeypatch.setattr(nn.MaxPool2d, "forward", None)
    torch.testing.assert_close(to_device(plain, CPU)(x), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("shape", [(2, 8, 10, 14), (1, 3, 7, 3)])
def test_pooling_by_halves_is_exact_and_lets_its_input_go(shape):
    plain, x = nn.MaxPool2d(2), torch.randint(3, shape).float().requires_grad_()  # with many ties
    lean = to_device(copy.deepcopy(plain), CPU)
    torch.testing.assert_close(value_and_gradients(lean, x), value_and_gradients(plain, x), rtol=0, atol=0)
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor.nbytes), lambda _: None):
        lean(x)
    assert 0 < sum(kept) <= x.nbytes / 4


@pytest.mark.parametrize(
    ("name", "folds"), [("resnet18", True), ("resnet26d", True), ("resnetv2_50", False), ("mobilenetv2_050", False)]
)
def test_folding_norms_keeps_an_encoders_maps(name, folds):
    def norms():
        return [module for module in encoder.modules() if isinstance(module, nn.BatchNorm2d)]

    torch.manual_seed(0)
    encoder, x = create_encoder(name, pretrained=False, remedy="")[0].eval(), torch.randn(1, 3, 64, 96)
    with torch.no_grad():
        for norm in norms():
            for tensor in (norm.weight, norm.running_var):
                tensor.uniform_(0.5, 1.5)
            for tensor in (norm.bias, norm.running_mean):
                tensor.normal_(std=0.2)
        expected, before = encoder(x), len(norms())
        fold_norms(to_device(encoder, CPU))
        for found, maps in zip(encoder(x), expected, strict=True):
            assert (found - maps).abs().max() < 2e-5 * maps.abs().max()
    assert len(norms()) == (int(name == "resnet26d") if folds else before)  # a deep stem ends in a nested convolution


def test_a_norm_is_folded_only_into_the_convolution_before_it():
    convolution, norm = nn.Conv2d(3, 3, 3), nn.BatchNorm2d(3)
    network = nn.Sequential(nn.BatchNorm2d(3), convolution, norm, nn.ReLU(), nn.BatchNorm2d(3))
    x = torch.randn(2, 3, 8, 8)
    network(x)
    expected = network.eval()(x)
    fold_norms(network)
    assert [type(layer) is nn.Identity for layer in network] == [False, False, True, False, False]
    torch.testing.assert_close(network(x), expected)
