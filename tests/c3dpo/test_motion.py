"""--fps: tracks, repairs, gaps and smoothing."""

import numpy as np
import pytest

import c3dpo
from c3dpo.arguments import PredictOptions
from c3dpo.motion.flips import with_sides_repaired
from c3dpo.motion.sequences import smooth_lifted
from c3dpo.motion.smoothing import smooth, stiffness
from c3dpo.skeletons.joint_names import opposites
from c3dpo.skeletons.known import SKELETONS
from tests.c3dpo.motions import centred_depth, from_all_sides, seen_from, walker, write_poses
from tests.c3dpo.support import predict, train, write_json, write_npz

H36M = SKELETONS["h36m"]
WALK = seen_from(walker(count=90), 0.8)
ARRAYS = ("--fps", 30, "--formats", "npz")
AS_SEEN = (*ARRAYS, "--no-steady-bones")  # or an untrained model's depth would pull on x and y


def jitter(values):
    return abs(np.diff(values, 2, axis=0)).mean()


def steady(points, **options):
    return smooth_lifted(points, np.ones(points.shape[:2], bool), H36M.bones, 30, PredictOptions(**options))


def lengths(points):
    starts, ends = np.array(H36M.bones).T
    return np.linalg.norm(points[:, starts] - points[:, ends], axis=-1)


@pytest.mark.parametrize(("frequency", "kept"), [(1, 1.0), (6, 0.5), (14, 0.1)])
def test_the_cutoff_is_in_hertz_and_there_is_no_lag(frequency, kept):
    wave = np.sin(2 * np.pi * frequency * np.arange(300) / 30)[:, None, None]
    np.testing.assert_allclose(smooth(wave, stiffness(6, 30))[30:-30], kept * wave[30:-30], atol=0.01)


def test_a_detectors_slip_leaves_no_bump():
    points = WALK[..., :2].copy()
    points[40, 13] += 60
    assert abs(smooth(points, stiffness(6, 30), robust=True) - WALK[..., :2]).max() < 2


@pytest.mark.parametrize("name", ["h36m", "coco17"])
@pytest.mark.parametrize("yaw", [0.5, 1.57])
def test_swapped_sides_are_repaired_and_crossing_legs_are_not(name, yaw):
    skeleton, truth = SKELETONS[name], seen_from(walker(name, 90), yaw)[..., :2]
    twins, points = np.array(opposites(skeleton.joints)), truth.copy()
    legs = [slot for slot, joint in enumerate(skeleton.joints) if joint.endswith(("knee", "ankle"))]
    points[20:24], points[66:70, legs] = truth[20:24, twins], truth[66:70, twins[legs]]
    np.testing.assert_allclose(with_sides_repaired(points, twins, skeleton.bones, 50, 30), truth, atol=2.1)


def test_depth_becomes_steady_and_no_worse():
    noisy = WALK + np.random.default_rng(0).normal(0, (0, 0, 3), WALK.shape)
    flipped = noisy.copy()
    flipped[30:36, :, 2] *= -1
    found = steady(flipped)
    assert jitter(centred_depth(found)) < jitter(centred_depth(noisy)) / 3
    errors = [abs(centred_depth(points) - centred_depth(WALK)).mean(1) for points in (found, noisy)]
    assert errors[0].max() < errors[1].mean()


def test_bones_keep_their_lengths_while_the_figure_may_come_nearer():
    growth = np.linspace(1, 1.5, 90)[:, None, None]
    wobbling = WALK * growth
    wobbling[..., 2] *= 1 + 0.3 * np.sin(np.arange(90) / 3)[:, None]
    free, held = (lengths(steady(wobbling, steady_bones=on) / growth).std(0).mean() for on in (False, True))
    assert held < 0.6 * free


