"""`predict`, `evaluate`, `convert` and `export` destroy no file that is not their own earlier output."""

import json
import shutil
from pathlib import Path

import pytest

from tests.contract.predicting import contents, place_input, predict_command
from tests.support import last_checkpoint, refused


def test_ground_truth_is_refused_by_name_before_any_work(subject, unbroken, capsys):
    for stem in "ab":
        place_input(subject, "val/images", stem)
    suffix = {"c3dpo": ".npz", "east": ".json", "face3d": ".json", "tint": ".txt"}.get(subject.name, ".png")
    truth = Path("val/labels", f"b{suffix}")
    truth.parent.mkdir()
    truth.write_text("labelled")
    before, command = contents("val"), predict_command(subject, unbroken, "val/images", "val/labels")
    assert str(truth) in refused(subject.main, command, capsys)
    assert contents("val") == before
    subject.main([*command, "--overwrite"])
    assert truth.read_bytes() != b"labelled"


def test_predict_replaces_its_own_files_and_moves_any_other_aside(subject, unbroken, capsys):
    place_input(subject, "in", "a")
    command = predict_command(subject, unbroken, "in", "out")
    subject.main(command)
    written = contents("out")
    subject.main(predict_command(subject, last_checkpoint(unbroken).with_name("step-0000002"), "in", "out"))
    subject.main(command)
    assert contents("out").keys() == written.keys()
    assert "moved" not in capsys.readouterr().err

    for name in written:
        Path("out", name).write_text(f"my {name}")
    subject.main(command)
    assert capsys.readouterr().err.count("out/.replaced") == 1
    assert contents("out/.replaced") == {name: f"my {name}".encode() for name in written}

    shutil.rmtree("out/.replaced")
    for name in written:
        Path("out", name).write_text("mine")
    subject.main([*command, "--overwrite"])
    assert contents("out").keys() == written.keys()
    assert b"mine" not in contents("out").values()


def test_evaluate_moves_a_foreign_file_aside(subject, unbroken, capsys):
    command = ["evaluate", "--model", unbroken, "--data", subject.data, "--output", "out"]
    subject.main(command)
    assert json.loads(Path("out/scores.json").read_text()) == json.loads(capsys.readouterr().out)
    names = list(contents("out"))
    for name in names:
        Path("out", name).write_text("mine")
    subject.main(command)
    assert contents("out/.replaced") == dict.fromkeys(names, b"mine")


def test_convert_never_replaces_a_runs_weights(product, unbroken, capsys):
    run = Path(shutil.copytree(unbroken, "run"))
    before = contents(run)
    for target in (run / "model.safetensors", last_checkpoint(run) / "weights.safetensors"):
        message = refused(product.main, ["convert", "--input", unbroken, "--output", target], capsys)
        assert f"{target} belongs to the run" in message
    itself = ["convert", "--input", run, "--output", run / "model.safetensors", "--overwrite"]
    assert "is an input" in refused(product.main, itself, capsys)
    assert contents(run) == before


@pytest.mark.parametrize("command", ["convert", pytest.param("export", marks=pytest.mark.slow)])
def test_a_model_file_in_the_way_is_kept(product, unbroken, command):
    flag, name = {"convert": ("--input", "model.safetensors"), "export": ("--model", "model.onnx")}[command]
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    product.main([command, flag, unbroken, "--output", f"out/{name}"])
    assert Path("out", f"{name}.old").read_text() == "mine"
    if command == "convert":
        product.main([command, flag, last_checkpoint(unbroken), "--output", f"out/{name}"])
        Path("out", name).write_text("mine too")
        product.main([command, flag, unbroken, "--output", f"out/{name}", "--overwrite"])
    assert sorted(map(str, contents("out"))) == [name, f"{name}.old"]
