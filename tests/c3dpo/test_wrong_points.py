"""Numbers that look like points and are none, and points in the wrong slots."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from accelvision_common.data.findings import Findings
from accelvision_common.errors import UserError
from c3dpo.data.fitting import adapt_to_model
from c3dpo.data.formats.files import read_file
from c3dpo.keypoints.reading import Reading
from c3dpo.skeletons.bones import infer_bones
from c3dpo.skeletons.known import SKELETONS, skeleton_of_poses, skeleton_with_bones
from c3dpo.spec import ModelSpec
from tests.c3dpo.support import coco, data_of, read_all, write_json, write_npz


def people(skeleton, count=30):
    random = np.random.default_rng(count)
    body = SKELETONS[skeleton].standing * random.uniform(0.8, 1.2, (count, 1, 3))
    yaw = random.uniform(0, 7, (count, 1))
    views = np.stack([body[..., 0] * np.cos(yaw) + body[..., 2] * np.sin(yaw), body[..., 1]], -1)
    return (views + random.normal(300, 1, views.shape)).astype("f")


def read_points(points, zeros="auto", **arrays):
    np.savez("poses.npz", points=points, **arrays)
    reading = Reading(0.5, zeros=zeros)
    return read_file(Path("poses.npz"), reading), reading.findings


@pytest.mark.parametrize("placeholder", [0, -1])
@pytest.mark.parametrize("flags", [False, True])
def test_missing_points_at_the_origin_are_hidden(placeholder, flags):
    missing = np.random.default_rng(0).random((30, 17)) < 0.2
    missing[:, 0] = True  # a joint that was never found is no root
    points = np.where(missing[..., None], placeholder, people("h36m"))
    keypoints, findings = read_points(points, **({"visible": np.ones_like(missing)} if flags else {}))
    assert np.array_equal(keypoints.visible, ~missing)
    assert f"{missing.sum()} of 510 points lie at exactly ({placeholder}, {placeholder})" in findings.warnings[0]
    assert read_points(points, "valid")[0].visible.all()


@pytest.mark.parametrize(("root", "count"), [(0, 30), (8, 30), (0, 1)])
def test_a_root_joint_at_the_origin_is_a_point(root, count):
    points = people("h36m", count)
    points -= points[:, root, None]
    keypoints, findings = read_points(points)
    assert (keypoints.visible.all(), findings.warnings) == (True, [])
    points[::2, 12] = points[:, 16] = 0
    assert np.argwhere(~read_points(points)[0].visible[0]).ravel().tolist() == [12, 16]
    assert not read_points(points, "missing")[0].visible[:, root].any()


@pytest.mark.parametrize("name", SKELETONS)
def test_skeletons_of_one_size_are_told_apart(name):
    skeleton, (keypoints, _) = SKELETONS[name], read_points(people(name))
    assert skeleton_of_poses(keypoints) is skeleton_with_bones(infer_bones(keypoints), len(skeleton.joints)) is skeleton
    assert skeleton_of_poses(read_points(np.random.default_rng(0).random(keypoints.points.shape))[0]) is None


@pytest.mark.parametrize("named", ["model", "neither"])
@pytest.mark.parametrize(("ours", "theirs"), [("coco17", "h36m"), ("h36m", "coco17"), ("body25b", "body25")])
def test_joints_never_go_into_another_skeletons_slots(ours, theirs, named):
    def fit(name):
        keypoints, _ = read_points(people(name))
        return adapt_to_model(keypoints, spec, "the model", Findings())

    skeleton = SKELETONS[theirs]
    spec = ModelSpec(points=len(skeleton.joints), bones=skeleton.bones)
    spec = replace(spec, names=skeleton.joints, bones=()) if named == "model" else spec
    assert fit(theirs)[1] == list(range(spec.points))
    with pytest.raises(UserError, match=f"joints in another order than the model.*--skeleton {ours} maps it"):
        fit(ours)


def test_training_does_not_mix_two_skeletons():
    for name in ("coco17", "h36m"):
        np.savez(f"{name}.npz", points=people(name))
    for path, settings in ((".", {}), ("h36m.npz", {"val_data": "coco17.npz"}), ("coco17.npz", {"skeleton": "h36m"})):
        with pytest.raises(UserError, match="in another order"):
            data_of(path, **settings)


def test_a_stale_skeleton_blocks_nothing():
    document = coco(sizes=(4,))
    document["categories"][0]["skeleton"].append([4, 9])
    bones = write_json("bones.json", [[0, 3]])
    for path in (write_json("coco.json", document), write_npz("poses.npz", skeleton=[[0, 1], [1, 99]])):
        assert data_of(path, skeleton=str(bones)).spec.bones == ((0, 3),)
        data = data_of(path)
        assert len(data.spec.bones) == data.spec.points - 1
        assert "The file's skeleton is not used" in data.findings.warnings[0]


def test_real_poses_show_their_skeleton(real_data):
    expected = {"cmu17_test_occluded.json.gz": "h36m", "coco_person_keypoints_a.json": "coco17"}
    for name, skeleton in (expected | {"openpose_balancing": "body25b"}).items():
        keypoints = read_all(real_data / "c3dpo" / name)[0]
        assert skeleton_of_poses(keypoints) is SKELETONS[skeleton]
        singly = {skeleton_of_poses(keypoints.select([row])) for row in range(len(keypoints))}
        assert singly <= {SKELETONS[skeleton], None}
