"""The Python functions give what the commands give."""

import json
import pickle
from importlib import import_module
from pathlib import Path

import pytest
import torch

from accelvision_common import UserError


def test_evaluate_returns_the_commands_scores(product, unbroken, capsys):
    capsys.readouterr()
    product.main(["evaluate", "--model", unbroken, "--data", product.data, "--device", "cpu"])
    printed = json.loads(capsys.readouterr().out)

    torch.set_num_threads(3)
    scores = import_module(product.name).evaluate(
        unbroken, Path(product.data), device=torch.device("cpu"), output="out"
    )
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert scores == pytest.approx(printed, nan_ok=True)
    assert json.loads(Path("out/scores.json").read_text()).keys() == scores.keys()
    assert threads == 3


def test_evaluate_raises_where_the_command_exits(product, unbroken):
    with pytest.raises(UserError, match="nowhere does not exist"):
        import_module(product.name).evaluate(unbroken, "nowhere")


def test_train_can_be_sent_to_another_process(product):
    train = import_module(product.name).train.train
    assert pickle.loads(pickle.dumps(train)) is train


def test_check_keeps_an_image_that_is_in_its_way(subject):
    Path("samples.jpg").write_text("mine")
    for _ in range(2):
        subject.main(["check", *subject.flags, "--output", "."])
    assert {path.name: path.read_bytes()[:4] for path in Path().glob("samples*") if "old" in path.name} == {
        "samples.jpg.old": b"mine"
    }
    assert Path("samples.jpg").read_bytes().startswith(b"\xff\xd8")
