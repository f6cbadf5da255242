"""One predictor serves the commands and Python, in every task, and a bad input does not stop the others."""

import json
import os
import pickle
import shutil
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.flop_counter import FlopCounterMode

from accelvision_common import UserError
from accelvision_common.commands.predict import command as workflows
from accelvision_common.commands.predict.journal import Journal
from tests.c3dpo.support import write_experiment
from tests.contract.predicting import contents, place_input, predict_command
from tests.reference import state_dict
from tests.support import onnx_spec


def failed(subject, command, capsys):
    capsys.readouterr()
    with pytest.raises(SystemExit) as stop:
        subject.main(command)
    assert stop.value.code == 1
    return capsys.readouterr().err


def has_results(stem):
    return any(stem in str(name) for name in contents("out"))


def test_an_odd_input_costs_no_other(subject, unbroken, capsys, monkeypatch):
    suffix = place_input(subject, "in", "good").suffix
    place_input(subject, "in", "huge")
    place_input(subject, "in/locked", "hidden")
    place_input(subject, "in", "n" * 249)
    for name in (f"loop{suffix}", "circle"):
        Path("in", name).symlink_to(name)
    scandir, predict_all = os.scandir, workflows.predict_all

    def without_permission(path):  # a mode would not stop root
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    def with_a_huge_input(runtime, predictor, *rest):
        read = predictor.pipeline.read
        predictor.pipeline.read = lambda source: torch.empty(2**58) if "huge" in source.name else read(source)
        return predict_all(runtime, predictor, *rest)

    monkeypatch.setattr(workflows, "predict_all", with_a_huge_input)
    monkeypatch.setattr(os, "scandir", without_permission)
    said = failed(subject, predict_command(subject, unbroken, "in", "out"), capsys)
    assert has_results("good")
    for line in (f"huge{suffix}: too large for the memory", "locked: Permission denied", f"loop{suffix}", "circle"):
        assert line in said
    assert has_results("n" * 249) != ("Shorten its name" in said)
    if subject.name == "east":
        assert zipfile.ZipFile("out/submission.zip").namelist() == ["res_good.txt"]


def test_a_continued_command_reads_a_corrected_side_file(subject, unbroken, monkeypatch):
    if subject.name == "face3d":
        place_input(subject, "in", "a")
        side_file = Path("in/detections/a.txt")
        corrected = "\n".join(f"{x + 3} {y}" for x, y in np.loadtxt(side_file))
    elif subject.name == "c3dpo":
        Path("in").mkdir()
        points = np.load(subject.inputs)["points"][:3]
        frames = [
            {"people": [{"pose_keypoints_2d": np.c_[one + 9, np.ones(len(one))].ravel().tolist()}]} for one in points
        ]
        for index, frame in enumerate(frames[:2]):
            (side_file := Path(f"in/a_{index:012d}_keypoints.json")).write_text(json.dumps(frame))
        corrected = json.dumps(frames[2])
    else:
        pytest.skip("its inputs have no side files")
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "finish", lambda _: None)  # as if it had been killed just before
        subject.main(predict_command(subject, unbroken, "in", "out"))
    before = contents("out")
    side_file.write_text(corrected)
    subject.main(predict_command(subject, unbroken, "in", "out"))
    assert [name for name, content in contents("out").items() if content != before[name] and name.stem == "a"]


