"""`predict`, `evaluate`, `convert`, `export` and `east.load`."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageOps
from torch import nn

import east
from accelvision_common.config.serialization import to_dict
from accelvision_common.storage.model_file import ModelFile, write_model
from east.__main__ import main
from east.arguments import PredictOptions
from east.drawing import rectify
from east.geometry.quads import signed_area
from east.geometry.resize import ResizeRule
from east.model import StoredModel
from east.spec import ModelSpec
from tests.east.support import box, cli, detector_of, iou
from tests.support import refused, results

LINES = [box(110, 40, 160, 24), box(150, 130, 120, 28, 20)]


class InkFinder(nn.Module):
    """A network that needs no training: black is text, and no end is ever found."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(40.0))
        self.shapes = []

    def forward(self, images):
        self.shapes.append(tuple(images.shape[2:]))
        inside = self.gain * (0.45 - F.avg_pool2d(images.mean(dim=1, keepdim=True), 4))
        return torch.cat([inside, *[torch.full_like(inside, -9)] * 6], dim=1)


def page(quads=LINES, size=(300, 200)):
    image = Image.new("RGB", size, "white")
    for quad in quads:
        ImageDraw.Draw(image).polygon((quad - 0.5).ravel().tolist(), "black")
    return image


def assert_finds(found, quads=LINES):
    found = np.reshape(found, (-1, 4, 2))
    assert len(found) == len(quads)
    assert all(max(iou(quad, other) for other in found) > 0.8 for quad in quads)


def written(path):
    return [[int(value) for value in line.split(",")] for line in Path(path).read_text().splitlines()]


@pytest.fixture
def finder(monkeypatch):
    """The network of ink.safetensors, a model that enlarges images twice."""
    network, spec = InkFinder(), ModelSpec(shrink=0, resize=ResizeRule(mode="scale", scale=2, size=256))
    write_model(Path("ink.safetensors"), ModelFile("east", to_dict(spec), network.state_dict()))
    monkeypatch.setattr(StoredModel, "network", lambda *_: network)
    Path("in").mkdir()
    return network


def predict(*arguments, model="ink.safetensors"):
    cli("predict", "--model", model, "--input", "in", "--output", "out", *arguments)


def test_the_files_that_predict_writes(finder):
    Path("in/sub").mkdir()
    page().convert("RGBA").save("in/img_1.png")
    page([]).convert("P").save("in/sub/img_2.gif")
    predict("--crops", "--zip")

    rows, record = written("out/res_img_1.txt"), json.loads(Path("out/img_1.json").read_text())
    assert_finds(rows)
    assert (signed_area(np.reshape(rows, (-1, 4, 2))) > 0).all()
    np.testing.assert_allclose([np.ravel(entry["quad"]) for entry in record["detections"]], rows, atol=0.51)
    assert all(0.9 <= entry["confidence"] <= 1 for entry in record["detections"])
    assert Image.open("out/img_1.overlay.jpg").size == (record["width"], record["height"]) == (300, 200)

    crops = [np.asarray(Image.open(path)) for path in sorted(Path("out/img_1.crops").iterdir())]
    np.testing.assert_allclose(sorted(crop.shape[:2] for crop in crops), [(24, 160), (28, 120)], atol=3)
    assert all(crop.mean() < 20 for crop in crops)

    assert written("out/sub/res_img_2.txt") == []
    with zipfile.ZipFile("out/submission.zip") as archive:
        assert archive.namelist() == ["res_img_1.txt", "res_img_2.txt"]
        assert archive.read("res_img_1.txt") == Path("out/res_img_1.txt").read_bytes()


def test_a_crop_is_upright_and_not_mirrored():
    word = Image.merge("RGB", [Image.linear_gradient("L").rotate(angle).resize((120, 40)) for angle in (0, 90, 180)])
    turned = ImageOps.expand(word, 60).rotate(-35, Image.Resampling.BICUBIC)
    crop = rectify(turned, box(120, 80, 120, 40, 35))
    assert np.abs(np.asarray(crop, float) - np.asarray(word))[2:-2, 2:-2].max() < 6


def test_a_banner_predicts_and_keeps_its_shape(finder):
    line = [box(600, 20, 1000, 22)]
    assert_finds(east.load("ink.safetensors")(page(line, (1200, 40))).quads, line)
    assert finder.shapes == [(96, 2400)]


@pytest.mark.parametrize("mode", ["squash", "fit", "scale"])
@pytest.mark.parametrize("size", [(1200, 40), (40, 1200), (1, 1), (33, 17)])
def test_images_of_any_size_under_every_rule(mode, size):
    detector = detector_of(InkFinder(), ModelSpec(shrink=0, resize=ResizeRule(mode=mode, size=256)))
    [maps] = detector.maps([Image.new("RGB", size)])
    assert max(maps.resized) == (max(*size, 256) if mode == "scale" else 256)
    assert_finds(maps.detections(detector.spec.decode).quads, [box(size[0] / 2, size[1] / 2, *size)])


def test_a_line_that_crosses_tiles_is_found_once(finder):
    lines = [box(300, 100, 560, 24, 5), box(100, 250, 120, 20)]
    page(lines, (600, 300)).save("in/a.png")
    predict("--tile", 256)
    assert len(finder.shapes) > 6
    assert set(finder.shapes) == {(256, 256)}
    assert_finds(written("out/res_a.txt"), lines)


