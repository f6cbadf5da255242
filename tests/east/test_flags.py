import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from accelvision_common.cli.parsing import parse_config
from east.__main__ import main
from east.config import PRESETS
from east.original.flags import TRAIN_FLAGS
from tests.support import refused


def parse(line):
    return parse_config(PRESETS, line.split(), TRAIN_FLAGS, "east", "")


def test_the_originals_defaults_are_the_paper_preset():
    defaults = (
        "--data_dir icpr --epoch_num 60 --lr 5e-4 --decay 5e-4 --validation_split_ratio 0.1 --locked_layers false "
        "--lambda_inside_score_loss 4 --lambda_side_vertex_code_loss 1 --lambda_side_vertex_coord_loss 1 "
        "--shrink_ratio 0.2 --shrink_side_ratio 0.6 --pixel_threshold 0.9 --side_vertex_pixel_threshold 0.9 "
        "--trunc_threshold 0.1 --epsilon 1e-4 --pixel_size 4 --total_img 10000 --patience 5"
    )
    assert parse(defaults) == replace(PRESETS["paper"], data="icpr", tune_thresholds=False, patience=5)


def test_the_ascend_ports_launch_line(capsys):
    config = parse("--data icpr --size 384 --apex --device npu --local_rank 0 --val_interval 3 --pth_path 3T256.pth")
    assert (config.stage_sizes, config.precision, config.device) == ((384,), "fp16", "npu")
    assert config.init == Path("3T256.pth")
    assert "--local_rank has no effect: `accelerate launch`" in capsys.readouterr().err
    assert parse("--data icpr --train_task_id 3T512").stage_sizes == (512,)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--size 500", "multiples of 32"),
        ("--resize.mode scale", "--augment.crop"),
        ("--resize.scale 2", "--resize.mode scale"),
        ("--shrink_ratio 0.5", "no core is left"),
        ("--shrink_side_ratio 0.1", "must exceed"),
        ("--trunc_threshold 0.7", "from 0 to 0.5"),
        ("--epoch_nun 3", "Did you mean --epoch-num"),
    ],
)
def test_settings_that_cannot_work(line, message, capsys):
    assert message in refused(main, ["train", "--preset", "paper", "--data", "d", *line.split()], capsys)


@pytest.mark.parametrize("command", ["east.train", "east predict"])
def test_help_does_not_import_torch(command):
    line = [sys.executable, "-X", "importtime", "-m", *command.split(), "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "usage: east" in done.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
