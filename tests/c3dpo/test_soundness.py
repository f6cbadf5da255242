"""Saying so when depth was not learned, or cannot be."""

import csv
from pathlib import Path

import numpy as np
import pytest
import torch

import c3dpo
from accelvision_common.data.samples import fixed_keys
from accelvision_common.training.plan import make_plan
from c3dpo.data.samples import ScoredViews
from c3dpo.methods.factorization.task import FactorizationTask
from c3dpo.metrics import ShapeScorer, depth_warnings
from c3dpo.model import live_predictor
from c3dpo.spec import ModelSpec
from tests.c3dpo.motions import from_all_sides, seen_from, walker, write_poses
from tests.c3dpo.support import cli, data_of, read, write_npz
from tests.support import results

POSE = walker()[8]


class Oracle(torch.nn.Module):
    """It knows the one pose, and multiplies the true depth by `front` or `back`, as the person faces."""

    def __init__(self, front, back):
        super().__init__()
        self.front, self.back, self.pose = front, back, torch.tensor(POSE - POSE.mean(0)).float()

    def forward(self, points, *_):
        axes = torch.linalg.pinv(self.pose) @ (points - points.mean(1, keepdim=True))
        away = torch.linalg.cross(axes[..., 0], axes[..., 1])
        depth = (away @ self.pose.T) * torch.where(away[:, 2:] > 0, self.front, self.back)
        return torch.cat([points, depth[..., None]], 2)


@pytest.mark.parametrize(("front", "back", "is_sound"), [(1, 1, True), (-1, -1, True), (1, -1, False), (0, 0, False)])
def test_the_cycle_error_notices_partial_mirrors_and_flat_shapes(front, back, is_sound):
    keypoints, _ = read(write_poses("poses.npz", from_all_sides(np.tile(POSE, (200, 1, 1)))))
    scorer = ShapeScorer(live_predictor(Oracle(front, back), ModelSpec(points=17)))
    scores = scorer.summarize(scorer.evaluate(ScoredViews(keypoints, False, "up3d").batch(fixed_keys(range(200)))))
    assert scores["reprojection_error"] == 0
    assert (scores["cycle_error"] < 1e-4) == is_sound == (not depth_warnings(scores))


def test_a_run_that_learnt_no_depth_says_so(trained):
    assert any("cycle_error" in line for line in results(trained)["warnings"])


@pytest.mark.parametrize(("steps", "rigid"), [(20_000, 434), (2000, 400), (400, 100)])
def test_a_short_run_keeps_its_rigid_start(animals, steps, rigid):
    config = c3dpo.Config(**vars(c3dpo.PRESETS["quick"]) | {"steps": steps})
    assert make_plan(FactorizationTask(config, data_of(animals)).stages(), config, 1)[0].steps == rigid


@pytest.mark.parametrize(("yaw", "warns"), [(0.2, True), ([0.2, 3.3] * 50, True), ([0.2, 1.6] * 50, False)])
def test_check_reports_how_varied_the_views_are(yaw, warns, capsys):
    cli("check", "--data", write_poses("poses.npz", seen_from(walker(count=100), yaw, 0)))
    printed = capsys.readouterr().out
    assert "edge-on" in printed
    assert ("seen from one side only" in printed) == warns


@pytest.mark.parametrize(
    ("name", "warns"), [("dlc_openfield.csv", True), ("cmu17_test_occluded.json.gz", False), ("fly", False)]
)
def test_real_views_from_one_side_are_noticed(name, warns, real_data):
    assert any("one side only" in line for line in data_of(real_data / "c3dpo" / name).findings.warnings) == warns


def test_a_wrong_label_comes_first_among_the_samples(trained):
    truth = np.load(write_npz("poses.npz"))["points_3d"]
    truth[7, 3, 2] += 5000
    cli("evaluate", "--model", trained, "--data", write_npz("poses.npz", points_3d=truth), "--output", "scores")
    with Path("scores/samples.csv").open(encoding="utf-8-sig") as file:
        worst = next(csv.DictReader(file))
    assert worst["sample"] == "7"
    assert float(worst["mpjpe"]) > 500


@pytest.mark.parametrize(("yaws", "warns"), [((-0.5, 0.5), False), ((0.2, 0.2), True)])
def test_simultaneous_cameras_measure_depth_without_an_edge_on_view(yaws, warns):
    Path("rig").mkdir()
    for camera, yaw in enumerate(yaws):
        write_poses(f"rig/walk_cam{camera}.npz", seen_from(walker(count=100), yaw, 0) + camera, frame_ids=range(100))
    findings = data_of("rig", val_fraction=0).findings
    assert " 0% edge-on" in findings.counts["views"]
    assert any("one side only" in line for line in findings.warnings) == warns