def test_people_are_followed_by_nearness_or_by_their_ids(person_model):
    other = seen_from(walker(count=90, pace=0.7), 2) * 0.6 + np.linspace((-100, 150, 0), (500, 150, 0), 90)[:, None]
    order = np.random.default_rng(0).permutation(180)
    points, frames = np.concatenate([WALK, other])[order], order % 90
    written = predict(person_model, write_poses("poses.npz", points, frame_ids=frames), *AS_SEEN)
    assert np.array_equal(written["frame_ids"], frames)
    assert np.array_equal(written["track_ids"], np.where(order < 90, "0", "1"))
    assert abs(written["points"] - points)[..., :2].max() < 2
    ids = np.where(order < 90, "ann", "bo")
    named = predict(person_model, write_poses("named.npz", points, frame_ids=frames, track_ids=ids), *AS_SEEN)
    assert np.array_equal(named["track_ids"], ids)
    assert np.array_equal(named["points"], written["points"])


def test_short_gaps_are_filled_and_long_ones_are_not(person_model):
    points = WALK.copy()
    points[10:13, 13] = points[20] = points[70:85, 16] = np.nan
    frames = np.r_[:30, 33:45, 60:90]
    written = predict(person_model, write_poses("poses.npz", points[frames], frame_ids=frames), *AS_SEEN)
    assert written["frame_ids"].tolist() == [*frames, 30, 31, 32]
    assert set(written["track_ids"]) == {"0"}
    filled = written["filled"]
    assert (filled.sum(), (filled & written["visible"]).any()) == (3 + 4 * 17, False)
    assert abs(written["points"] - WALK[written["frame_ids"]])[filled][:, :2].max() < 2
    assert np.isfinite(written["points"]).all()


@pytest.mark.parametrize("arrays", [{}, {"frame_ids": range(90)}, {"image_ids": range(90)}])
def test_unordered_samples_are_left_as_they_are(person_model, arrays, capsys, tmp_path):
    poses = write_poses("poses.npz", from_all_sides(walker(count=90)), **arrays)
    plain = predict(person_model, poses)
    timed = predict(person_model, poses, "--fps", 30)
    np.testing.assert_equal({name: timed[name] for name in timed.keys() - {"times"}}, plain)
    assert "nothing is tracked or smoothed" in capsys.readouterr().err
    assert not list(tmp_path.glob("out/*.glb"))


def test_frames_that_were_picked_far_apart_are_no_motion(person_model):
    frames = np.cumsum(np.arange(90) % 7 + 15)
    poses = write_poses("poses.npz", WALK, frame_ids=frames, track_ids=[1] * 90)
    np.testing.assert_equal(
        predict(person_model, poses, *ARRAYS), predict(person_model, poses) | {"times": frames / 30}
    )


def test_alphaposes_results_are_numbered_by_their_images(person_model):
    poses = np.pad(seen_from(walker("halpe26", 20), 0.8)[..., :2], ((0, 0), (0, 0), (0, 1)), constant_values=0.9)
    entries = [
        {"image_id": f"{frame}.jpg", "category_id": 1, "keypoints": pose.ravel().tolist(), "idx": [0.0]}
        for frame, pose in enumerate(poses)
    ]
    written = predict(person_model, write_json("results.json", entries[:9] + entries[10:]), *ARRAYS)
    assert written["frame_ids"].tolist() == [*range(9), *range(10, 20), 9]
    assert written["filled"][-1].all()


def test_python_takes_rows_as_frames(person_model):
    lift, noisy = c3dpo.load(person_model), WALK[..., :2] + np.random.default_rng(0).normal(0, 1.5, (90, 17, 2))
    found = lift(noisy, fps=30)
    assert jitter(found) < jitter(lift(noisy)) / 3
    assert np.array_equal(found, predict(person_model, write_poses("poses.npz", noisy), *ARRAYS)["points"])


def test_a_perspective_model_keeps_its_points_on_their_rays():
    run = train(write_npz("near.npz", perspective=True), "run", "--camera.projection", "perspective")
    poses = write_poses("poses.npz", WALK[:, :13], K=np.load("near.npz")["K"])
    written = predict(run, poses, *ARRAYS)
    pixels = written["camera_points"] @ np.load("near.npz")["K"].T
    np.testing.assert_allclose(pixels[..., :2] / pixels[..., 2:], written["points"][..., :2], atol=1e-2)
    assert abs(written["points"] - WALK[:, :13])[..., :2].mean() < 1
