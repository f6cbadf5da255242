from pathlib import Path

import pytest
import torch
from torch import nn

from accelvision_common import RunError
from accelvision_common.inference.onnx_export import export_onnx
from accelvision_common.inference.predictor import OnnxSpec
from accelvision_common.storage.outputs import Outputs


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


@pytest.mark.slow
def test_a_network_that_cannot_be_traced_gives_a_message_and_no_file():
    spec = OnnxSpec(examples=[{"x": torch.ones(2, 3)}], free_axes={"x": {0: "batch"}}, outputs=["y"], metadata={})
    with pytest.raises(RunError, match="cannot export this network to ONNX"):
        export_onnx(Branching().eval(), spec, "task", Path("model.onnx"), Outputs())
    assert not list(Path().iterdir())
