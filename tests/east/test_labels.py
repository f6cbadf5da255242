"""Targets, and the losses on them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from east.config import LossConfig
from east.geometry.quads import clockwise_from_top_left, contains, reorder, shrink
from east.methods.ends.losses import logits_loss, original_loss
from east.methods.ends.targets import END, INSIDE, OFFSETS, SIDE
from tests.east.support import box, labels


def batch(*pages, **settings):
    targets, weights = zip(*(labels(quads, **settings) for quads in pages), strict=True)
    return torch.from_numpy(np.stack(targets)), torch.from_numpy(np.stack(weights))


def total(losses):
    return sum(loss if torch.is_tensor(loss) else loss.total / loss.weight.clamp(min=1) for loss in losses.values())


def test_the_order_of_a_quads_corners_does_not_matter():
    rng = np.random.default_rng(0)
    quads = np.array([box(128, 64, 90, 24, angle) + rng.uniform(-2, 2, (4, 2)) for angle in range(-80, 81, 8)])
    np.testing.assert_array_equal(reorder(rng.permutation(quads, axis=1)), reorder(quads))
    np.testing.assert_array_equal(clockwise_from_top_left(np.roll(quads, 1, axis=1)[:, ::-1])[1:-1], quads[1:-1])


def test_each_corner_moves_by_the_edges_that_meet_at_it():
    wedge = reorder(np.array([[(0, 0), (200, 15), (200, 25), (0, 40)]], float))
    moved = np.abs(shrink(wedge, 0.2)[0] - wedge)[0, :, 0]
    np.testing.assert_allclose(moved, [8, 8, 2, 2], atol=0.05)


def test_a_later_quad_leaves_no_ends_of_an_earlier_one_in_its_middle():
    word, line = box(128, 64, 60, 32), box(128, 64, 240, 32)
    np.testing.assert_array_equal(labels([word, line])[0], labels([line])[0])
    assert labels([word, line], as_original=True)[0][SIDE, :, 20:44].any()


def test_dont_care_regions_are_masked_but_for_text_within_them():
    target, weight = labels([box(64, 64, 128, 64), box(64, 64, 80, 20)], ignored=[True, False])
    np.testing.assert_array_equal(target, labels([box(64, 64, 80, 20)])[0])
    np.testing.assert_array_equal(weight[8:24, :32], target[INSIDE, 8:24, :32])
    assert weight[:8].all()
    assert weight[:, 32:].all()


def test_small_text_can_be_favoured():
    square, large, sliver = box(32, 32, 20, 20), box(160, 64, 160, 60), box(40, 100.5, 50, 4)
    target, weight = labels([square, large, sliver], favour_small=True, shrink=0.25, end_length=0.8)
    assert set(target[END, :16, :16][target[SIDE, :16, :16] == 1]) == {0, 1}
    assert (weight[8, 8], weight[16, 40], weight[25, 10], weight[0, 0]) == pytest.approx((2, 0.408, 0, 1), abs=1e-3)


def test_borders_count_as_inside():
    points = np.array([(0, 0), (10, 5), (5, 2), (10.01, 5), (20, 0)], float)
    assert contains(box(5, 2.5, 10, 5)[None], points).tolist() == [[True, True, True, False, False]]


@pytest.mark.parametrize("loss", [original_loss, logits_loss])
def test_masked_cells_have_no_gradient(loss):
    target, weight = batch([box(60, 30, 80, 24), box(160, 90, 120, 40)], ignored=[False, True])
    output = torch.randn(target.shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    total(loss(output, target, weight, LossConfig())).backward()
    assert (weight == 0).sum() >= 300
    assert torch.equal(output.grad.abs().sum(dim=1) == 0, weight == 0)


@pytest.mark.parametrize("loss", [original_loss, logits_loss])
def test_losses_are_finite_in_half_precision(loss):
    target, weight = batch([box(128, 64, 200, 40)], [])
    output = (300 * torch.randn(target.shape, generator=torch.Generator().manual_seed(0))).half().requires_grad_()
    value = total(loss(output, target, weight, LossConfig()))
    value.backward()
    assert value == total(loss(output.float(), target, weight, LossConfig()))
    assert value.isfinite()
    assert output.grad.isfinite().all()


def test_the_logits_loss_learns_from_an_image_without_text_however_wrong_it_is():
    target, weight = batch([])
    gradients = []
    for logit in (5.0, 15.0):
        output = torch.full(target.shape, logit, requires_grad=True)
        total(logits_loss(output, target, weight, LossConfig())).backward()
        gradients.append(output.grad[:, INSIDE].sum().item())
    assert gradients == pytest.approx([4, 4], rel=0.01)


def test_the_logits_loss_of_a_batch_is_that_of_its_parts():
    target, weight = batch([box(128, 64, 200, 40)], [], [box(50, 50, 30, 12, 20)], favour_small=True)
    output = torch.randn(target.shape, generator=torch.Generator().manual_seed(0))
    parts = [logits_loss(output[[i]], target[[i]], weight[[i]], LossConfig()) for i in range(3)]
    for name, whole in logits_loss(output, target, weight, LossConfig()).items():
        torch.testing.assert_close(torch.stack(whole), sum(torch.stack(part[name]) for part in parts))


def test_the_logits_loss_by_hand():
    target, weight = batch([box(128, 64, 200, 40)])
    output = torch.zeros_like(target)
    output[:, OFFSETS] = target[:, OFFSETS] + 2
    losses = logits_loss(output, target, weight, LossConfig(inside=4, code=0.5, offsets=3))
    log2 = F.softplus(torch.zeros(())).item()
    expected = {"inside": 4 * log2, "side": log2 / 2, "end": log2 / 2, "offsets": 3 * 8 / 40}
    assert {name: (loss.total / loss.weight).item() for name, loss in losses.items()} == pytest.approx(expected, 1e-5)
