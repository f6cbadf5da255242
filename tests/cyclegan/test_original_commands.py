"""The original's test script, and its folders of checkpoints."""

import shutil
from pathlib import Path

import pytest

from accelvision_common.storage.model_file import read_model
from cyclegan.__main__ import main
from tests.cyclegan.support import cli
from tests.support import refused


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*.png")}


def test_each_folder_of_the_phase_goes_through_its_own_generator(images, trained, capsys):
    line = ["predict", "--dataroot", images, "--checkpoints_dir", trained.parent, "--name", trained.name]
    cli(*line, "--model", "cycle_gan", "--phase", "test")
    for name, direction in (("testA", "AtoB"), ("testB", "BtoA")):
        cli(
            "predict",
            "--model",
            trained,
            "--input",
            images / name,
            "--output",
            f"plain/{name}",
            "--direction",
            direction,
        )
    assert len(contents("results")) == 7
    assert contents("results") == contents("plain")

    cli(*line, "--which_direction", "BtoA", "--how_many", 1, "--results_dir", "swapped")
    cli("predict", "--model", trained, "--input", images / "testB", "--output", "forward", "--limit", 1)
    assert contents("swapped/testB") == contents("forward")
    assert "neither valA nor valB" in refused(main, [*line, "--phase", "val"], capsys)


@pytest.mark.parametrize("name", ["latest_net_G.pth", "latest_pu0_net_G_A.pth", "latest_net_G_B.pth"])
def test_a_folder_with_one_generator(name, images, trained):
    Path("checkpoints/m").mkdir(parents=True)
    cli("convert", "--input", trained, "--output", f"checkpoints/m/{name}")
    cli("convert", "--input", "checkpoints/m", "--output", "m.safetensors")
    cli("predict", "--model", "m.safetensors", "--input", images / "testA", "--output", "converted")

    shutil.move(f"checkpoints/m/{name}", f"checkpoints/m/{name.replace('latest', '50')}")
    cli("predict", "--dataroot", images / "testA", "--name", "m", "--model", "test", "--epoch", 50)
    assert len(contents("results")) == 3
    assert contents("results") == contents("converted")


@pytest.mark.parametrize(("name", "flags"), [("G", []), ("G_A", ["--model_suffix", "_A"])])
def test_model_test_runs_the_named_file_in_any_direction(name, flags, images, trained):
    cli("convert", "--input", trained, "--output", f"checkpoints/m/latest_net_{name}.pth")
    line = "--name m --model test --netG unet_256 --direction BtoA --dataset_mode single --norm batch --no_dropout"
    cli("predict", "--dataroot", images / "testB", *line.split(), *flags, "--use_wandb")
    cli("predict", "--model", trained, "--input", images / "testB", "--output", "plain")
    assert len(contents("results")) == 4
    assert contents("results") == contents("plain")


def test_convert_keeps_the_digests_of_the_training_data(trained):
    cli("convert", "--input", trained, "--output", "m.safetensors")
    assert read_model("m.safetensors", "cyclegan").provenance.text == read_model(trained, "cyclegan").provenance.text
