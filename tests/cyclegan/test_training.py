from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import nn

import cyclegan
import cyclegan.train
from accelvision_common.config.settings import WandbConfig
from accelvision_common.storage.layout import RunLayout
from accelvision_common.training.task import Progress
from cyclegan.__main__ import main
from cyclegan.config import ScheduleConfig
from cyclegan.methods.cyclegan.pool import ImagePool
from cyclegan.networks.layers import initialize
from cyclegan.networks.losses import gradient_penalty
from cyclegan.task import lr_factor
from tests.contract.jobs import succeed
from tests.contract.subjects import Subject
from tests.cyclegan.support import TINY, train
from tests.reference import state_dict
from tests.support import assert_same_run, last_weights, launch, refused, results, rows

VARIANTS = {
    "resnet with dropout": "--generator.dropout --ema 0.9",
    "unet with batch norm": "--generator.arch unet --generator.levels 5 --norm batch --netD pixel --gan_mode vanilla",
    "guided": "--generator.arch guided --loss.change 1 --loss.identity 0 --init_type kaiming --clip-norm 1",
    "wgangp on whole images": "--gan_mode wgangp --preprocess scale_width --lr_policy cosine",
    "grey to colour": "--input_nc 1 --lambda_identity 0 --generator.upsampling resize --preprocess crop",
    "bf16": "--precision bf16 --preprocess none --lr_policy plateau",
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.slow
def test_each_variant_trains_and_resumes_bit_for_bit(variant, images):
    settings = VARIANTS[variant].split()
    whole = train(images, "whole", *settings)
    before = last_weights(train(images, "broken", *settings, "--stop-after", 3))
    assert_same_run(whole, train(images, "broken", *settings))
    assert results(whole)["skipped_updates"] == 0
    moved = {name[:3] for name, value in last_weights(whole).items() if not torch.equal(value, before[name])}
    assert moved == {"G_A", "G_B", "D_A", "D_B"}
    assert ("train/penalty_A" in rows(whole)[0]) == ("wgangp" in variant)


def test_training_from_python():
    config = replace(cyclegan.PRESETS["demo"], steps=2, output=Path("run"), wandb=WandbConfig(mode="disabled"))
    returned = cyclegan.train.train(config)
    assert returned["finished"]
    assert {"format": 1, **returned} == results("run")


@pytest.mark.slow
def test_init_from_an_original_needs_its_padding(images, capsys):
    original = state_dict("cyclegan", "ascend_resnet_9blocks")
    torch.save(original, "175_pu0_net_G_A.pth")
    settings = ["--ngf", 64, "--netG", "resnet_9blocks", "--init", "175_pu0_net_G_A.pth", "--steps", 1, "--lr", 0]
    assert "--generator.padding zeros" in refused(main, ["train", "--data", images, *TINY, *settings], capsys)
    weights = last_weights(train(images, "run", *settings, "--generator.padding", "zeros"))
    assert torch.equal(weights["G_A.head.weight"], original["model.26.weight"])


def test_the_gradient_penalty_of_a_linear_critic():
    critic = nn.Conv2d(1, 1, 2, bias=False)
    nn.init.constant_(critic.weight, 1.5)  # its gradient has norm 3 everywhere
    penalty = gradient_penalty(critic, torch.rand(5, 1, 2, 2), torch.rand(5, 1, 2, 2))
    penalty.backward()
    assert penalty.item() == pytest.approx(4)
    torch.testing.assert_close(critic.weight.grad, torch.full((1, 1, 2, 2), 2.0))


def test_the_pool_fills_then_swaps_half_of_the_time():
    torch.manual_seed(0)
    pool, fakes = ImagePool(5), torch.arange(1000.0).view(-1, 1, 1, 1)
    shown = torch.cat([pool.exchange(batch) for batch in fakes.split(4)])
    assert torch.equal(shown[:5], fakes[:5])
    assert (shown <= fakes).all()
    assert 0.45 < (shown != fakes).float().mean() < 0.55
    assert len(pool.images) == 5


def test_plateau_follows_torchs_rule_on_the_validation_score():
    scores = [1.0, 0.9, *[0.895] * 8, 0.5, *[0.6] * 13]
    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))], lr=1.0)
    reference = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.2, threshold=0.01, patience=5)
    for count, score in enumerate(scores, start=1):
        reference.step(score)
        factor = lr_factor(ScheduleConfig(policy="plateau"), Progress(0, 1, scores[:count]))
        assert factor == pytest.approx(optimizer.param_groups[0]["lr"])
    assert factor == pytest.approx(0.2**3)


@pytest.mark.parametrize(
    ("kind", "deviation"),
    [("normal", 0.02), ("xavier", 0.02 * (2 / 1728) ** 0.5), ("kaiming", (2 / 576) ** 0.5), ("orthogonal", 0.02 / 24)],
)
def test_initialisation(kind, deviation):
    torch.manual_seed(0)
    convolution, norm = network = nn.Sequential(nn.Conv2d(64, 128, 3), nn.BatchNorm2d(4096))
    initialize(network, kind, 0.02)
    assert convolution.weight.std().item() == pytest.approx(deviation, rel=0.02)
    assert not convolution.bias.any()
    assert (norm.weight - 1).std().item() == pytest.approx(0.02, rel=0.05)


@pytest.mark.slow
def test_the_demo_learns_without_a_network(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", "empty")
    launch("cyclegan.train")
    scores = cyclegan.evaluate("runs/cyclegan-demo", RunLayout(Path("runs/cyclegan-demo")).demo_data, paired=True)
    assert scores["l1"] < 0.06  # returning the input scores 0.11


@pytest.mark.slow
def test_batch_norm_and_the_penalty_resume_bit_for_bit_on_two_processes(images):
    command = ("train", "--data", images, *TINY, "--steps", 6, "--norm", "batch", "--gan_mode", "wgangp")
    for flags in (["--output", "whole"], ["--output", "broken", "--stop-after", 4], ["--output", "broken"]):
        succeed(Subject("cyclegan", [], [], images).main, [*command, *flags], processes=2)
    assert_same_run("whole", "broken")


@pytest.mark.slow
def test_quick_on_real_pairs(real_data):
    cyclegan_data = real_data / "cyclegan" / "facades"
    main(["train", "--preset", "quick", "--data", str(cyclegan_data), "--output", "run", "--steps", "150"])
    assert results("run")["test"]["kid"] < 0.13  # returning the input scores 0.15
    assert "l1_AtoB" in cyclegan.evaluate("run", cyclegan_data, paired=True, max_samples=4)
