"""`predict` on videos, animations and stacks, and continuing it, through a predictor that returns its input."""

import json
import os
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from accelvision_common.cli import workflows
from accelvision_common.cli.arguments import PredictArgs
from accelvision_common.data.pixel_mapping import PixelMapping
from accelvision_common.data.pixels import to_image, to_tensor
from accelvision_common.errors import RunError, UserError
from accelvision_common.inference import progress, segments
from accelvision_common.inference.pictures import PicturePredictor
from accelvision_common.inference.predictor import Prepared
from tests.videos import pattern, read_sound, read_video, write_video

FRAMES = [pattern(index) for index in range(12)]


class Stopped(BaseException):
    pass


@dataclass
class Witness:
    batches: list
    stop_after: int | None = None
    mapping: PixelMapping | None = None


@pytest.fixture
def witness():
    return Witness([])


@pytest.fixture
def predict(witness):
    class Copier(PicturePredictor):
        converter = SimpleNamespace(read_model=lambda _: None)
        output_patterns = ("{}.png",)
        scorer = onnx_spec = None

        @classmethod
        def build(cls, model, options):
            return cls(torch.nn.Identity(), SimpleNamespace(pixel_mapping=witness.mapping or PixelMapping()))

        def preprocess(self, item):
            return Prepared([{"picture": to_tensor(item)[None]}], None)

        def forward(self, batch):
            if witness.stop_after is not None and sum(witness.batches) >= witness.stop_after:
                raise Stopped
            witness.batches.append(len(batch["picture"]))
            return batch["picture"]

        def postprocess(self, outputs, prepared):
            return to_image(outputs[0][0])

        def render(self, item, result):
            return result

        def write(self, item, result, sink):
            sink.image("{}.png", result)
            sink.summary["name"] = sink.source.name

        def write_summary(self, sinks, folder, outputs):
            outputs.write_text(folder / "all.json", json.dumps([sink.summary["name"] for sink in sinks]))

    def run(source, output="out", **flags):
        witness.batches.clear()
        workflows.predict(Copier, PredictArgs(model="model", input=Path(source), output=Path(output), **flags))

    Path("in").mkdir()
    return run


def assert_alike(found, expected):
    assert np.shape(found) == np.shape(expected)
    assert np.abs(np.asarray(found, int) - expected).mean(axis=(-3, -2, -1)).max() < 4  # after two lossy encodings


def frame_files(name):
    return [np.asarray(Image.open(path)) for path in sorted(Path(f"out/{name}.frames").iterdir())]


@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.MOV", "libx265", "pcm_s16le"),
        ("a.mkv", "ffv1", "flac"),
        ("a.webm", "libvpx-vp9", "libopus"),
        ("a.avi", "mjpeg", "mp3"),
        ("a.avi", "libx264", None),
        ("a.mts", "libx264", "aac"),
        ("a.mts", "libx264", "ac3"),
    ],
)
def test_a_video_keeps_its_frames_timing_and_sound(predict, name, codec, sound):
    predict(write_video(Path("in", name), FRAMES, codec=codec, sound=sound))
    frames, times = read_video("out/a.mp4")
    assert_alike(frames, FRAMES)
    assert_alike(frame_files("a"), FRAMES)
    assert np.diff(times[1:]).tolist() == [40] * 10  # AVI makes room for MP3's delay after the first frame
    assert sorted(path.name for path in Path("out").iterdir()) == ["a.frames", "a.mp4", "all.json"]
    if sound:
        pitch, start, seconds = read_sound("out/a.mp4")
        assert (pitch, seconds) == (pytest.approx(440, abs=5), pytest.approx(0.48, abs=0.07))
        assert start == pytest.approx(times[0] / 1000, abs=0.04)


