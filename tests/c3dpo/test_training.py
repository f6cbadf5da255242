from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import c3dpo
from accelvision_common.config.settings import WandbConfig
from c3dpo.__main__ import main
from tests.c3dpo.support import TINY, cli, entries, evaluate, predict, train, write_experiment, write_json, write_npz
from tests.support import assert_same_run, last_weights, refused, results, rows

VARIANTS = {
    "adagrad, by sample": "--SOLVER.breed adagrad --MODEL.reprojection_normalization kp_count_per_image",
    "adam, root": "--SOLVER.breed adam --normalize.center root --camera.no-fit-translation --camera.scale",
    "no canonicalisation": "--canonical.no-use --augment.no-equivariance --schedule.epoch-samples None",
    "perspective": "--MODEL.projection_type perspective --loss.rigidity 1",
    "as the original": "--camera.projection original_perspective --camera.depth-offset 4 --camera.translation",
    "a batch of one": "--batch-size 1 --network.init-std 0.3 --optimizer.kind adam",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_moves_every_weight(variant):
    data, settings = (
        write_npz("data.npz", perspective=True),
        [*VARIANTS[variant].split(), "--optimizer.weight-decay", 0],
    )
    before = last_weights(train(data, "run", *settings, "--stop-after", 2))
    after = last_weights(train(data, "run", *settings))
    assert results("run")["skipped_updates"] == 0
    assert [
        name
        for name, value in after.items()
        if value.ndim != 1 and value.is_floating_point() and torch.equal(value, before[name])
    ] == []


def test_the_rigid_stage_moves_no_deformation(animals):
    settings = ["--schedule.epochs", 1, "--schedule.rigid-epochs", 1, "--loss.rigidity", 1, "--steps", 6]
    first, second = (last_weights(train(animals, "run", *settings, "--stop-after", step)) for step in (1, 3))
    still = {name for name in first if name.endswith("weight") and torch.equal(first[name], second[name])}
    assert {name for name in still if name.startswith("lifter")} == {
        "lifter.basis.weight",
        "lifter.factorizer.coefficients.weight",
    }
    logged = rows(train(animals, "run", *settings))
    assert ["train/rigidity" in row for row in logged] == [False] * 3 + [True] * 3


def test_3d_labels_change_neither_the_weights_nor_the_choice_of_model():
    def run(name, factor):
        samples = [
            [entry | {"kp_loc_3d": (factor * np.array(entry["kp_loc_3d"])).tolist()} for entry in entries(30, seed)]
            for seed in (0, 1)
        ]
        data, val = write_json(f"{name}.json", samples[0]), write_json(f"{name}_val.json", samples[1])
        return train(data, name, "--val-data", val, "--eval-every", 1)

    true, false = run("true", 1), run("false", -3)
    torch.testing.assert_close(last_weights(true), last_weights(false), rtol=0, atol=0)
    assert results(true)["best"]["mpjpe_orig"] != results(false)["best"]["mpjpe_orig"]
    errors = {row["global_step"]: row["val/hidden_error"] for row in rows(true)}
    assert results(true)["best_step"] == results(false)["best_step"] == min(errors, key=errors.get)


def test_what_hidden_points_hold_does_not_matter():
    samples = entries(30)
    for name, filler in (("zero", 0), ("nan", float("nan"))):
        for row, entry in enumerate(samples):
            entry["kp_loc"][0][row % 13], entry["kp_vis"][row % 13] = filler, 0
        train(write_json(f"{name}.json", samples), name)
    assert_same_run("zero", "nan")


def test_init_from_an_originals_folder_and_from_other_points(trained, capsys):
    folder = write_experiment(Path("experiment"), "root")
    np.savez("people.npz", points=np.random.default_rng(0).normal(size=(20, 17, 2)))
    flags = ["--data", "people.npz", "--output", "run", "--steps", 1, "--SOLVER.lr", 0, "--wandb.mode", "disabled"]
    cli("train", "--cfg_file", folder / "expconfig.yaml", "--init", folder, *flags)
    original = torch.load(folder / "model_epoch_00000000.pth")["psi.1.conv2.weight"]
    assert torch.equal(last_weights("run")["canonicalizer.trunk.blocks.0.mix.linear.weight"], original[..., 0, 0])

    renamed = write_npz("renamed.npz", names=list("abcdefghijklm"))
    assert "other points" in refused(main, ["train", "--data", renamed, *TINY, "--init", trained], capsys)


def test_training_from_python():
    config = replace(c3dpo.PRESETS["demo"], steps=2, output=Path("run"), wandb=WandbConfig(mode="disabled"))
    assert c3dpo.train.train(config)["test"]["mpjpe_one_sign"] > 0
    assert list(Path("run/samples").rglob("*shapes*"))


@pytest.mark.parametrize("name", ["coco_person_keypoints_a.json", "dlc_openfield.csv", "dlc_reaching.csv"])
def test_real_files_train_and_predict(name, real_data):
    path = real_data / "c3dpo" / name
    written = predict(train(path, "run", "--preset", "quick"), path)
    assert np.isfinite(written["points"][written["visible"].sum(1) >= 2]).all()


@pytest.mark.slow
@pytest.mark.parametrize("projection", ["orthographic", "perspective"])
def test_the_demo_learns_depth(projection, capsys):
    cli("train", "--output", "run", "--camera.projection", projection, "--wandb.mode", "disabled", "--device", "cpu")
    scores = results("run")["test"]
    assert scores["mpjpe_one_sign"] < 0.3 * scores["mpjpe_flat"]
    assert scores["mpjpe_one_sign"] < 1.05 * scores["mpjpe_best"]
    if projection == "perspective":  # which, unlike the other, tells a shape from its mirror image
        assert scores["mpjpe_orig"] == scores["mpjpe_one_sign"]
    assert evaluate("run", next(Path("run").glob("*/test.npz")), capsys) == pytest.approx(
        scores | {"trained_on": 0}, rel=1e-3
    )
