"""Every task that takes images takes video, and gives a frame the same result as the equal image."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.contract.predicting import contents, place_input
from tests.videos import read_sound, read_video, write_video


@pytest.fixture
def pictures(subject):
    if subject.name == "c3dpo":
        pytest.skip("it takes keypoints")
    first = Image.open(place_input(subject, "source", "a")).convert("RGB").resize((64, 48))
    Path("in").mkdir()
    for index, image in enumerate(images := [first, first.rotate(180), first.rotate(10)]):
        image.save(f"in/{index}.png")
    return [np.asarray(image) for image in images]


def predict(subject, model, *flags):
    extras = {"east": ["--pixel-threshold", 0, "--min-confidence", 0], "face3d": ["--cropped"]}.get(subject.name, [])
    subject.main(["predict", "--model", model, "--input", "in", "--output", "out", *extras, *flags])


def test_a_video_in_a_folder_is_drawn_frame_by_frame(subject, unbroken, pictures):
    write_video(Path("in/clip.mkv"), pictures, [0, 40, 200], codec="ffv1", sound="flac")
    predict(subject, unbroken)
    frames, times = read_video("out/clip.mp4")
    assert (times, read_sound("out/clip.mp4")[0]) == ([0, 40, 200], pytest.approx(440, abs=5))
    if subject.name == "refinenet":
        assert [Path(f"out/{index}.png").read_bytes() for index in range(3)] == [*contents("out/clip.frames").values()]
    if subject.name == "cyclegan":
        stills = [np.asarray(Image.open(f"out/{index}.png").convert("L"), float) for index in range(3)]
        drawn = [np.asarray(Image.fromarray(frame).convert("L")) for frame in frames]
        assert [np.argmin([np.abs(frame - still).mean() for still in stills]) for frame in drawn] == [0, 1, 2]


def test_predict_takes_a_batch_size_and_a_lower_precision(subject, unbroken):
    place_input(subject, "in", "a")
    predict(subject, unbroken, "--precision", "bf16", "--batch-size", 3)
    lower = set(contents("out"))
    Path("out").rename("lower")
    predict(subject, unbroken)
    assert lower == set(contents("out"))
