"""The least squares fits, on faces whose coefficients are known."""

import numpy as np
import pytest
import torch

from face3d.config import CameraConfig
from face3d.fitting.appearance import fit_appearance
from face3d.fitting.geometry import GeometryFitter
from face3d.geometry.alignment import Alignment
from face3d.geometry.landmarks import BROWS
from face3d.methods.landmarks.calibration import landmark_offsets
from face3d.methods.landmarks.metrics import inner_nme, vertex_error
from face3d.morphable.sources import read_face_model
from face3d.rendering.geometry import euler_angles, rotation_matrices
from face3d.rendering.scene import Scene
from tests.face3d.support import coefficients, distance, labels_of

IDENTITY = [1.5, -1, 1, 0.5, -1, 0, 1]


@pytest.mark.parametrize("angle", [(0, 0, 0), (0.2, -0.7, 0.3), (-0.3, 1.1, -2.5)])
def test_pose_identity_and_expression_are_recovered(head, angle):
    truth = coefficients(head, id=IDENTITY, exp=[0.8, 0, 0.5], angle=angle, trans=[0.1, -0.05, 0.4])
    labels = head.build(truth).landmarks
    fit = GeometryFitter(head)(labels, "fixed")
    assert distance(fit.landmarks, labels) < 0.7
    torch.testing.assert_close(fit.landmarks, head.build(fit.coefficients).landmarks, atol=1e-3, rtol=0)
    torch.testing.assert_close(fit.coefficients.angle, truth.angle, atol=0.04, rtol=0)
    torch.testing.assert_close(fit.coefficients.exp, truth.exp, atol=0.17, rtol=0)
    assert torch.cosine_similarity(fit.coefficients.id, truth.id) > 0.85
    torch.testing.assert_close(euler_angles(rotation_matrices(truth.angle)), truth.angle)


def test_blend_shapes_stay_in_their_range(head):
    labels = head.build(coefficients(head, exp=[1.8, -0.8, 0])).landmarks
    assert GeometryFitter(head)(labels, "fixed").coefficients.exp[0, :2].tolist() == [1, 0]


def test_a_stray_or_uncertain_label_hardly_moves_the_others(head):
    labels, fitter = head.build(coefficients(head)).landmarks, GeometryFitter(head)
    strayed, deviations = labels.clone(), torch.zeros(1, 68)
    strayed[0, 54] += 40
    deviations[0, 54] = 40
    assert distance(fitter(strayed, "fixed").landmarks, labels) < 0.5
    assert distance(fitter(strayed, "fixed", deviations=deviations).landmarks, labels) < 0.1


def test_the_far_jaw_of_a_turned_head_is_its_silhouette(head):
    fitter, truth = GeometryFitter(head), coefficients(head, angle=[0, 0.8, 0])
    mesh, outline = head.build(truth), fitter.landmarks(truth, "outline")
    mask = head.render(mesh).inner_mask[0, 0].numpy()
    for number in (14, 15, 16):
        x, y = outline[0, number].tolist()
        assert x == pytest.approx(np.flatnonzero(mask[round(y)])[-1], abs=3)
        assert x > mesh.landmarks[0, number, 0] + 10
    torch.testing.assert_close(outline[:, :4], mesh.landmarks[:, :4], atol=1e-3, rtol=0)

    assert (fitter.likeliest_jaw(outline), fitter.likeliest_jaw(mesh.landmarks)) == ("outline", "fixed")
    right, wrong = (fitter(outline, jaw).coefficients for jaw in ("outline", "fixed"))
    assert right.id.norm() < 0.3 < 1 < wrong.id.norm()


def test_photos_share_an_identity_or_keep_a_given_one(head):
    fitter, angles = GeometryFitter(head), [(0, -0.6, 0), (0, 0, 0), (0.1, 0.6, 0)]
    truth = coefficients(head, 3, id=3 * [IDENTITY], exp=np.eye(3) * 0.7, angle=angles)
    labels = head.build(truth).landmarks + 2 * torch.randn(3, 68, 2, generator=torch.Generator().manual_seed(0))
    own, shared = (fitter(labels, "fixed", identity=kind).coefficients for kind in ("own", "shared"))
    assert (shared.id == shared.id[0]).all()
    assert distance(shared.id, truth.id) < distance(own.id, truth.id)
    assert shared.exp.argmax(dim=1).tolist() == [0, 1, 2]
    kept = fitter(labels, "fixed", identity="fixed", start=fitter.with_identity(labels, truth.id[0])).coefficients
    assert torch.equal(kept.id, truth.id)
    torch.testing.assert_close(kept.angle, truth.angle, atol=0.05, rtol=0)


def test_a_labellers_habit_is_told_from_peoples_looks(head):
    random, habit = np.random.default_rng(0), torch.zeros(68, 3)
    habit[BROWS.start : BROWS.stop, 1] = -0.05
    people = coefficients(head, 40, id=random.normal(size=(40, 7)), angle=random.normal(0, 0.2, (40, 3)))
    offsets = landmark_offsets(head, GeometryFitter(head, habit).landmarks(people, "fixed"), "fixed")
    assert offsets[BROWS.start : BROWS.stop, 1].mean() < -0.035
    assert offsets[27:].abs().mean() < 0.008


def test_albedo_and_light_are_recovered_despite_an_occluder(head):
    light = 3 * [0.05, -0.05, 0.12, 0.12, 0, 0, 0, 0, 0]
    truth = coefficients(head, tex=[-1.5, 1, 1, -1], gamma=light, angle=[0, 0.3, 0])
    render = head.render(head.build(truth))
    photo = render.image.clamp(0, 1)
    photo[:, :, 120:150, 60:100] = torch.tensor([0.1, 0.9, 0.1])[:, None, None]
    plain = head.build(truth._replace(tex=0 * truth.tex, gamma=0 * truth.gamma))
    fitted = head.build(fit_appearance(head, plain, photo, torch.ones(1, 1, 224, 224)))
    before, after = (
        (head.render(one).image - render.image).abs()[render.inner_mask.expand(-1, 3, -1, -1)]
        for one in (plain, fitted)
    )
    assert after.mean() < 0.015 < 0.05 < before.mean()


def test_the_error_in_3d_is_in_millimetres_and_leaves_out_the_pose(head):
    shape = head.model.mean_shape.astype(float)
    turned = 1.3 * shape @ rotation_matrices(torch.tensor([[0.3, 1, 0.2]]).double())[0].numpy() + 2
    assert vertex_error(turned, shape) == pytest.approx(0, abs=1e-6)
    assert vertex_error(shape + np.outer((-1) ** np.arange(len(shape)), (0.01, 0, 0)), shape) == pytest.approx(
        1, abs=0.02
    )


def test_real_labels_are_met_by_ordinary_faces(real_data, ict_file):
    scene, photos = (
        Scene.of(read_face_model(ict_file), CameraConfig()),
        sorted(real_data.glob("face3d/wild/train/*.jpg")),
    )
    labels = [labels_of(photo) for photo in photos[::25]]
    labels = np.stack([Alignment.of(points, (320, 320), scene.camera).to_crop(points) for points in labels])
    fit = GeometryFitter(scene)(torch.tensor(labels), "outline")
    assert np.mean(list(map(inner_nme, fit.landmarks.numpy(), labels))) < 2.5
    assert fit.coefficients.id.square().mean() < 1  # which is that of the people whom the model was made from
