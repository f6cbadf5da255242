"""Against the original's outputs, and those of the ICDAR 2015 scoring script."""

import json
from copy import deepcopy

import numpy as np
import pytest
import torch

from east.config import PRESETS, DecodeConfig, LabelConfig, LossConfig
from east.geometry.quads import long_edge, reorder, shrink
from east.methods.ends.decoding.quads import decode
from east.methods.ends.decoding.regions import Regions
from east.methods.ends.losses import original_loss
from east.methods.ends.targets import ends_targets
from east.metrics import Overlaps, precision_recall_f
from east.original.checkpoints import original_key, read_any
from tests.reference import FOLDER, cases, layout, noise

SCORING = json.loads((FOLDER / "east" / "scoring.json").read_text())
PLAIN = DecodeConfig(recover=False, split=False)


def case(name):
    return cases("east")[name]


def labels(name, config):
    quads = case(f"label.{name}.quads").double().numpy()
    return ends_targets(quads, np.zeros(len(quads), bool), 96, 128, config)


@pytest.fixture(scope="module")
def network(original_checkpoint):
    return read_any(original_checkpoint).network()


def test_the_network_has_the_originals_weights(network):
    shapes = [(original_key(key), list(value.shape)) for key, value in network.state_dict().items()]
    assert shapes == list(layout("east", "advanced_east").items())
    assert sum(parameter.numel() for parameter in network.parameters()) == 15_092_103


@pytest.mark.parametrize(
    ("name", "gain", "tolerance"), [("eval", 1, 1e-5), ("eval_x255", 255, 1e-3), ("train", 1, 1e-3)]
)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_network(name, gain, tolerance, memory_format, network):
    blocks = (noise("east.blocks", [2, 3, 4, 6]) + 1) / 2
    x = 0.25 * (noise("east.image", [2, 3, 64, 96]) + 1) / 2 + 0.75 * torch.kron(blocks, torch.ones(16, 16))
    with torch.no_grad():
        output = deepcopy(network).to(memory_format=memory_format).train(name == "train")(gain * x)
    torch.testing.assert_close(output, case(f"net.{name}"), rtol=0, atol=tolerance)


def test_geometry():
    quads = reorder(case("geometry.quads").double().numpy())
    np.testing.assert_allclose(quads, case("geometry.reordered"), rtol=0, atol=1e-3)
    np.testing.assert_allclose(shrink(quads, 0.2, as_original=True)[1], case("geometry.shrunk"), rtol=0, atol=1e-3)
    np.testing.assert_allclose(shrink(quads, 0.6, as_original=True)[0], case("geometry.side_shrunk"), rtol=0, atol=1e-3)
    np.testing.assert_array_equal(long_edge(quads), case("geometry.long_edge"))


@pytest.mark.parametrize("name", ["horizontal", "rotated", "vertical", "border", "small", "overlap", "empty"])
def test_labels(name):
    (target, weight), expected = labels(name, LabelConfig(as_original=True)), case(f"label.{name}.map").numpy()
    np.testing.assert_array_equal(target[:3], expected[:3])
    np.testing.assert_allclose(target[3:], expected[3:], rtol=0, atol=1e-4)
    assert (weight == 1).all()


def test_papers_labels_of_separate_rectangles_are_the_originals():
    target = labels("horizontal", PRESETS["paper"].labels)[0]
    np.testing.assert_allclose(target, case("label.horizontal.map"), rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "maps"), [("mixed", ["rotated", "small", "empty"]), ("single", ["overlap"]), ("empty", ["empty"])]
)
def test_loss(name, maps):
    target = torch.stack([case(f"label.{part}.map") for part in maps]).float()
    output = noise(f"east.loss.{name}", target.shape) * torch.tensor([6, 6, 6, 3, 3, 3, 3]).view(7, 1, 1)
    output[:, 3:] += target[:, 3:]
    assert PRESETS["paper"].loss == LossConfig(kind="original")
    losses = original_loss(output.requires_grad_(), target, torch.ones_like(target[:, 0]), LossConfig())
    terms = torch.stack([losses["inside"], losses["code"], losses["offsets"]])
    terms.sum().backward()
    torch.testing.assert_close(terms, case(f"loss.{name}.terms").float(), rtol=0, atol=1e-5)
    assert terms.sum().item() == pytest.approx(case(f"loss.{name}.total").item(), abs=1e-5)
    torch.testing.assert_close(output.grad, case(f"loss.{name}.grad").float(), rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("name", ["rotated", "vertical", "small", "overlap", "speckle"])
def test_decoding(name):
    logits, scores, expected = (case(f"decode.{name}.{part}").numpy() for part in ("logits", "scores", "quads"))
    quads, weights = Regions.find(logits, PLAIN).voted_quads()
    np.testing.assert_allclose(weights.repeat(2, axis=1), scores, rtol=0, atol=1e-4)
    np.testing.assert_allclose(quads, expected, rtol=0, atol=0.02)
    np.testing.assert_allclose(decode(logits, [PLAIN], 0.2)[0], expected[(scores > 0).all(axis=1)], rtol=0, atol=0.02)


def overlaps(image):
    truths = np.array([truth["points"] for truth in image["truth"]], float).reshape(-1, 4, 2)
    ignored = np.array([truth["text"] == "###" for truth in image["truth"]], bool)
    return Overlaps.of(truths, ignored, np.array(image["detections"], float).reshape(-1, 4, 2))


@pytest.mark.parametrize("name", SCORING)
def test_icdar_2015_protocol(name):
    counts = np.sum([overlaps(image).icdar_counts() for image in SCORING[name]["images"]], axis=0).tolist()
    expected = SCORING[name]["icdar2015"]
    assert counts == [expected["matched"], expected["truths"], expected["detections"]]
    assert precision_recall_f(*counts) == pytest.approx(
        (expected["precision"], expected["recall"], expected["hmean"]), abs=1e-9
    )


@pytest.mark.parametrize("name", SCORING)
def test_the_originals_measure(name):
    scores = np.mean([overlaps(image).original_scores() for image in SCORING[name]["images"]], axis=0)
    for ours, key in zip(scores, ("precision", "recall", "f1"), strict=True):
        theirs = SCORING[name]["original"][key]
        assert 0 <= ours <= 1 if theirs is None else ours == pytest.approx(theirs, abs=1e-9)  # None is its NaN
