"""Where a run's weights and learning rate come from, and what must not change when it resumes."""

import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file

from accelvision_common.cli.parsing import parse_config
from accelvision_common.config.settings import leaves
from accelvision_common.storage.checkpoint import read_checkpoint, write_checkpoint
from tests.contract.subjects import TASKS
from tests.support import assert_same_run, last_checkpoint, last_weights, refused, rows

# The group of an encoder's settings, and the flags that make it timm's smallest ResNet.
ENCODERS = {
    "refinenet": ("encoder", "--encoder.name test_resnet"),
    "east": ("network", "--network.encoder test_resnet --network.width 1"),
    "face3d": ("network", "--network.encoder test_resnet"),
}


@pytest.mark.parametrize("task", ENCODERS)
def test_pretrained_weights_are_read_only_on_a_fresh_start(task, subjects, monkeypatch):
    subject, (group, encoder) = subjects(task), ENCODERS[task]
    published = timm.create_model("test_resnet").state_dict()
    save_file(published, "blob")
    Path("published.safetensors").symlink_to("blob")  # as in the Hub's cache
    flags = [*encoder.split(), f"--{group}.pretrained", f"--{group}.weights", "published.safetensors", "--lr", 0]
    run = subject.train("run", *flags, "--stop-after", 1).resolve()
    [first] = [value for name, value in last_weights(run).items() if name.endswith(".conv1.0.weight")]
    torch.testing.assert_close(first, published["conv1.0.weight"], rtol=0, atol=0)

    Path("blob").unlink()
    Path("published.safetensors").unlink()
    subject.train("tuned", *flags, "--init", run, "--stop-after", 1)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    subject.main(["train", "--output", run, "--stop-after", 2])
    assert rows(run)[-1]["global_step"] == 2


def test_a_scoring_network_is_read_only_on_a_fresh_start(subjects):
    subject, flags = subjects("cyclegan"), ["--score.features", "test_resnet", "--score.weights", "scorer.safetensors"]
    published = timm.create_model("test_resnet").state_dict()
    save_file(published, "scorer.safetensors")
    subject.train("whole", *flags)
    subject.train("run", *flags, "--stop-after", 2)
    stored = load_file(last_checkpoint("run") / "state.safetensors")
    assert torch.equal(stored["pretrained/features/network.conv1.0.weight"], published["conv1.0.weight"])

    # As release 0.1.0 stored it, which needs the published weights once more.
    checkpoint = read_checkpoint(older := last_checkpoint(shutil.copytree("run", "older")), "cyclegan")
    tensors = {name: value for name, value in checkpoint.tensors.items() if not name.startswith("pretrained/")}
    shutil.rmtree(older)
    write_checkpoint(older, replace(checkpoint, tensors=tensors), Path("run/config.yaml").read_text())
    assert_same_run("whole", subject.train("older", *flags))

    Path("scorer.safetensors").unlink()
    assert_same_run("whole", subject.train("run", *flags))


def test_a_skeleton_may_be_left_behind_but_not_changed(subjects, monkeypatch, capsys):
    subject, skeleton = subjects("c3dpo"), Path("bones.yaml").resolve()
    skeleton.write_text("[[0, 1], [1, 2]]")
    run = subject.train("run", "--skeleton", skeleton.name, "--stop-after", 1).resolve()
    monkeypatch.chdir(run)
    subject.main(["train", "--output", run, "--stop-after", 2])
    skeleton.write_text("[[0, 1], [0, 2]]")
    assert "bones.yaml has changed" in refused(subject.main, ["train", "--output", run], capsys)


def test_a_changed_list_of_classes_is_one_message(subjects, capsys):
    subject, lines = subjects("refinenet"), [f"class{index}\n" for index in range(8)]
    Path("classes.txt").write_text("".join(lines[:7]))
    subject.train("run", "--classes", "classes.txt", "--stop-after", 1)
    Path("classes.txt").write_text("".join(lines))
    assert "a list of classes, has changed" in refused(subject.main, ["train", "--output", "run"], capsys)


def learning_rates(task, *arguments):
    config = parse_config(import_module(task).PRESETS, [*arguments], {}, task, "")
    return [value for name, value, _ in leaves(config) if name.rpartition(".")[2] == "lr"]


@pytest.mark.parametrize("task", TASKS)
def test_lr_is_the_main_learning_rate_in_every_task(task):
    expected = [0.003, 0.03] if task == "refinenet" else [0.03]
    Path("a.yaml").write_text("lr: 3e-2")
    assert learning_rates(task, "--preset", "paper", "--lr", "0.03") == expected
    assert learning_rates(task, "--preset", "paper", "--config", "a.yaml") == expected
    config = import_module(task).PRESETS["paper"].with_lr(0.03)
    assert [value for name, value, _ in leaves(config) if name.rpartition(".")[2] == "lr"] == expected


def test_a_learning_rate_that_is_given_is_not_scaled():
    Path("a.yaml").write_text("encoder_optimizer: {lr: 0.5}\ndecoder_optimizer: {lr: 0.5}")
    assert learning_rates("refinenet", "--encoder-optimizer.lr", "0.5", "--lr", "0.1") == [0.5, 0.1]
    assert learning_rates("refinenet", "--config", "a.yaml", "--lr", "0.1") == [0.5, 0.1]
