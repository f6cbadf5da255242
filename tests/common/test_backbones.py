"""The networks that stand in for timm's while stored weights are loaded."""

import subprocess
import sys

import pytest
import torch

from accelvision_common.nn import backbones
from accelvision_common.nn.cpu.folding import fold_norms
from accelvision_common.nn.encoders import create_encoder, pretraining_statistics


def both(name, **options):
    """timm's encoder, with no weight left at a value that could hide a fault, and the stand-in with those weights."""
    torch.manual_seed(0)
    theirs, channels = create_encoder(name, pretrained=False, remedy="", **options)
    for weights in theirs.state_dict().values():
        if weights.ndim == 1:
            weights.uniform_(0.2, 0.6)
    with backbones.for_stored_weights():
        ours, own_channels = create_encoder(name, pretrained=False, remedy="", **options)
    assert own_channels == channels
    assert not [module for module in ours.modules() if type(module).__module__.startswith("timm")]
    ours.load_state_dict(theirs.state_dict())
    return theirs.eval(), ours.eval()


@pytest.mark.parametrize(
    ("name", "levels", "channels"),
    [("resnet18.a1_in1k", 3, 3), ("resnet34", 4, 1), ("resnet50", 4, 3), ("facebook/dinov2-small", 4, 5)],
)
@torch.no_grad()
def test_they_give_timms_maps(name, levels, channels):
    theirs, ours = both(name, levels=levels, in_channels=channels)
    images = torch.randn(2, channels, 75, 49)
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=1e-4)
    fold_norms(ours)
    assert not [module for module in ours.modules() if isinstance(module, torch.nn.BatchNorm2d)]
    torch.testing.assert_close(ours(images), theirs(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", [*backbones.RESNETS, *backbones.TRANSFORMERS, "resnet18.tv_in1k", "resnet50.a1_in1k"])
def test_they_have_timms_weights_and_statistics(name):
    def described():
        with torch.device("meta"):
            weights = create_encoder(name, pretrained=False, remedy="")[0].state_dict()
        return {key: value.shape for key, value in weights.items()}, pretraining_statistics(name)

    with backbones.for_stored_weights():
        ours = described()
    assert ours == described()


def test_weights_with_other_statistics_are_left_to_timm():
    with backbones.for_stored_weights():
        assert pretraining_statistics("resnet34.ra4_e3600_r224_in1k")[0] == (0.5, 0.5, 0.5)


@pytest.mark.slow
def test_the_networks_of_best_load_without_timm():
    script = """
import sys
from accelvision_common.nn.backbones import for_stored_weights
import cyclegan.predict, east.predict, face3d.predictors.landmarks, refinenet.predict
from cyclegan.model.encoder import Encoder
from east.model.kernel_network import KernelNetwork
from face3d.model.landmark_network import LandmarkNetwork
from refinenet.model.network import DetailNet
from dataclasses import replace

def stored(settings):
    return replace(settings, pretrained=False)

with for_stored_weights():
    Encoder(stored(cyclegan.PRESETS["best"].encoder))
    KernelNetwork(stored(east.PRESETS["best"].network))
    LandmarkNetwork(face3d.PRESETS["best"].network, 64)
    DetailNet(stored(refinenet.PRESETS["best"].encoder), refinenet.PRESETS["best"].decoder, 2)
print(*sorted({"timm", "torchvision", "torch._dynamo"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, ""), done.stderr