def test_a_varying_frame_rate_is_kept_across_segments(predict, monkeypatch):
    monkeypatch.setattr(segments, "_SEGMENT_FRAMES", 5)
    times = [0, 33, 50, 400, 433, 434, 900, 1000, 1100, 1117, 1500, 1533]
    predict(write_video(Path("in/a.mp4"), FRAMES, times))
    frames, found = read_video("out/a.mp4")
    assert found == times
    assert_alike(frames, FRAMES)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_rotation_is_applied(predict, turns):
    path = write_video(Path("in/a.mp4"), FRAMES[:2])
    content = bytearray(path.read_bytes())
    cos, sin = (round(65536 * f(turns * np.pi / 2)) for f in (np.cos, np.sin))
    at = content.index(b"tkhd") + 44  # its matrix, by which a phone asks for clockwise turns
    content[at : at + 20] = np.array([cos, sin, 0, -sin, cos], ">i4").tobytes()
    path.write_bytes(content)
    predict(path)
    upright = [np.rot90(frame, -turns) for frame in FRAMES[:2]]
    assert_alike(frame_files("a"), upright)
    assert_alike(read_video("out/a.mp4")[0], upright)


def test_pixels_that_are_not_square_stay_so(predict):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(4, 3)

    predict(write_video(Path("in/a.mp4"), FRAMES[:2], prepare=widen))
    with av.open("out/a.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize("suffix", [".gif", ".webp", ".png"])
def test_an_animation_gives_a_video_beside_its_first_frames_result(predict, capsys, suffix):
    first, *rest = (Image.fromarray(pattern(index, (33, 21))) for index in range(4))
    first.save(f"in/a{suffix}", save_all=True, append_images=rest, duration=[50, 200, 30, 100], lossless=True)
    predict("in")
    frames, times = read_video("out/a.mp4")
    assert (times, frames[0].shape) == ([0, 50, 250, 280], (22, 34, 3))
    np.testing.assert_array_equal(frame_files("a"), [first, *rest])
    np.testing.assert_array_equal(Image.open("out/a.png"), first)
    assert "skipped" not in capsys.readouterr().err


@pytest.mark.parametrize("layout", ["pages", "imagej", "ome", "video"])
def test_deep_frames_are_read_by_the_models_value_range(predict, witness, layout):
    witness.mapping = PixelMapping(value_range=(1000, 1255), bands=(0,))
    stack = np.stack([np.full((32, 40), 1000 + 50 * index, np.uint16) for index in range(5)])
    if layout == "video":
        write_video(Path("in/a.mkv"), stack, codec="ffv1", prepare=lambda s: setattr(s, "pix_fmt", "gray16le"))
    elif layout == "pages":
        tifffile.imwrite("in/a.tif", stack, photometric="minisblack", compression="zlib")
    else:
        channels = np.stack([stack, 0 * stack], axis=1)
        tifffile.imwrite("in/a.tif", channels, metadata={"axes": "TCYX", "finterval": 0.5}, **{layout: True})
    predict("in")
    assert [np.unique(frame).tolist() for frame in frame_files("a")] == [[50 * index] for index in range(5)]
    assert read_video("out/a.mp4")[1][1] == {"imagej": 500, "video": 40}.get(layout, 100)


def test_the_pages_of_a_scan_may_differ_in_size_and_kind(predict):
    pages = [Image.fromarray(pattern(0)), Image.new("1", (30, 70), 1), Image.fromarray(pattern(5)).quantize()]
    pages[0].save("in/a.tif", save_all=True, append_images=pages[1:])
    predict("in")
    for found, page in zip(frame_files("a"), pages, strict=True):
        np.testing.assert_array_equal(found, page.convert("RGB"))
    assert [frame.shape for frame in read_video("out/a.mp4")[0]] == [(48, 64, 3)] * 3


def test_a_damaged_video_costs_only_itself(predict):
    noise = list(np.random.default_rng(0).integers(0, 256, (50, 48, 64, 3), np.uint8))
    write_video(Path("in/good.mp4"), FRAMES)
    for name in ("cut.mp4", "cut.mkv", "cut.avi", "headless.mp4"):
        path = write_video(Path("in", name), noise, options={"movflags": "+faststart"} if name == "cut.mp4" else {})
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    content = write_video(Path("in/holed.mp4"), noise).read_bytes()
    Path("in/holed.mp4").write_bytes(content[:20_000] + bytes(9000) + content[29_000:])
    Path("in/empty.mov").touch()
    Path("in/playlist.mp4").write_text("ffconcat version 1.0\nfile good.mp4\n")
    with pytest.raises(RunError) as failure:
        predict("in")
    reasons = dict(line.strip().removeprefix("in/").split(": ", 1) for line in str(failure.value).splitlines()[1:])
    assert {name: " ".join(reason.split()[:3]) for name, reason in reasons.items()} == {
        **dict.fromkeys(("cut.mp4", "cut.mkv", "cut.avi"), "is cut short:"),
        **dict.fromkeys(("headless.mp4", "empty.mov", "playlist.mp4"), "cannot be read"),
        "holed.mp4": "is damaged at",
    }
    assert [path.name for path in Path("out").rglob("*.mp4")] == ["good.mp4"]


def test_a_video_neither_replaces_itself_nor_renames_a_pictures_results(predict):
    before = write_video(Path("in/a.mp4"), FRAMES).read_bytes()
    with pytest.raises(UserError, match="is an input"):
        predict("in", "in", overwrite=True)
    assert Path("in/a.mp4").read_bytes() == before
    Image.fromarray(FRAMES[0]).save("in/a.jpg")
    predict("in")
    assert {"a.png", "a.mp4.mp4"} < {path.name for path in Path("out").iterdir()}


def test_a_name_may_look_like_an_address_or_not_be_utf8(predict):
    name = os.fsdecode(b"rtp:caf\xe9")
    write_video(Path("in/a.mp4"), FRAMES, sound="aac").rename(f"{name}.mp4")
    predict(f"{name}.mp4", f"{name}-out")
    Path(f"{name}-out", f"{name}.mp4").rename("result.mp4")
    assert_alike(read_video("result.mp4")[0], FRAMES)


def test_a_shorter_clip_leaves_no_frames_of_the_one_before(predict):
    predict(write_video(Path("in/a.mp4"), FRAMES))
    predict(write_video(Path("in/a.mp4"), FRAMES[:3]))
    assert len(frame_files("a")) == 3


@pytest.fixture
def stopped(predict, witness, monkeypatch):
    """Runs `predict` on three pictures and a video of twelve frames, and stops it after so many."""
    monkeypatch.setattr(segments, "_SEGMENT_FRAMES", 3)
    write_video(Path("in/v.mp4"), FRAMES, sound="aac")
    for index in range(3):
        Image.fromarray(FRAMES[index]).save(f"in/{index}.png")

    def stop(count):
        witness.stop_after = count
        with pytest.raises(Stopped):
            predict("in", batch_size=1, fast=False)
        witness.stop_after = None

    return stop


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(("count", "left"), [(2, 13), (3 + 7, 6)])
def test_a_stopped_command_continues_to_the_same_files(predict, witness, stopped, count, left):
    stopped(count)
    predict("in", fast=False)
    assert sum(witness.batches) == left
    predict("in", "unbroken", fast=False)
    assert contents("out") == contents("unbroken")
    assert len(json.loads(Path("out/all.json").read_text())) == 15


@pytest.mark.parametrize(
    ("change", "left"),
    [
        (lambda: Image.fromarray(FRAMES[9]).save("in/1.png"), 1 + 6),
        (lambda: Path("out/1.png").unlink(), 1 + 6),
        (lambda: Path("out/v.frames/000004.png").unlink(), 9),
        (lambda: write_video(Path("in/v.mp4"), FRAMES[::-1]), 12),
        (lambda: Path("model").write_text("trained on"), 15),
    ],
)
def test_what_has_changed_since_is_done_again(predict, witness, stopped, change, left):
    stopped(10)
    change()
    predict("in", fast=False)
    assert sum(witness.batches) == left


def test_a_finished_clip_is_done_again_if_a_frames_result_is_lost(predict, witness, stopped):
    write_video(Path("in/w.mp4"), FRAMES)
    stopped(3 + 12)
    Path("out/v.frames/000004.png").unlink()
    predict("in", fast=False)
    assert (sum(witness.batches), len(frame_files("v"))) == (24, 12)


def test_batch_size_sets_what_the_network_takes(predict, witness):
    predict(write_video(Path("in/a.mp4"), FRAMES), batch_size=5)
    assert sorted(witness.batches) == [2, 5, 5]


def test_a_log_shows_progress(predict, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LINE_SECONDS", 0)
    predict(write_video(Path("in/a.mp4"), FRAMES))
    assert "a.mp4: 7 of 12, " in capsys.readouterr().err
