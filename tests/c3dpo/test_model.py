import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from c3dpo.config import CameraConfig, NormalizeConfig
from c3dpo.geometry.normalization import Normalization
from c3dpo.geometry.transforms import (
    exponential_map,
    from_two_axes,
    masked_mean,
    radius,
    random_rotations,
    random_z_rotations,
    unproject,
)
from c3dpo.methods.factorization import losses
from c3dpo.methods.factorization.config import LossConfig, NetworkConfig
from c3dpo.methods.factorization.lifter import Lifter
from c3dpo.methods.factorization.losses import rigidity
from c3dpo.methods.factorization.rigid_start import rigid_shape
from c3dpo.spec import ModelSpec


def views(seed):
    """Pixels (B, 2, N), a mask with at least three points, and cameras."""
    torch.manual_seed(seed)
    shown = torch.rand(6, 9) > 0.4
    shown[:, -3:] = True
    points = 80 * torch.randn(6, 2, 9) + 900 * torch.rand(6, 2, 1)
    return points, shown, torch.tensor([[500.0, 520, 640, 360]]).repeat(6, 1)


def lifter(normalize, camera):
    network = NetworkConfig(width=16, blocks=1, init_std=0.3)
    return Lifter(ModelSpec(points=9, network=network, normalize=normalize, camera=camera)).eval()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("center", ["mean", "root"])
@pytest.mark.parametrize("projection", ["orthographic", "perspective", "original_perspective"])
def test_a_frame_gives_back_what_it_took(projection, center, seed):
    points, shown, intrinsics = views(seed)
    rule = NormalizeConfig(center=center, scale="sample", radius=0.7)
    norm = Normalization.fit(rule, projection, torch.where(shown[:, None], points, torch.nan), shown, intrinsics)
    normalized = norm.normalize(points, torch.ones_like(shown))
    torch.testing.assert_close(radius(normalized, shown), torch.full((6, 1, 1), 0.7))
    torch.testing.assert_close(norm.restore(normalized, torch.ones(6, 1, 9))[:, :2], points, atol=1e-2, rtol=0)


def test_a_perspective_shape_does_not_depend_on_where_the_camera_points():
    torch.manual_seed(0)
    model = lifter(NormalizeConfig(center="root", scale="sample"), CameraConfig(projection="perspective"))
    model.handedness.data.fill_(1)
    shape = torch.randn(1, 3, 9) * 0.5
    shape = shape - shape[..., :1] + torch.tensor([[0], [0], [4.0]])
    turn = torch.tensor(Rotation.from_rotvec([0.3, 0.5, 0]).as_matrix(), dtype=torch.float32)
    intrinsics, shown = torch.tensor([[1.0, 1, 0, 0]]), torch.arange(9)[None] != 4
    ahead, aside = (
        unproject(model((seen[:, :2] / seen[:, 2:]).mT, shown, intrinsics).mT, intrinsics)
        for seen in (shape, turn @ shape)
    )
    torch.testing.assert_close(turn @ ahead, aside, atol=1e-4, rtol=0)


def test_a_hidden_root_does_not_put_the_shape_at_the_origin():
    points, shown, _ = views(0)
    shown[:, 0] = False
    model = lifter(NormalizeConfig(center="root", scale="fixed", rescale=0.01), CameraConfig())
    found = model.reconstruct(points * shown[:, None], shown).restored()
    torch.testing.assert_close(masked_mean(found[:, :2], shown), masked_mean(points, shown))


def test_a_rotation_of_zero_has_a_gradient():
    vectors = torch.zeros(1, 3, requires_grad=True)
    exponential_map(vectors)[0, 1, 0].backward()
    assert vectors.grad.tolist() == [[0, 0, 1]]