def test_names_need_not_be_utf8(subject, unbroken):
    stems = [os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8")]
    for stem in stems:
        place_input(subject, Path("in", stems[0]), stem)
    subject.main(predict_command(subject, unbroken, "in", "out"))
    assert all(any(stem in name.name for name in contents(Path("out", stems[0]))) for stem in stems)
    if subject.name == "east":
        assert sorted(zipfile.ZipFile("out/submission.zip").namelist()) == ["res_caf%e8.txt", "res_caf%e9.txt"]


def test_a_zip_file_is_predicted_like_its_folder(subject, unbroken):
    place_input(subject, "in/sub", "a")
    for source, output in (("in", "plain"), (shutil.make_archive("inputs", "zip", "in"), "out")):
        subject.main(predict_command(subject, unbroken, source, output))
    assert {name.name for name in contents("out")} == {name.name for name in contents("plain")}


def test_max_samples(subject, unbroken):
    for stem in ("first", "second", "third"):
        place_input(subject, "in", stem)
    subject.main(predict_command(subject, unbroken, "in", "out", "--max-samples", 2))
    if subject.name == "c3dpo":  # whose samples are the rows of a file
        assert len(np.load("out/third.npz")["points"]) == 2
    else:
        assert [has_results(stem) for stem in ("first", "second", "third")] == [True, True, False]


def original_checkpoint(name):
    if name == "c3dpo":
        return next(write_experiment(Path("experiment"), "root").glob("*.pth"))
    file, layout = {
        "cyclegan": ("latest_net_G_A.pth", "resnet_6blocks_w8"),
        "refinenet": ("weights.pth", "lw_mbv2"),
        "east": ("3T64_latest.pth", "advanced_east"),
        "face3d": ("epoch_20.pth", "recon_resnet18"),
    }[name]
    torch.save(state_dict(name, layout), file)
    return Path(file)


def test_an_originals_checkpoint_is_taken_wherever_a_model_is(product, capsys):
    checkpoint, data, inputs = original_checkpoint(product.name), product.data, product.inputs
    product.main(["convert", "--input", checkpoint, "--output", "ours.safetensors"])
    both = ["--face-model", Path(data, "face_model.safetensors")] if product.name == "face3d" else []
    scoring = ["--features", "builtin", "--size", 32] if product.name == "cyclegan" else []
    if product.name == "c3dpo":
        np.savez(data := "poses.npz", points=np.random.default_rng(0).normal(size=(5, 17, 2)))
        inputs = data
    scores = []
    for model in (checkpoint, Path("ours.safetensors")):
        product.main(
            ["predict", "--model", model, "--input", inputs, "--output", model.stem, "--max-samples", 1, *both]
        )
        capsys.readouterr()
        product.main(["evaluate", "--model", model, "--data", data, "--max-samples", 2, *both, *scoring])
        scores.append(capsys.readouterr().out)
    assert scores[0] == scores[1] != ""
    stamped = (".mat", ".npz")  # with the time
    ours, theirs = (
        {k: v for k, v in contents(f).items() if k.suffix not in stamped} for f in ("ours", checkpoint.stem)
    )
    assert ours == theirs != {}
    load = import_module(product.name).load
    torch.testing.assert_close(load(checkpoint).network.state_dict(), load("ours.safetensors").network.state_dict())

    Path("back.pth").write_text("mine")
    product.main(["convert", "--input", "ours.safetensors", "--output", "back.pth"])
    assert Path("back.pth.old").read_text() == "mine"


def values(result):
    """A predictor's result for one image, as an array."""
    if isinstance(result, list):
        return np.stack([face.landmarks for face in result])
    return np.asarray(getattr(result, "quads", result), float)


def test_python_takes_lists_and_tensors(product, unbroken):
    predictor = import_module(product.name).load(unbroken, device=torch.device("cpu"))
    if product.name == "c3dpo":
        points = torch.from_numpy(np.load(product.inputs)["points"])
        for given in (points, list(points), points.tolist()):
            np.testing.assert_array_equal(predictor(given), predictor(points.numpy()))
        return
    if product.name == "east":
        predictor = predictor.with_options(pixel_threshold=0.0, min_confidence=0.0)
    options = {"cropped": True} if product.name == "face3d" else {}
    first = Image.open(path := place_input(product, "in", "a")).convert("RGB")
    images = [first, first.resize((50, 70)), first.rotate(180)]
    singly = [values(predictor(image, **options)) for image in images]
    assert singly[0].size
    tensors = [torch.from_numpy(np.array(image)).permute(2, 0, 1) for image in images]
    for given, expected in (
        ([path, np.asarray(images[1]), tensors[2] / 255], singly),
        (torch.stack(tensors[::2]), singly[::2]),
        ([], []),
    ):
        for found, alone in zip(predictor(given, **options), expected, strict=True):
            assert (np.abs(values(found) - alone) > 1e-2).mean() < 0.01  # a batch may round otherwise
    np.testing.assert_array_equal(values(predictor(tensors[1], **options)), singly[1])
    np.testing.assert_array_equal(values(pickle.loads(pickle.dumps(predictor))(first, **options)), singly[0])


def test_the_network_is_a_plain_module(product, unbroken):
    predictor = import_module(product.name).load(unbroken)
    network, (first, *others) = predictor.network, onnx_spec(product.name, unbroken).examples[0].values()
    assert not [module for module in network.modules() if ".nn.cpu." in type(module).__module__]
    assert torch.func.grad(lambda x: network(x, *others).square().sum())(first).shape == first.shape
    with FlopCounterMode(display=False) as counter:
        network(first, *others)
    assert counter.get_total_flops() > 0


def test_a_device_that_is_missing_is_named(product, unbroken):
    for device in ("cuda:99", torch.device("cuda", 99)):
        with pytest.raises(UserError, match="cuda:99"):
            import_module(product.name).load(unbroken, device=device)


def test_evaluate_says_that_it_ran_out_of_memory(subject, unbroken, monkeypatch, capsys):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("accelvision_common.devices.runtime.Runtime.to_device", exhausted)
    with pytest.raises(SystemExit, match="1"):
        subject.main(["evaluate", "--model", unbroken, "--data", subject.data])
    assert "ran out of memory. Free some" in capsys.readouterr().err
