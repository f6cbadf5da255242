import copy
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from accelvision_common.nn.cpu import layers, winograd
from accelvision_common.nn.cpu.folding import fold_norms
from accelvision_common.nn.cpu.layers import fast_twin, to_device
from accelvision_common.nn.cpu.winograd import loader
from accelvision_common.nn.encoders import create_encoder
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
def load_code(monkeypatch, tmp_path):
    """Ask an empty cache for the kernel. Each compilation is a stand-in that gives new bytes."""
    versions = iter([b"first", b"second"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(loader, "_compile", lambda _: SimpleNamespace(functions=[]))
    return lambda: loader._cached_code("kernel", SimpleNamespace(emit_object=lambda _: next(versions)))


def imports_numba_in_a_new_process(**environment):
    """Check the kernel's results there too."""
    script = """
import sys, torch
from tests.common.test_fast import assert_same_maths

assert not {"numba", "llvmlite"} & sys.modules.keys()
for count in (1, 3):
    assert_same_maths(torch.nn.Conv2d(64, 128, 3, padding=1), torch.randn(count, 64, 37, 35, requires_grad=True))
print("numba" in sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip() == "True"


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


@pytest.mark.slow
@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86's vectors")
def test_each_vector_width_is_compiled_once_and_then_loads_without_numba(tmp_path):
    for capability, compiles in (("avx2", True), ("default", True), ("avx2", False)):
        assert imports_numba_in_a_new_process(XDG_CACHE_HOME=str(tmp_path), ATEN_CPU_CAPABILITY=capability) == compiles


@pytest.mark.slow
def test_numbas_debugging_options_leave_nothing_in_the_cache(tmp_path):
    assert imports_numba_in_a_new_process(XDG_CACHE_HOME=str(tmp_path), NUMBA_OPT="0", NUMBA_DEBUGINFO="1")
    assert not imports_numba_in_a_new_process(XDG_CACHE_HOME=str(tmp_path), NUMBA_DISABLE_JIT="1")
    assert not list(tmp_path.rglob("winograd*"))


@pytest.mark.parametrize("count", [1, 3])
def test_winograd_does_not_depend_on_the_number_of_threads(count, monkeypatch):
    layer = to_device(nn.Conv2d(64, 64, 3, padding=1, bias=False), CPU)
    x = torch.randn(count, 64, 37, 35, requires_grad=True)
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(value_and_gradients(layer, x))
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_winograd_from_several_threads_at_once():
    weight, inputs = torch.randn(64, 64, 3, 3), list(torch.randn(8, 2, 64, 37, 35))
    expected = [winograd.conv3x3(x, weight, None, reflect=True) for x in inputs]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: winograd.conv3x3(x, weight, None, reflect=True), inputs))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_winograd_in_a_forked_loader_worker():
    x, weight = torch.randn(2, 64, 32, 32), torch.randn(64, 64, 3, 3)
    expected = winograd.conv3x3(x, weight, None, reflect=False)
    [found] = torch.utils.data.DataLoader(
        [x],
        batch_size=None,
        collate_fn=lambda x: winograd.conv3x3(x, weight, None, reflect=False),
        num_workers=1,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert torch.equal(found, expected)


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


def test_without_openmp_convolutions_are_direct(calls, monkeypatch):
    monkeypatch.setattr(loader, "is_supported", lambda: False)
    assert_same_maths(nn.Conv2d(64, 64, 3, padding=1), torch.randn(2, 64, 32, 32))
    assert not calls


def test_a_cache_that_cannot_be_written_is_skipped(load_code, tmp_path):
    (tmp_path / "cache").touch()
    assert [load_code(), load_code()] == [b"first", b"second"]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:14] + b"?" + data[15:]])
def test_damaged_machine_code_is_compiled_again(damage, load_code, tmp_path):
    assert [load_code(), load_code()] == [b"first", b"first"]
    [path] = tmp_path.rglob("kernel")
    path.write_bytes(damage(path.read_bytes()))
    assert [load_code(), load_code()] == [b"second", b"second"]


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


def test_winograd_reads_a_tensor_at_an_odd_address():
    bias = torch.frombuffer(bytearray(b"." + torch.arange(64.0).numpy().tobytes()), dtype=torch.float32, offset=1)
    y = winograd.conv3x3(torch.zeros(1, 64, 12, 12), torch.zeros(64, 64, 3, 3), bias, reflect=False)
    assert torch.equal(y[0, :, 5, 5], torch.arange(64.0))


def test_winograd_reads_a_negated_view():
    x, weight = torch.randn(1, 64, 12, 12).to(memory_format=torch.channels_last), torch.randn(64, 64, 3, 3)
    found = winograd.conv3x3(torch._neg_view(x), weight, None, reflect=False)
    assert torch.equal(found, winograd.conv3x3(-x, weight, None, reflect=False))


def test_winograd_trains_a_bias_alone(calls):
    layer = nn.Conv2d(64, 64, 3, padding=1)
    layer.weight.requires_grad_(False)
    assert_same_maths(layer, torch.randn(1, 64, 16, 16))
    assert calls


def test_other_types_and_shapes_never_reach_the_kernel():
    x, weight = torch.zeros(1, 64, 12, 12), torch.zeros(64, 64, 3, 3)
    with pytest.raises(TypeError, match="float32"):
        winograd.conv3x3(x, weight, torch.zeros(64).half(), reflect=False)
    for arguments in ((weight, torch.zeros(8)), (weight[..., :1], None)):
        with pytest.raises(ValueError, match="do not suit"):
            winograd.conv3x3(x, *arguments, reflect=False)
    for images in (x[0], x[:0], x[:, :, :1]):
        with pytest.raises(ValueError, match="batch of images"):
            winograd.conv3x3(images, weight, None, reflect=True)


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
    encoder, x = create_encoder(name)[0].eval(), torch.randn(1, 3, 64, 96)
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