def test_tiles_give_a_real_network_the_maps_of_the_whole(trained):
    model = StoredModel.read(trained)
    spec = ModelSpec(resize=ResizeRule(mode="scale", size=0))
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (400, 1500, 3), dtype=np.uint8))
    detectors = (detector_of(model.network(), spec, PredictOptions(tile=tile)) for tile in (2048, 768))
    whole, tiled = (detector.maps([image])[0].output for detector in detectors)
    assert 0 < np.abs(whole - tiled).max() < 0.05 * np.abs(whole).max()


def test_flags_depart_from_what_the_model_stores(finder, capsys):
    page().save("in/a.png")
    predict("--scale", 1)
    assert finder.shapes == [(224, 320)]
    assert_finds(written("out/res_a.txt"))
    predict("--plain-decoding")
    assert written("out/res_a.txt") == []
    line = ["predict", "--model", "ink.safetensors", "--input", "in", "--output", "out"]
    assert "from 0 to 1" in refused(main, [*line, "--threshold", 90], capsys)
    assert "multiples of 32" in refused(main, [*line, "--size", 500], capsys)


def test_a_bad_image_does_not_cost_the_others(finder, capsys):
    Path("in/a.jpg").write_text("not an image")
    page().save("in/b.png")
    with pytest.raises(SystemExit, match="1"):
        predict()
    assert "a.jpg" in capsys.readouterr().err
    assert_finds(written("out/res_b.txt"))


def test_annotations_beside_the_images_are_never_overwritten(finder, capsys):
    page().save("in/a.png")
    line = ["predict", "--model", "ink.safetensors", "--input", "in/a.png", "--output", "in"]
    Path("in/a.txt").write_text("mine")
    cli(*line)
    Path("in/a.json").write_text('{"shapes": []}')
    assert "would be overwritten" in refused(main, line, capsys)
    assert (Path("in/a.txt").read_text(), Path("in/a.json").read_text()) == ("mine", '{"shapes": []}')


def test_evaluate_pools_the_icdar_counts_and_averages_the_originals_measure(finder, capsys):
    missed = box(60, 180, 60, 16)
    truths = {"a": [(LINES[0], "a"), (LINES[1], "###"), (missed, "b")], "b": []}
    for name, entries in truths.items():
        page().save(f"in/{name}.png")
        Path(f"in/{name}.txt").write_text("".join(",".join(map(str, [*q.ravel(), t])) + "\n" for q, t in entries))
    cli("evaluate", "--model", "ink.safetensors", "--data", "in")
    icdar = {"precision": 1 / 3, "recall": 1 / 2, "f": 2 / 5}
    original = {"original_precision": 1 / 2, "original_recall": 1 / 3, "original_f": 2 / 5}
    scores, expected = json.loads(capsys.readouterr().out), icdar | original | {"baseline_f": 0, "samples": 2}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)
    assert all(scores[f"{name}_low"] <= scores[name] <= scores[f"{name}_high"] for name in icdar)


def test_evaluate_repeats_the_test_score_of_training(trained, pages, capsys):
    capsys.readouterr()
    cli("evaluate", "--model", trained, "--data", pages)
    assert json.loads(capsys.readouterr().out) == pytest.approx(results(trained)["test"] | {"trained_on": 0})


def test_the_predictor_takes_paths_images_and_arrays(finder):
    page().save("a.png")
    predictor = east.load("ink.safetensors")
    found = [predictor(image) for image in ("a.png", page(), np.asarray(page()))]
    assert_finds(found[0].quads)
    assert all(np.array_equal(other.quads, found[0].quads) for other in found)
    assert len(predictor.crops("a.png", found[0])) == 2


def test_prediction_uses_the_stored_batch_statistics(trained):
    network, x = east.load(trained).network, torch.rand(2, 3, 64, 96)
    torch.testing.assert_close(network(x)[:1], network(x[:1]), rtol=1e-4, atol=1e-4)


def test_the_originals_checkpoint_goes_both_ways(original_checkpoint):
    cli("convert", "--input", original_checkpoint, "--output", "ours.safetensors")
    assert StoredModel.read("ours.safetensors").spec == ModelSpec(resize=ResizeRule(mode="squash", size=256))
    cli("convert", "--input", "ours.safetensors", "--output", "back.pth", "--module-prefix")
    back, original = torch.load("back.pth"), torch.load(original_checkpoint)
    assert list(back) == list(original)
    torch.testing.assert_close(back, original, rtol=0, atol=0)


def test_the_originals_prediction_command(original_checkpoint):
    page().save("004.jpg")
    cli("predict", "--pth_path", original_checkpoint, "--img_path", "004.jpg", "--threshold", 0, "--output", "out")
    assert_finds(written("out/res_004.txt"), [box(150, 100, 300, 200)])


def test_checkpoints_that_cannot_be_converted(trained, capsys):
    assert "--network.encoder" in refused(main, ["convert", "--input", trained, "--output", "a.pth"], capsys)
    torch.save({"fc.weight": torch.zeros(2, 2)}, "other.pth")
    line = ["convert", "--input", "other.pth", "--output", "a.safetensors"]
    assert "not an AdvancedEAST checkpoint" in refused(main, line, capsys)


@pytest.mark.slow
def test_export_takes_any_size_and_records_the_preprocessing(trained):
    import onnxruntime

    cli("export", "--model", trained, "--output", "east.onnx")
    session, x = (
        onnxruntime.InferenceSession("east.onnx", providers=["CPUExecutionProvider"]),
        torch.rand(3, 3, 32, 160),
    )
    with torch.no_grad():
        expected = east.load(trained).network(x)
    np.testing.assert_allclose(session.run(None, {"picture": x.numpy()})[0], expected, atol=1e-3)
    metadata = json.loads(session.get_modelmeta().custom_metadata_map["accelvision"])
    assert metadata["resize"] == to_dict(StoredModel.read(trained).spec.resize)
