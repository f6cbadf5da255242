"""High-bit-depth and many-band images give the same run, scores and predictions as their 8-bit equivalents."""

import json
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image

from accelvision_common.nn.encoders import create_pretrained
from tests.contract.subjects import Subject
from tests.pictures import linear_profile, ramp, saved, tiff
from tests.support import last_weights, onnx_metadata, refused, rows

IMAGE_TASKS = ["refinenet", *(pytest.param(task, marks=pytest.mark.slow) for task in ("cyclegan", "east", "face3d"))]
CT = (-1000, 1550)  # ten values to a level


def as_ct(pixels):
    return (pixels.astype(np.int16) * 10 + CT[0], {"photometric": "rgb"})


def with_six_bands(pixels):
    return np.dstack([pixels, 255 - pixels]), {"photometric": "minisblack", "planarconfig": "contig"}


def rewrite(folder, convert):
    """The images become TIFF files under their old names, so that labels and lists still find them."""
    for path in Path(folder).rglob("*.png"):
        if path.parent.name != "masks":
            values, options = convert(np.array(Image.open(path)))
            path.write_bytes(tiff(values, **options))


def create(task):
    """Create data with images that reach both black and white, as those of any larger data set do."""
    subject = Subject.create(task, Path("data"))
    for path in Path("data").rglob("*.png"):
        if path.parent.name != "masks":
            pixels = np.array(Image.open(path))
            pixels[0, :8], pixels[1, :8] = 0, 255
            Image.fromarray(pixels).save(path)
    return subject


def predictions(subject, model, *flags):
    shutil.rmtree("out", ignore_errors=True)
    subject.main(["predict", "--model", model, "--input", subject.inputs, "--output", "out", "--device", "cpu", *flags])
    return {
        path.name: path.read_bytes() for path in Path("out").glob("[!.]*.*") if path.suffix != ".mat"
    }  # which is dated


def scores(subject, model, capsys, *flags):
    capsys.readouterr()
    subject.main(["evaluate", "--model", model, "--data", subject.data, "--device", "cpu", *flags])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("task", IMAGE_TASKS)
def test_signed_images_give_what_their_8_bit_equals_do(task, capsys):
    subject, short = create(task), ("--stop-after", 3, "--workers", 0)
    subject.train("plain", *short)
    expected = scores(subject, "plain", capsys), predictions(subject, "plain")
    first = min(subject.inputs.glob("*.png"))
    pixels = np.array(Image.open(first))

    rewrite("data", as_ct)
    subject.train("deep", *short)
    assert "int16 from -1000 to 1550, read as --value-range -1000 1550" in capsys.readouterr().err
    assert rows("deep") == rows("plain")
    assert (scores(subject, "deep", capsys), predictions(subject, "deep")) == expected

    flags = ("--value-range", *CT)
    assert (scores(subject, "plain", capsys, *flags), predictions(subject, "plain", *flags)) == expected
    capsys.readouterr()
    assert predictions(subject, "plain") != expected[1]
    assert "See --value-range" in capsys.readouterr().err

    predictor, values = import_module(task).load("deep"), tifffile.imread(first)
    seen = []
    predictor.network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].clone()))
    for image in (pixels, first, values, torch.from_numpy(values).permute(2, 0, 1)):
        predictor(image, **({"cropped": True} if task == "face3d" else {}))
    assert len(seen) == 4
    assert all(torch.equal(one, seen[0]) for one in seen)


@pytest.mark.parametrize("task", IMAGE_TASKS)
def test_three_bands_of_six_train_as_rgb_does(task):
    subject, short = create(task), ("--stop-after", 2, "--workers", 0)
    subject.train("plain", *short)
    rewrite("data", lambda pixels: with_six_bands(255 - pixels[..., ::-1]))
    assert rows(subject.train("chosen", "--bands", 5, 4, 3, *short)) == rows("plain")


@pytest.fixture(params=["cyclegan", "refinenet"])
def six_bands(request):
    subject = create(request.param)
    shutil.copy(min(subject.inputs.glob("*.png")), "rgb.png")
    rewrite("data", with_six_bands)
    subject.train("run", "--value-range", 10, 250, "--stop-after", 3, "--workers", 0)
    return subject


def test_a_model_of_six_bands(six_bands, capsys):
    subject, predictor = six_bands, import_module(six_bands.name).load("run")
    subject.train("run", "--value-range", 10, 250, "--workers", 0)
    assert scores(subject, "run", capsys)
    written, values = predictions(subject, "run"), tifffile.imread(first := min(subject.inputs.glob("*.png")))

    outputs = []
    predictor.network.register_forward_hook(lambda *call: outputs.append(call[2]))
    predictor(values), predictor(np.dstack([values[..., :5], 255 - values[..., 5]]))
    assert not torch.equal(*outputs)
    if subject.name == "cyclegan":
        assert tifffile.imread(Path("out", first.with_suffix(".tif").name)).shape == values.shape
    assert first.name in written
    command = ["predict", "--model", "run", "--input", "rgb.png", "--output", "other"]
    assert "rgb.png: has 3 bands" in refused(subject.main, command, capsys)
    assert "6 bands" in refused(subject.main, [*command, "--bands", 0, 1, 2], capsys)


