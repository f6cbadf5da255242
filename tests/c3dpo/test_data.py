from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from accelvision_common.data.samples import SampleKey, fixed_keys
from c3dpo.__main__ import main
from c3dpo.config import AugmentConfig, Config
from c3dpo.data.demo import generate
from c3dpo.data.samples import ScoredViews, TrainingViews
from tests.c3dpo.support import cli, coco, data_of, entries, read, write_json, write_npz
from tests.support import refused


@pytest.mark.parametrize("seed", range(3))
def test_whole_clips_are_held_out_and_their_labels_never_read(seed):
    samples = entries(100)
    for entry in samples:
        entry["kp_loc_3d"] = "not even numbers"
    data = data_of(write_json("set.json", samples), val_fraction=0.2, seed=seed)
    train, val = data.train.keypoints, data.val.keypoints
    assert (len(train), len(val), data.findings.errors) == (80, 20, [])
    assert not set(train.clips) & set(val.clips)
    assert train.truth is val.truth is None


def test_without_clips_stretches_of_rows_are_held_out():
    held = data_of(write_npz("video.npz", 200)).val.keypoints.ids.astype(int)
    assert len(held) == 20
    assert (np.diff(held) > 1).sum() <= 1
    assert data_of("video.npz", val_fraction=0).val is None


def test_a_rare_class_stays_in_training():
    document = coco(count=40)
    document["annotations"] = [*document["annotations"][::2], document["annotations"][1]]
    for seed in range(4):
        data = data_of(write_json("coco.json", document), val_fraction=0.8, seed=seed)
        assert data.spec.classes == ((4, 5, 6), (0, 1, 2, 3))


def test_a_folder_is_split_by_names_and_its_files_matched_by_point_names():
    Path("set/train").mkdir(parents=True)
    arrays = generate(10, 0)
    write_npz("set/train/a.npz", 10)
    np.savez("set/train/b.npz", points=arrays["points"][:, ::-1], names=arrays["names"][::-1])
    write_npz("set/val.npz", 5, seed=1)
    write_npz("set/test.npz", 10, seed=2)
    write_npz("set/test_2.npz", 10)
    data = data_of("set")
    assert [len(split.keypoints) for split in (data.train, data.val, data.test)] == [20, 5, 10]
    assert np.array_equal(*data.train.keypoints.points.reshape(2, 10, 13, 2))
    overlap, copies = data.findings.warnings
    assert copies.startswith("10 of the training samples are copies of others: set/train/b.npz, sample 1 = ")
    assert overlap.startswith("10 of the 20 test samples are trained on")
    assert overlap.endswith("set/test_2.npz, sample 1")


def test_the_scale_is_fixed_only_for_the_originals_format():
    assert data_of(write_json("set.json", entries(20))).spec.normalize.scale == "fixed"
    assert data_of(write_npz("set.npz")).spec.normalize.scale == "sample"
    pixels = [entry | {"kp_loc": (100 * np.array(entry["kp_loc"])).tolist()} for entry in entries(20)]
    assert "--normalize.scale sample" in data_of(write_json("pixels.json", pixels)).findings.warnings[0]


def test_draws_balance_the_classes_and_depend_on_nothing_else():
    document = coco(count=40)
    document["annotations"] = [*document["annotations"][::2], document["annotations"][1]]
    keypoints, _ = read(write_json("coco.json", document))
    views = TrainingViews(keypoints, False, AugmentConfig(occlusion=0.5, noise=0.1), epoch=4000)
    keys = [SampleKey(index, (0, 0, 0)) for index in range(len(views))]
    batch = views.batch(keys)
    assert batch["class_mask"][:, 0].float().mean() == pytest.approx(0.5, abs=0.03)
    assert len({views.describe(key) for key in keys[:400]}) == 21
    torch.testing.assert_close(views.batch(keys[7:9]), {name: value[7:9] for name, value in batch.items()})
    assert not torch.equal(views.batch([replace(key, seed=(0, 0, 1)) for key in keys])["points"], batch["points"])


def test_occlusion_and_noise_change_only_what_the_network_sees():
    keypoints, _ = read(write_npz("animals.npz", 2000))
    augment = AugmentConfig(occlusion=0.4, occluded_share=0.5, noise=0.05)
    batch = TrainingViews(keypoints, False, augment, epoch=None).batch(fixed_keys(range(2000)))
    assert np.array_equal(batch["points"].mT, keypoints.points)
    assert np.array_equal(batch["visible"], keypoints.visible)
    assert not (batch["shown"] & ~batch["visible"]).any()
    assert 1 - batch["shown"].sum() / batch["visible"].sum() == pytest.approx(0.1, abs=0.01)
    noise = (batch["observed"] - batch["points"]) / torch.from_numpy(keypoints.radii)[:, None, None]
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.05), abs=0.001)

    harsh = TrainingViews(keypoints, False, AugmentConfig(occlusion=1, occluded_share=1), epoch=None)
    assert harsh.batch(fixed_keys(range(2000)))["shown"].sum(1).min() == 2
    scored = ScoredViews(keypoints, False, "up3d").batch(fixed_keys(range(2000)))
    assert set(scored["probes"].sum(1).tolist()) == {2, 3}
    assert not (scored["probes"] & ~scored["visible"]).any()


def test_check_lists_every_problem_and_draws(capsys):
    samples = entries(30)
    samples[3]["kp_vis"], samples[8]["kp_loc"], samples[9]["kp_vis"] = [1], "?", [0] * 13
    with pytest.raises(SystemExit):
        cli("check", "--data", write_json("set.json", samples), "--output", "seen", "--augment.occlusion", 0.5)
    report = capsys.readouterr().out
    assert "error: set.json, entry 4: kp_vis must be 13" in report
    assert "error: set.json, entry 9: kp_loc is not an array" in report
    assert "the first is set.json, entry 10" in report
    assert Path("seen/samples.jpg").is_file()
    assert "--skip-bad" in refused(main, ["train", "--data", "set.json"], capsys)


@pytest.mark.parametrize("kind", ["entries", "coco", "perspective"])
def test_parquet_gives_the_same_batches(kind):
    Path("set").mkdir()
    if kind == "entries":
        write_json("set/train.json", entries(30))
        write_json("set/val.json", entries(10, seed=1))
    elif kind == "coco":
        write_json("set/all.json", coco())
    else:
        write_npz("set/all.npz", perspective=True)
    cli("check", "--data", "set", "--output", "set.parquet")
    camera = replace(Config().camera, projection="perspective" if kind == "perspective" else "orthographic")
    folder, table = (data_of(path, camera=camera) for path in ("set", "set.parquet"))
    assert (folder.spec, folder.findings.fingerprint) == (table.spec, table.findings.fingerprint)
    for ours, theirs in ((folder.train, table.train), (folder.val, table.val)):
        keys = fixed_keys(range(len(ours.keypoints)))
        torch.testing.assert_close(ours.batch(keys), theirs.batch(keys), rtol=0, atol=0)


def test_a_table_of_the_originals_entries_with_its_own_column_names():
    import datasets

    samples = entries(20)
    datasets.Dataset.from_list(samples).rename_column("kp_loc", "xy").save_to_disk("saved")
    table, file = data_of("saved", columns=("kp_loc=xy",)), data_of(write_json("set.json", samples))
    assert (table.spec, table.findings.fingerprint) == (file.spec, file.findings.fingerprint)
