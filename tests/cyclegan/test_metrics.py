import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from PIL import Image

from cyclegan.metrics import fid, kid
from tests.cyclegan.support import cli
from tests.support import results


def features(count, shift, seed):
    return np.random.default_rng(seed).normal(shift, 1, (count, 6)) * np.arange(1, 7) ** (seed / 4)


def kid_by_definition(x, y):
    def mean(u, v, same):
        pairs = [(a, b) for i, a in enumerate(u) for j, b in enumerate(v) if not (same and i == j)]
        return np.mean([(a @ b / len(a) + 1) ** 3 for a, b in pairs])

    return mean(x, x, True) + mean(y, y, True) - 2 * mean(x, y, False)


def test_kid_equals_its_definition():
    x, y = features(9, 0, 0), features(14, 1, 1)
    assert kid(torch.from_numpy(x), torch.from_numpy(y)) == pytest.approx(kid_by_definition(x, y))


@pytest.mark.parametrize("count", [4, 50])  # fewer and more samples than features
def test_fid_equals_its_definition(count):
    x, y = features(count, 0, 0), features(count + 1, 1, 1)
    first, second = np.cov(x.T), np.cov(y.T)
    root = np.sqrt(np.linalg.eigvals(first @ second).real.clip(0)).sum()
    expected = np.square(x.mean(0) - y.mean(0)).sum() + np.trace(first + second) - 2 * root
    assert fid(torch.from_numpy(x), torch.from_numpy(y)) == pytest.approx(expected, rel=1e-6)


def evaluate(capsys, *arguments):
    capsys.readouterr()
    cli("evaluate", *arguments)
    return json.loads(capsys.readouterr().out)


def test_evaluate_repeats_the_runs_test_scores(trained, pictures, capsys):
    scores = evaluate(capsys, "--model", trained, "--data", pictures)
    assert scores == pytest.approx(results(trained)["test"], rel=1e-4)
    assert {"kid_AtoB", "fid_BtoA", "cycle_l1_A"} <= set(scores)
    assert "l1" not in scores


@torch.no_grad()
def test_evaluate_scores_the_pictures_that_predict_writes(trained, pictures, capsys):
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def embed(folder):
        small = [Image.open(path).resize((64, 64), Image.Resampling.BICUBIC) for path in Path(folder).iterdir()]
        batch = torch.from_numpy(np.stack(small)).permute(0, 3, 1, 2) / 255
        return network((F.interpolate(batch, 224, mode="bilinear") - mean) / std).double().numpy()

    cli("predict", "--model", trained, "--input", pictures / "testA", "--output", "fakes")
    scores = evaluate(capsys, "--model", trained, "--data", pictures, "--features", "resnet18.a1_in1k", "--size", 64)
    assert scores["kid_AtoB"] == pytest.approx(kid_by_definition(embed("fakes"), embed(pictures / "testB")), rel=1e-3)