@pytest.mark.slow
def test_onnx_records_the_range_and_the_bands(six_bands):
    six_bands.main(["export", "--model", "run", "--output", "model.onnx"])
    metadata = onnx_metadata("model.onnx")
    assert (metadata["value_range"], metadata["bands"]) == ([10, 250], list(range(6)))


def test_cyclegan_translates_between_six_bands_and_rgb(capsys):
    subject = create("cyclegan")
    for folder in Path("data").glob("*A"):
        rewrite(folder, with_six_bands)
    assert "Domains of 6 and 3 bands" in refused(subject.main, subject.command("run"), capsys)
    subject.train("run", "--loss.identity", 0, "--generator.arch", "guided", "--stop-after", 3, "--workers", 0)
    assert sorted(predictions(subject, "run")) == sorted(path.name for path in subject.inputs.iterdir())
    assert len(import_module("cyclegan").load("run", "BtoA")("data/valB/3-0.png").bands) == 6
    subject.train("chosen", "--bands", 5, 4, 3, "--stop-after", 1, "--workers", 0)


def check_cyclegan(files, capsys):
    """What `check` prints for two domains that each hold these files, and the first image that training gets."""
    for domain in ("trainA", "trainB"):
        Path("data", domain).mkdir(parents=True)
        for name, content in files.items():
            Path("data", domain, domain + name).write_bytes(content)
    import_module("cyclegan.__main__").main("check --preset quick --data data --val-fraction 0".split())
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (tiff(ramp(0, 4095, "u2")), "uint16 from 0 to 4095, read as --value-range 0 4095"),
        (tiff(ramp(0, 3000, "f4")), "float32 from 0 to 3000, read as --value-range 0 3000"),
        (saved(np.dstack([ramp(0, 240, "u1", 3), np.full((32, 40), 40, "u1")]), "TIFF"), "no pixel is opaque"),
        (tiff(ramp(0, 255, "u1", 5).transpose(2, 0, 1), photometric="minisblack"), "4 further pages"),
    ],
    ids=["12-bit", "floats", "infrared", "stack"],
)
def test_check_says_how_images_are_read(content, said, capsys):
    assert said in check_cyclegan({".tif": content}, capsys)


def test_auto_stretches_dark_8_bit_images_and_survives_a_resume(capsys):
    subject, short = create("refinenet"), ("--stop-after", 2, "--workers", 0)
    rewrite("data", lambda pixels: (pixels // 17 * 17, {"photometric": "rgb"}))
    subject.train("plain", *short)
    rewrite("data", lambda pixels: (pixels // 17, {"photometric": "rgb"}))
    subject.train("dark", "--value-range", "auto", "--stop-after", 1)
    assert rows(subject.train("dark", *short)) == rows("plain")
    assert "--value-range was auto" in refused(subject.main, subject.command("dark", "--value-range", 0, 9), capsys)


def test_all_suffixes_are_read(capsys):
    pillow_heif.register_heif_opener()
    formats = {".jpg": "JPEG", ".jfif": "JPEG", ".JPE": "JPEG", ".avif": "AVIF", ".heic": "HEIF"}
    files = {suffix: saved(ramp(0, 255, "u1", 3), format) for suffix, format in formats.items()}
    assert "5 of A and 5 of B" in check_cyclegan(files, capsys)


def test_a_new_run_honours_a_colour_profile():
    subject, short = create("refinenet"), ("--stop-after", 1, "--workers", 0)
    subject.train("plain", *short)
    for path in Path("data").rglob("images/*.png"):
        path.write_bytes(saved(Image.open(path), "PNG", icc_profile=linear_profile()))
    assert rows(subject.train("profiled", *short)) != rows("plain")


def test_a_pretrained_encoder_is_spread_over_the_bands():
    subject = create("refinenet")
    rewrite("data", with_six_bands)
    encoder = ("--encoder.name", "resnet18.a1_in1k", "--encoder.pretrained", "--encoder.frozen-levels", 1)
    stem = last_weights(subject.train("run", *encoder, "--lr", 1e-5, "--stop-after", 1))["network.encoder.conv1.weight"]
    published = create_pretrained("resnet18.a1_in1k", remedy="").conv1.weight.detach().repeat(1, 2, 1, 1) / 2
    assert 0 < (stem - published).abs().max() < 1e-3
