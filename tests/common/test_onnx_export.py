import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

from accelvision_common import RunError
from accelvision_common.inference.export import export_onnx
from accelvision_common.inference.predictor import OnnxSpec
from accelvision_common.storage.outputs import Outputs
from tests.contract.subjects import TASKS


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.slow
def test_a_network_that_cannot_be_traced_gives_a_message_and_no_file():
    spec = OnnxSpec(examples=[{"x": torch.ones(2, 3)}], free_axes={"x": {0: "batch"}}, outputs=["y"], metadata={})
    with pytest.raises(RunError, match="cannot export this network to ONNX"):
        export_onnx(Branching().eval(), spec, "task", Path("model.onnx"), Outputs())
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("package", "given"), [*((task, None) for task in TASKS), ("accelvision_common", "0")])
def test_importing_a_package_turns_telemetry_off_unless_the_user_set_it(package, given, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    Path("onnxruntime.py").write_text("import os\nprint(os.environ['ORT_DISABLE_TELEMETRY'])")  # it sends nothing
    environment = os.environ | ({"ORT_DISABLE_TELEMETRY": given} if given else {})
    command = [sys.executable, "-c", f"import sys; sys.path.insert(0, '.'); import {package}, onnxruntime"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stdout.split() == [given or "1"], done.stderr
