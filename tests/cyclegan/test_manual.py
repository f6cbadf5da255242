"""The examples of docs/cyclegan.md."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cyclegan
from tests.cyclegan.support import RANDOM_ENCODER, SMALL, smooth_image
from tests.documented import python_block, walk_through


@pytest.mark.slow
def test_from_images_to_a_model_that_runs_without_torch(images):
    shutil.copytree(images, "animals")
    Path("photos").mkdir()
    for name in ("horse.jpg", "zebra.jpg", "photos/horse.jpg"):
        smooth_image(203, 97).save(name)
    walk_through("cyclegan", [*SMALL, *RANDOM_ENCODER])
    assert Path("checked/samples.jpg").exists()
    assert "<img" in Path("scores/report.html").read_text()

    exec(python_block("cyclegan.md", "animals.onnx"), deployed := {})
    expected = np.asarray(Image.open("translated/horse.png"), int)
    assert np.abs(expected - Image.open("horse.jpg")).max() > 10
    assert np.abs(expected - deployed["translated"]).max() <= 1

    exec(python_block("cyclegan.md", "zebra.jpg"), {})
    back = cyclegan.load("runs/cyclegan-best-animals", "BtoA")("zebra.jpg", strength=0.8)
    assert np.array_equal(Image.open("horse.png"), back)
