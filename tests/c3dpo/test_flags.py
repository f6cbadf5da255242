import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from accelvision_common.cli.parsing import parse_config
from accelvision_common.training.task import Progress
from c3dpo.__main__ import main
from c3dpo.config import PRESETS
from c3dpo.original.flags import TRAIN_FLAGS
from c3dpo.task import lr_factor
from tests.support import refused


def parse(line):
    return parse_config(PRESETS, line.split(), TRAIN_FLAGS, "c3dpo", "")


def write_config(dataset="h36m", batch_size=1024, samples=1_249_280, epochs=90, milestones=(60, 80), **model):
    """A file like those that the original ships."""
    settings = {
        "batch_size": batch_size,
        "visualize_interval": 300,
        "DATASET": {"dataset_name": dataset, "TRAIN": {"rand_sample": samples}},
        "SOLVER": {"max_epochs": epochs, "milestones": list(milestones)},
        "MODEL": {"independent_phi_for_aug": True, "z_equivariance_rot_angle": 0.3925, "z_augment_rot_angle": 0.3925}
        | model,
    }
    Path("cfg.yaml").write_text(yaml.safe_dump(settings))


@pytest.mark.parametrize(
    ("preset", "steps", "settings"),
    [
        ("paper", 109_800, {}),
        (
            "pascal3d",
            292_800,
            {"samples": 4_997_120, "epochs": 60, "milestones": (20, 40), "n_keypoints": 124}
            | {"keypoint_rescale": 0.01, "argmin_translation": True},
        ),
        (
            "up3d",
            738_290,
            {"batch_size": 256, "samples": 2_700_032, "epochs": 70, "milestones": (50, 60), "shape_basis_size": 50}
            | {"z_augment_rot_angle": 3.14, "argmin_translation": True},
        ),
    ],
)
def test_the_shipped_configs_are_our_presets(preset, steps, settings):
    write_config(**settings)
    ours = PRESETS[preset]
    assert parse("--cfg_file cfg.yaml --data d") == replace(ours, data="d", preset="paper")
    assert ours.schedule.epochs * ours.schedule.epoch_samples / ours.batch_size == steps


def test_flags_win_over_the_file_even_where_they_give_the_default():
    write_config("up3d_79kp", n_layers=3)
    for file in ("--cfg_file cfg.yaml", "--config cfg.yaml"):
        config = parse(f"--batch_size 256 --MODEL.n_layers 6 {file} --SOLVER.milestones [3,7] --exp_dir runs/a")
        assert (config.batch_size, config.network.blocks, config.schedule.milestones) == (256, 6, (3, 7))
        assert (config.val_data, config.output) == ("data/datasets/c3dpo/up3d_79kp_test.json", Path("runs/a"))


def test_what_a_file_leaves_out_is_the_originals_default():
    Path("cfg.yaml").write_text("SOLVER:\n  lr: 1e-2\n")
    config = parse("--cfg_file cfg.yaml")
    assert (config.optimizer.lr, config.batch_size, config.schedule.epoch_samples) == (0.01, 256, None)
    assert not config.network.separate_views


def test_dotted_flags_change_a_preset(capsys):
    config = parse(
        "--data d --preset quick --MODEL.z_augment False --MODEL.keypoint_norm_type to_root --SOLVER.betas 0.5 0.6 "
        "--DATASET.TRAIN.limit_to 50 --MODEL.canonicalization.use 0 --MODEL.connectivity_setup h36m --visdom_port 1"
    )
    assert (config.augment.turn, config.normalize.center, config.optimizer.betas) == (False, "root", (0.5, 0.6))
    assert (config.max_samples, config.canonical.use, config.skeleton) == (50, False, "h36m")
    assert config.network == PRESETS["quick"].network
    assert "--visdom_port has no effect" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--cfg_file cfg.yaml", "MODEL.n_layer is not a setting; did you mean MODEL.n_layers?"),
        ("--MODEL.n_fully_connected 30", "multiple of 4"),
        ("--MODEL.keypoint_norm_type to_nose", "does not take the value to_nose"),
        ("--camera.projection original_perspective", "--camera.depth-offset"),
        ("--camera.intrinsics 0 1 2 3", "focal lengths"),
        ("--min-confidence 50", "from 0 to 1"),
    ],
)
def test_settings_that_cannot_work(line, message, capsys):
    write_config(n_layer=3)
    assert message in refused(main, ["train", "--data", "d", *line.split()], capsys)


def test_the_rate_drops_at_the_start_of_each_milestone():
    steps = (0, 73_199, 73_200, 97_599, 97_600)
    factors = [lr_factor(PRESETS["paper"].schedule, Progress(step, 109_800)) for step in steps]
    assert factors == pytest.approx([1, 1, 0.1, 0.1, 0.01])


def test_help_does_not_import_torch():
    command = [sys.executable, "-X", "importtime", "-m", "c3dpo.train", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "usage: c3dpo" in done.stdout
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("flag", ["--regressor.width 64", "--synthesis.swing 0.1"])
def test_the_regressors_flags_need_the_regressor(flag, animals, capsys):
    command = ["train", "--data", animals, "--preset", "quick", *flag.split()]
    assert flag.split()[0] in refused(main, command, capsys)
