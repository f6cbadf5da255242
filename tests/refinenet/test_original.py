"""The originals' flags and checkpoints."""

from pathlib import Path

import numpy as np
import pytest
import torch

import refinenet
from accelvision_common.cli.parsing import parse_config
from accelvision_common.errors import UserError
from accelvision_common.storage.model_file import read_model
from refinenet.__main__ import main
from refinenet.config import DecoderConfig, OptimizerConfig
from refinenet.model import build_network
from refinenet.original.checkpoints import read_any
from refinenet.original.flags import TRAIN_FLAGS
from refinenet.original.weight_names import original_layout
from refinenet.presets import PRESETS
from refinenet.segmentation.labels import Labels
from refinenet.spec import ModelSpec
from tests.reference import state_dict
from tests.refinenet.support import TINY, run, write_pairs
from tests.support import refused, results


def parse(line):
    return parse_config(PRESETS, line.split(), TRAIN_FLAGS, "refinenet", "")


def test_the_ports_command_line_is_the_paper_preset():
    config = parse(
        "--enc-backbone 101 --num-stages 2 --num-classes 21 --train-dir /voc --val-dir /voc --dataset-type torchvision "
        "--stage-names SBD VOC --epochs-per-stage 100 100 --augmentations-type albumentations --train-batch-size 16 16 "
        "--device-list 0 --device-type npu --ckpt-dir out --enc-pretrained 1"
    )
    paper = PRESETS["paper"]
    assert (config.data, config.output, config.device) == ("/voc", Path("out"), "npu")
    assert (config.encoder, config.decoder, config.augment) == (paper.encoder, paper.decoder, paper.augment)
    for name in ("epochs", "subset", "batch_size"):
        assert config.stages.each(name) == paper.stages.each(name)


def test_the_light_weight_trainers_flags():
    config = parse(
        "--enc-backbone mbv2 --enc-pretrained 0 --num-stages 3 --train-dir /a --train-list-path /1.txt /1.txt /2.txt "
        "--val-dir /b --val-list-path /v.txt --freeze-bn 0 1 1 --grad-norm 3 --crop-size 300 400 500 --low-scale 1 "
        "--dec-optim-type adam --dec-lr 1e-3 --dec-scheduler-type poly --dec-lr-gamma 0.9 --random-seed 7 "
        "--img-scale 1 --img-mean 51 102 255 --img-std 255 255 255"
    )
    assert (config.encoder.name, config.encoder.pretrained, config.seed) == ("mbv2", False, 7)
    assert config.decoder == DecoderConfig(arch="mobile")
    assert config.encoder.mean == pytest.approx((0.2, 0.4, 1))
    assert config.decoder_optimizer == OptimizerConfig(algorithm="adam", lr=1e-3, schedule="poly", gamma=0.9)
    assert (config.val_data, config.val_root) == ("/v.txt", "/b")
    assert [config.stages.each(name) for name in ("data", "root", "batch_norm", "clip_norm", "crop_size")] == [
        ("/1.txt", "/1.txt", "/2.txt"),
        ("/a",) * 3,
        ("train", "frozen", "frozen"),
        (3, 3, 3),
        (300, 400, 500),
    ]


@pytest.mark.parametrize("flags", ["--epochs-per-stage 10 20", "--crop-size 100 200", "--stage-names SBD VOC"])
def test_a_list_of_the_wrong_length_is_refused(flags):
    with pytest.raises(UserError, match=r"has 2 values.* 3 stages"):
        parse(f"--data x --num-stages 3 {flags}")


@pytest.fixture(scope="module")
def mobile():
    return state_dict("refinenet", "lw_mbv2")


@pytest.mark.parametrize("key", ["model", "segmenter"])
def test_a_trainers_checkpoint_with_module_prefix_loads_fully(key, mobile):
    halved = {name: value.half() for name, value in mobile.items() if not name.endswith("num_batches_tracked")}
    wrapped = {f"module.{name}": value for name, value in halved.items()}
    torch.save({key: wrapped, "best_val": [np.float64(0.8)]}, "checkpoint.pth.tar")
    run("convert", "--input", "checkpoint.pth.tar", "--output", "model.safetensors")
    run("convert", "--input", "model.safetensors", "--output", "back.pth.tar", "--module-prefix")
    back = torch.load("back.pth.tar")["model"]
    assert len(back) == len(mobile)
    assert all(torch.equal(back[name], value.float()) for name, value in wrapped.items())


def test_a_checkpoint_that_matches_nothing_or_only_partly_is_an_error(mobile, capsys):
    torch.save({"fc.weight": torch.zeros(2, 2)}, "other.pth")
    torch.save({name: value for name, value in mobile.items() if name != "conv7.weight"}, "part.pth")
    torch.save(mobile | {"conv8.weight": torch.zeros(3)}, "odd.pth")
    for file, cause in (("other.pth", "matches no RefineNet"), ("part.pth", "conv7.weight"), ("odd.pth", "conv8")):
        assert cause in refused(main, ["convert", "--input", file, "--output", "model.safetensors"], capsys)
    train = ["train", *TINY, "--data", write_pairs("data"), "--init"]
    assert "matches no RefineNet" in refused(main, [*train, "other.pth"], capsys)
    torch.save(mobile, "mobile.pth")
    assert "--encoder.name mbv2 --decoder.arch mobile" in refused(main, [*train, "mobile.pth"], capsys)


def test_convert_says_which_origin_it_assumed_and_stores_it(capsys):
    network = build_network(
        ModelSpec(encoder="resnet50", decoder=DecoderConfig(width=4), labels=Labels(names=("a", "b")))
    )
    state = network.state_dict()
    torch.save({names[0]: state[ours] for ours, names in original_layout(state, mobile=False).items()}, "full.pth")
    run("convert", "--input", "full.pth", "--output", "assumed.safetensors")
    assert "Assumed --origin upstream" in capsys.readouterr().err
    assert read_any(Path("assumed.safetensors")).spec.decoder.pool_at_stride_4
    run("convert", "--input", "full.pth", "--output", "port.safetensors", "--origin", "ascend")
    assert "Ascend port" in capsys.readouterr().err
    assert isinstance(refinenet.load("port.safetensors").network.decoder.levels[3].context.pool, torch.nn.Identity)


def test_a_model_fine_tuned_onto_other_classes_is_saved_whatever_the_old_one_scored(mobile, capsys):
    torch.save({"model": mobile, "epoch": 200, "best_val": [np.float64(1.0)]}, "checkpoint.pth.tar")
    run(
        *("train", *TINY, "--data", write_pairs("data"), "--output", "run", "--ckpt-path", "checkpoint.pth.tar"),
        *(
            "--encoder.name",
            "mbv2",
            "--decoder.arch",
            "mobile",
            "--decoder.width",
            256,
            "--freeze-bn",
            1,
            "--enc-lr",
            0,
        ),
    )
    assert "not loaded: network.decoder.classifier.weight, network.decoder.classifier.bias\n" in capsys.readouterr().err
    model = read_model("run", "refinenet")
    assert model.step == results("run")["best_step"] == 2
    assert model.scores["mean_iou"] < 1
    assert len(model.weights["network.decoder.classifier.bias"]) == 3
    assert torch.equal(model.weights["network.encoder.conv_stem.weight"], mobile["layer1.0.weight"])
