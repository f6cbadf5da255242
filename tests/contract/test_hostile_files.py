"""Loading a file never executes code from it."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.support import refused


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.fixture(autouse=True)
def _nothing_is_executed():
    yield
    assert not Path("executed").exists()


def test_a_checkpoint(product, capsys):
    torch.save({"weight": Payload()}, "hostile.pth")
    for command in (
        ["convert", "--input", "hostile.pth", "--output", "model.safetensors"],
        product.command("run", "--init", "hostile.pth"),
    ):
        assert "could run code" in refused(product.main, command, capsys)


def test_settings(subject, capsys):
    Path("hostile.yaml").write_text("seed: !!python/object/apply:os.mkdir [executed]")
    assert "hostile.yaml is not plain" in refused(subject.main, ["train", "--config", "hostile.yaml"], capsys)


def test_arrays(subjects, capsys):
    np.savez("hostile.npz", points=np.array([Payload()]))
    assert "could run code" in refused(subjects("c3dpo").main, ["check", "--data", "hostile.npz"], capsys)