def test_the_random_rotations_have_the_originals_distributions():
    torch.manual_seed(0)
    like = torch.zeros(1)
    torch.testing.assert_close(random_rotations(20_000, np.pi, like).mean(0), torch.eye(3) / 3, atol=0.02, rtol=0)
    angles = Rotation.from_matrix(random_z_rotations(20_000, 0.4, like).numpy()).as_rotvec()
    assert not angles[:, :2].any()
    assert np.quantile(angles[:, 2], [0, 0.25, 1]) == pytest.approx([-0.4, -0.2, 0.4], abs=0.01)


def test_reprojection_can_weigh_samples_alike():
    target = torch.tensor([[[1.0, 1, 1], [0, 0, 0]], [[3.0, 9, 9], [0, 0, 0]]])
    visible, projected = torch.tensor([[True] * 3, [True, False, False]]), torch.zeros(2, 2, 3)
    total, weight = losses.reprojection(projected, target, visible, LossConfig(huber=1e-4))
    by_sample = losses.reprojection(projected, target, visible, LossConfig(huber=1e-4, average="samples"))
    assert (total / weight, by_sample) == pytest.approx((1.5, 2), abs=1e-3)


def test_rigidity_ignores_pose_size_and_other_classes():
    torch.manual_seed(0)
    incidence = torch.tensor([[-1.0, 0, 0], [1, -1, 0], [0, 1, -1], [0, 0, 1]])
    bones = torch.nn.functional.normalize(torch.randn(8, 3, 4), dim=1) * torch.tensor([1.0, 1, 2, 3])
    shapes, everything = bones.cumsum(-1) * (1 + torch.rand(8, 1, 1)), torch.ones(8, 4, dtype=torch.bool)
    assert losses.rigidity(shapes, everything, incidence) < 1e-5
    assert losses.rigidity(shapes * torch.tensor([[1], [1], [0]]), everything, incidence) > 0.1
    shapes[..., 3] = torch.randn(8, 3)
    assert losses.rigidity(shapes, everything & (torch.arange(4) < 3), incidence) < 1e-5


@pytest.mark.parametrize("hidden", [0, 0.2])
def test_factorisation_finds_a_rigid_shape_up_to_a_turn_or_a_mirror(hidden):
    random = np.random.default_rng(0)
    shape = random.normal(size=(3, 14)) * [[1], [2], [0.5]]
    views = Rotation.random(500, rng=random).as_matrix()[:, :2] @ shape
    visible = random.random((500, 14)) >= hidden
    found = rigid_shape(np.where(visible[:, None], views, 0), visible)
    np.testing.assert_allclose(pdist(found.T), pdist(shape.T), atol=0.05 if hidden else 1e-6)


@pytest.mark.parametrize("points", [1, 2, 5])
def test_factorisation_of_one_view_is_finite_and_no_deeper_than_wide(points):
    view = np.random.default_rng(0).normal(size=(1, 2, points))
    assert abs(rigid_shape(view.repeat(9, 0), np.ones((9, points), bool))).max() <= 3 * abs(view).max()


def test_two_axes_give_the_rotation_that_they_span():
    wanted = torch.from_numpy(Rotation.random(20, rng=0).as_matrix())
    axes = torch.cat([3 * wanted[..., 0], 0.2 * wanted[..., 1] - wanted[..., 0]], 1)
    torch.testing.assert_close(from_two_axes(axes), wanted)


def test_rigidity_does_not_reward_depth_that_all_bones_share():
    bones = torch.tensor([[-1.0, -1], [1, 0], [0, 1]])
    flat = torch.nn.functional.pad(torch.rand(64, 2, 3, generator=torch.Generator().manual_seed(0)), (0, 0, 0, 1))
    depth = torch.tensor(0.5, requires_grad=True)
    shapes = flat + depth * torch.tensor([0, 0, 1.0])[:, None] * torch.tensor([0, 1.0, 1])
    loss = rigidity(shapes, torch.ones(64, 3, dtype=torch.bool), bones)
    assert abs(torch.autograd.grad(loss, depth)[0]) < 0.2 * loss
