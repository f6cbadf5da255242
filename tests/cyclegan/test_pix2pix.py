"""Learning from pairs: pix2pix against the original's numbers, its flags and checkpoints, and the matching of files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import cyclegan
from accelvision_common.config.settings import WandbConfig
from accelvision_common.data.findings import Findings
from accelvision_common.data.samples import Data
from accelvision_common.media.pixel_mapping import PixelMapping
from accelvision_common.training import session
from cyclegan.__main__ import main
from cyclegan.config import PRESETS
from cyclegan.original.layouts import original_keys
from cyclegan.spec import ModelSpec
from cyclegan.task import build_task
from tests.contract.test_worst_samples import rows_of
from tests.cyclegan.support import SMALL, cli, smooth_image, write_pairs
from tests.cyclegan.test_data import everything, read
from tests.cyclegan.test_flags import parse
from tests.cyclegan.test_reference import ReferenceBatches
from tests.reference import FOLDER, fill, layout, noise, state_dict
from tests.support import assert_same_run, refused, results, rows

CASES = load_file(FOLDER / "cyclegan" / "pix2pix.safetensors")
LINE = ["--model", "pix2pix", "--generator.levels", 5, *SMALL]


def filled(network, name, config):
    keys = original_keys(network, config.generator if name == "G" else config.discriminator)
    network.load_state_dict({k: fill(f"{name}.{keys[k]}", v.shape) for k, v in network.state_dict().items()})
    return network


def build(config, name):
    return filled(ModelSpec.of(config, PixelMapping(), PixelMapping()).factory.build(f"{name}_A"), name, config)


def test_the_originals_defaults_are_the_preset():
    assert parse("--dataroot d --model pix2pix") == replace(PRESETS["pix2pix"], data="d")
    spelt_out = "--norm batch --netG unet_256 --gan_mode vanilla --pool_size 0 --lambda_L1 100 --lr 0.0002 --ngf 64"
    assert parse(f"--dataroot d --model pix2pix {spelt_out}") == parse("--dataroot d --preset pix2pix")
    assert parse("--dataroot d --model pix2pix --preset best").paired


@torch.no_grad()
def test_the_presets_networks_are_the_originals():
    config, x = PRESETS["pix2pix"], noise("input", [1, 3, 256, 256])
    generator, discriminator = (build(config, name).eval() for name in "GD")
    for name, network, settings in (("G", generator, config.generator), ("D", discriminator, config.discriminator)):
        keys = original_keys(network, settings)
        assert {keys[k]: list(v.shape) for k, v in network.state_dict().items()} == layout(
            "cyclegan", f"pix2pix_{name}"
        )
    y = generator(x)
    torch.testing.assert_close(y[..., ::7, ::7], CASES["G.eval"], rtol=0, atol=1e-4)
    torch.testing.assert_close(discriminator(torch.cat([x, y], dim=1)), CASES["D.eval"], rtol=0, atol=1e-4)

    narrow = build(parse("--dataroot d --model pix2pix --ngf 4"), "G")
    torch.manual_seed(0)  # which gives the original's dropout masks
    torch.testing.assert_close(narrow.train()(x)[..., ::7, ::7], CASES["G_w4.train"], rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("case", "flags"), [("default", ""), ("lsgan_grey", "--gan_mode lsgan --norm instance --input_nc 1 --lambda_L1 10")]
)
def test_three_optimisation_steps_through_the_engine(case, flags):
    network = "--ngf 4 --ndf 4 --netG unet_128 --no_dropout --batch_size 2 --serial_batches"
    config = parse(f"--dataroot d --model pix2pix {network} {flags} --output run --stop-after 3 --log-every 1")
    config = replace(config, device="cpu", wandb=WandbConfig(mode="disabled"))
    batches = ReferenceBatches(config.channels_a, torch.float64, side=128)
    data = Data(train=batches, val=None, test=None, findings=Findings(), pixel_mappings=2 * [PixelMapping()])
    task = build_task(config, data)
    generator, discriminator = (filled(task.get_submodule(f"{name}_A"), name, config).double() for name in "GD")
    session.train(config, lambda *_: data, lambda *_: task, write_demo_data=None, preset=PRESETS["pix2pix"])

    losses = [[row[f"train/{name}_A"] for name in ("D", "G", "l1")] for row in rows("run")]
    x = noise("steps.probe", [1, config.channels_a, 128, 128]).double()
    y = generator.eval()(x)
    ours = {
        "losses": torch.tensor(losses, dtype=torch.float64),
        "G": y[..., ::7, ::7],
        "D": discriminator.train()(torch.cat([x, y], dim=1)),
    }
    for name, value in ours.items():
        torch.testing.assert_close(value, CASES[f"together.{case}.{name}"], rtol=0, atol=1e-7)
    # In the original's own order, the first step's losses that precede the discriminator's update are the same.
    torch.testing.assert_close(ours["losses"][0, ::2], CASES[f"upstream.{case}.losses"][0, ::2], rtol=0, atol=1e-7)


def test_checkpoints_go_both_ways():
    shapes = layout("cyclegan", "basic_batch_w8") | {"model.0.weight": [8, 6, 4, 4]}
    states = {
        "G": state_dict("cyclegan", "unet_128_dropout_batch_w8"),
        "D": {key: fill(key, shape) for key, shape in shapes.items()},
    }
    Path("theirs").mkdir()
    for name, state in states.items():
        torch.save(state, f"theirs/latest_net_{name}.pth")
    cli("convert", "--input", "theirs", "--output", "ours.safetensors")
    assert cyclegan.load("ours.safetensors").spec.paired
    for name, state in states.items():
        cli("convert", "--input", "ours.safetensors", "--output", f"back/latest_net_{name}.pth")
        torch.testing.assert_close(torch.load(f"back/latest_net_{name}.pth"), state, rtol=0, atol=0)


def test_the_originals_train_and_test_commands():
    write_pairs(Path("data/train"), 10)
    write_pairs(Path("data/test"), 3)
    line = ["--dataroot", "data", "--direction", "BtoA", "--name"]
    cli("train", *line, "whole", *LINE)
    cli("train", *line, "facades", *LINE, "--stop-after", 2)
    cli("train", *line, "facades", *LINE)
    assert_same_run("checkpoints/whole", "checkpoints/facades")
    assert {"l1", "psnr", "ssim", "baseline_l1"} <= set(results("checkpoints/facades")["test"])

    cli("predict", *line, "facades", "--model", "pix2pix")
    right = Image.open("data/test/1.png").crop((40, 0, 80, 36))
    for direction in (None, "BtoA"):
        expected = cyclegan.load("checkpoints/facades", direction)(right)
        assert np.array_equal(Image.open("results/test/1.png"), expected)


def write_named(root, split="train", count=12):
    for side in "AB":
        (root / f"{split}{side}").mkdir(parents=True)
    for index in range(count):
        image = smooth_image(40, 36, index + len(split) * 50)
        image.save(root / f"{split}A/{index}.png")
        image.save(root / f"{split}B/{index}_B.bmp")  # which sorts in another order


def test_files_of_equal_name_are_pairs_only_when_the_user_says_so():
    write_named(Path("data"))
    for settings in ({}, {"max_samples": 9}, {"val_fraction": 0.5, "max_val_samples": 5}):
        data = read("data", paired=True, **settings)
        for batch in (everything(data.train), everything(data.val)):
            assert torch.equal(batch["A"], batch["B"])
        assert not data.findings.errors
    batch = everything(read("data").train)
    assert not torch.equal(batch["A"], batch["B"])


def test_pairs_stay_whole_where_targets_are_copies():
    write_named(Path("data"))
    for index in range(1, 6):
        shutil.copy("data/trainB/0_B.bmp", f"data/trainB/{index}_B.bmp")
    for seed in range(4):
        data = read("data", paired=True, val_fraction=0.3, seed=seed)
        assert data.domains.paired
        assert data.val.domains.paired


def test_what_is_no_pair_is_named(capsys):
    write_named(Path("data"))
    Path("data/trainB/3_B.bmp").unlink()
    smooth_image(20, 18).save("data/trainB/4_B.bmp")
    smooth_image(40, 36).save("data/trainB/5.png")
    message = refused(main, ["train", "--data", "data", *LINE], capsys)
    assert "3.png: the other domain has no usable image of this name" in message
    assert "4.png: is 40 x 36 px" in message
    assert "5.png: 3 files have this name" in message


def test_a_wrong_pair_is_the_worst_sample():
    write_named(Path("data"))
    write_named(Path("data"), "test", 5)
    Image.fromarray(255 - np.asarray(Image.open("data/testA/3.png"))).save("data/testB/3_B.bmp")
    cli("train", "--preset", "quick", "--paired", "--only", "AtoB", "--data", "data", "--output", "run", *SMALL)
    cli("evaluate", "--model", "run", "--data", "data", "--output", "scores")
    header, worst, *others = rows_of("scores")
    assert (header[:2], worst[0], len(others)) == (["sample", "l1"], "A/3.png", 4)
