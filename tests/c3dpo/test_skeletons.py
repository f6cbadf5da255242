"""Known human skeletons: their names, the mappings between them, and the mirror."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch

import c3dpo
from accelvision_common.data.samples import fixed_keys
from c3dpo.__main__ import main
from c3dpo.methods.factorization.task import FactorizationTask
from c3dpo.model import live_predictor
from c3dpo.original.checkpoints import read_any
from c3dpo.skeletons import anatomy
from c3dpo.skeletons.joint_names import human_joints, opposites
from c3dpo.skeletons.known import SKELETONS
from c3dpo.skeletons.mapping import JointMapping
from tests.c3dpo.motions import from_all_sides, walker, write_poses
from tests.c3dpo.support import cli, data_of, evaluate, predict, read
from tests.support import refused

OPENPOSE = (
    "Nose Neck RShoulder RElbow RWrist LShoulder LElbow LWrist MidHip RHip RKnee RAnkle LHip LKnee LAnkle REye LEye "
    "REar LEar LBigToe LSmallToe LHeel RBigToe RSmallToe RHeel"
)
MMPOSE = (
    "root right_hip right_knee right_foot left_hip left_knee left_foot spine thorax neck_base head left_shoulder "
    "left_elbow left_wrist right_shoulder right_elbow right_wrist"
)
MEDIAPIPE = (
    "NOSE LEFT_EYE_INNER LEFT_EYE LEFT_EYE_OUTER RIGHT_EYE_INNER RIGHT_EYE RIGHT_EYE_OUTER LEFT_EAR RIGHT_EAR "
    "MOUTH_LEFT MOUTH_RIGHT LEFT_SHOULDER RIGHT_SHOULDER LEFT_ELBOW RIGHT_ELBOW LEFT_WRIST RIGHT_WRIST LEFT_PINKY "
    "RIGHT_PINKY LEFT_INDEX RIGHT_INDEX LEFT_THUMB RIGHT_THUMB LEFT_HIP RIGHT_HIP LEFT_KNEE RIGHT_KNEE LEFT_ANKLE "
    "RIGHT_ANKLE LEFT_HEEL RIGHT_HEEL LEFT_FOOT_INDEX RIGHT_FOOT_INDEX"
)
HALPE = (
    "Nose LEye REye LEar REar LShoulder RShoulder LElbow RElbow LWrist RWrist LHip RHip LKnee Rknee LAnkle RAnkle "
    "Head Neck Hip LBigToe RBigToe LSmallToe RSmallToe LHeel RHeel"
)


@pytest.mark.parametrize(
    ("names", "skeleton"), [(OPENPOSE, "body25"), (MMPOSE, "h36m"), (MEDIAPIPE, "mediapipe33"), (HALPE, "halpe26")]
)
def test_tools_own_spellings_are_known(names, skeleton):
    assert human_joints(names.split()) == SKELETONS[skeleton].joints


def test_an_animals_names_give_sides_but_no_person():
    names = ["snout", "leftear", "rightear", "paw.L", "paw.R", "tailbase"]
    assert (opposites(names), human_joints(names)) == ((0, 2, 1, 4, 3, 5), ())
    assert opposites(names[:-2]) == opposites(["a", "b"]) == ()


@pytest.mark.parametrize(("given", "own"), permutations(SKELETONS, 2))
def test_a_mapping_puts_joints_where_the_other_skeleton_has_them(given, own):
    ours, theirs = (from_all_sides(walker(name, 5)).astype("f") for name in (given, own))
    keypoints, _ = read(write_poses("poses.npz", ours))
    mapping = JointMapping(SKELETONS[given].joints, SKELETONS[own].joints)
    mapped = mapping.to_model(keypoints, ())
    assert mapped.visible.sum(1).min() >= 12
    assert np.linalg.norm(mapped.points - theirs[..., :2], axis=-1)[mapped.visible].max() < 4  # centimetres
    back = mapping.from_model(theirs, keypoints)
    assert np.array_equal(back[..., :2], ours[..., :2])
    errors = abs(back - ours)[..., 2].max(0)
    assert all(
        error < (25 if joint in mapping.unknown else 4) for joint, error in zip(mapping.given, errors, strict=True)
    )


def test_a_count_that_fits_two_skeletons_is_never_guessed(person_model, capsys):
    points = from_all_sides(walker("body25b"))
    command = ["predict", "--model", person_model, "--input", write_poses("poses.npz", points), "--output", "out"]
    assert "fits body25 and body25b" in refused(main, command, capsys)
    assert "in another order" in refused(main, [*command, "--skeleton", "body25"], capsys)
    written = predict(person_model, "poses.npz", "--skeleton", "body25b")
    assert "take the depth of the nearest joint" in capsys.readouterr().err
    assert tuple(written["names"]) == SKELETONS["body25b"].joints
    np.testing.assert_allclose(written["points"][..., :2], points[..., :2], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:the model lacks")
def test_names_or_a_unique_count_need_no_flag(person_model, capsys):
    lift, points = c3dpo.load(person_model), from_all_sides(walker("halpe26"))
    expected = lift(points[..., :2], skeleton="halpe26")
    assert np.array_equal(lift(points[..., :2]), expected)
    write_poses("poses.npz", points[:, ::-1], names=HALPE.split()[::-1], points_3d=points[:, ::-1])
    np.testing.assert_allclose(predict(person_model, "poses.npz")["points"][:, ::-1], expected, atol=1e-3)
    assert evaluate(person_model, "poses.npz", capsys)["mpjpe_flat"] > 5


@pytest.mark.parametrize("name", SKELETONS)
def test_anatomy_tells_a_person_from_their_mirror_image(name):
    shapes, joints = torch.tensor(from_all_sides(walker(name))).mT, SKELETONS[name].joints
    mirrored = shapes * torch.tensor([1, 1, -1])[:, None]
    assert (anatomy.votes(shapes.numpy(), joints) > 0).all()
    assert anatomy.is_mirrored(anatomy.votes(mirrored.numpy(), joints).mean(0))
    in_legs = [joint.endswith(("hip", "knee", "ankle", "toe")) for joint in joints]
    legs_mislabelled = np.where(in_legs, opposites(joints), range(len(joints)))
    assert not anatomy.is_mirrored(anatomy.votes(shapes[..., legs_mislabelled].numpy(), joints).mean(0))


def test_anatomy_agrees_with_motion_capture(real_data):
    truth = torch.tensor(read(real_data / "c3dpo/cmu17_test.json.gz")[0].truth).mT
    assert (anatomy.votes(truth.numpy(), SKELETONS["h36m"].joints).mean(0) > 0.2).all()


@pytest.mark.parametrize("sign", [1, -1])
@torch.no_grad()
def test_validation_settles_the_mirror_and_prediction_warns_of_the_other(sign):
    points = from_all_sides(walker()).astype("f")
    data = data_of(write_poses("train.npz", points + 1), val_data=write_poses("poses.npz", points, points_3d=points))
    task = FactorizationTask(c3dpo.PRESETS["demo"], data).eval()
    task.lifter.complete = lambda *_: torch.tensor(points * (1, 1, sign), dtype=torch.float32).mT  # what it has learned
    for _ in range(2):
        measures, _ = task.validate(data.val.batch(fixed_keys(range(60))))
        task.calibrate(measures)
        assert task.model_settings()["mirror"] == (sign < 0)
        assert task.summarize(measures)["mpjpe_orig"] < 1e-3
    with pytest.warns(UserWarning, match="the depth is mirrored"):
        live_predictor(task.lifter, data.spec)(points[..., :2], mirror=True)


def test_convert_stores_the_users_choice_of_mirror(trained, animals):
    cli("convert", "--input", trained, "--output", "other.safetensors", "--mirror")
    mirrored = predict(trained, animals, "--mirror")["points"]
    assert np.array_equal(predict("other.safetensors", animals)["points"], mirrored)
    assert read_any(Path("other.safetensors")).provenance.text == read_any(trained).provenance.text
