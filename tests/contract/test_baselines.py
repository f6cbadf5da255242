"""Each task's baseline equals the real score of its trivial prediction."""

import numpy as np
import pytest
import torch

from accelvision_common.data.samples import fixed_keys
from cyclegan.metrics import TranslationScorer
from cyclegan.networks.tensors import to_signed
from face3d.metrics import summarize


def validation(subject):
    task, data = subject.build()
    return task.eval(), data, data.val.batch(fixed_keys(range(len(data.val))))


def test_refinenet_answers_the_commonest_training_class(subjects):
    task, data, batch = validation(subjects("refinenet"))
    logits = torch.eye(3)[np.argmax(data.pixels)][None, :, None, None]
    measures = task.scorer.compare([[logits[0].numpy()]] * len(batch["labels"]), batch["labels"])
    constant = task.summarize({name: measures[name].value for name in ("confusion", "boundary")})
    assert 0 < constant["mean_iou"] == constant["baseline_mean_iou"]
    assert task.model_settings()["labels"]["commonest"] == np.argmax(data.pixels)


@torch.no_grad()
def test_cyclegan_returns_the_input(subjects):
    task, _, batch = validation(subjects("cyclegan"))

    def unchanged(images):
        return [to_signed(image) if image.dtype == torch.uint8 else image for image in images]

    scorer = TranslationScorer({"AtoB": unchanged, "BtoA": unchanged}, task.features, task.spec)
    scores = scorer.summarize(scorer.evaluate(batch))
    assert 0 != scores["kid"] == pytest.approx(scores["baseline_kid"])


@torch.no_grad()
def test_c3dpo_puts_points_at_the_centroid_of_those_it_was_shown(subjects):
    task, _, batch = validation(subjects("c3dpo"))
    # The corners of a square, 5 from its centre. The other three have their centroid 20 / 3 from the hidden one.
    points = torch.zeros_like(batch["points"][:1])
    points[0, :, :4] = torch.tensor([[5, 0, -5, 0], [0, 5, 0, -5]])
    order = torch.arange(points.shape[2])[None]
    measures = task.evaluate({"points": points, "visible": order < 4, "probes": order == 0})
    scores = task.summarize(measures)
    assert (scores["baseline_hidden_error"], scores["baseline_reprojection_error"]) == pytest.approx((4 / 3, 1))


def test_face3d_gives_each_face_the_mean_landmarks_of_the_others():
    def scores(*shifts):
        labels = torch.tensor([[[shift, 0.0]] * 68 for shift in shifts])
        rest = {"distances": labels[..., 0], "face_size": labels[:, 0, 0], "photometric": torch.ones(2)}
        return summarize({"landmarks": labels, **rest})

    assert scores(0, 2, 10)["baseline_landmark_error"] == pytest.approx((6 + 3 + 9) / 3)
    assert "baseline_landmark_error" not in scores(1)
